"""The live classes of a factory, as the assembler asks for them."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from importlib import import_module
from pathlib import Path
from types import ModuleType

from ..decorators.marks import NodeUse, marks_of, node_uses_in
from ..decorators.wiring import Member
from ..topology.declarations import ClassRef, Declaration, Kind, Output
from .modules import is_discoverable, is_within
from .outputs import output_of
from .package import Package
from .reflection import ClassReflector, declared_members


class LiveClasses:
    """Reflection's `Classes`. With an index, it imports only the modules that a question needs."""

    def __init__(self, packages: Sequence[Package], agents: Iterable[Member]) -> None:
        self.reflector = ClassReflector(
            next(filter(None, (package.script for package in packages)), None)
        )
        self.searched = [package.name for package in packages]
        self._packages = packages
        self._read: dict[ModuleType, None] = {}
        self._discovered: dict[ClassRef, Declaration] = {}
        self._by_name: dict[str, list[Declaration]] = {}
        self._asked_for: set[tuple[Kind, str]] = set()
        self._add(cls for cls in agents if marks_of(cls))

    def declaration(self, ref: ClassRef) -> Declaration:
        return self.reflector.reflect(self.reflector.classes[ref])

    def defined_in(self, module: str, name: str) -> ClassRef | None:
        if (ref := ClassRef(module, name)) in self.reflector.classes:
            return ref
        found = self._import(module)
        cls = vars(found).get(name) if found else None
        if isinstance(cls, type) and (cls.__module__, cls.__name__) == (module, name):
            return self.reflector.ref(cls)
        return None

    def named(self, name: str) -> list[Declaration]:
        for package in self._packages:
            self._read_modules(package.modules_with(lambda class_name, _: class_name == name))
        return self._by_name.get(name, [])

    def maybe_in(self, kind: Kind, name: str) -> list[Declaration]:
        self._asked_for.add((kind, name))
        for package in self._packages:
            self._read_modules(package.modules_joining(kind, name))
        return list(self._discovered.values())

    def everything(self) -> list[Declaration]:
        for package in self._packages:
            self._read_modules(package.all_modules())
        return list(self._discovered.values())

    def hidden_nodes(self, *, of_any_graph: bool) -> Iterator[tuple[str, NodeUse]]:
        """Each `@graph_node` that no known member has, after the name of its module."""
        if not (of_any_graph or self._asked_for):
            return
        found = {id(mark) for member in self.reflector.members for mark in marks_of(member)}
        for module in self._read:
            for use in node_uses_in(module):
                graph = Kind.GRAPH, use.mark.arguments["graph_name"]
                if (of_any_graph or graph in self._asked_for) and id(use.mark) not in found:
                    yield module.__name__, use

    def output_of(self, ref: ClassRef) -> Output | None:
        return output_of(self.reflector.classes[ref])

    def package_of(self, ref: ClassRef) -> str:
        holders = [name for name in self.searched if is_within(ref.module, name)]
        return min(holders, key=len, default=ref.module.partition(".")[0])

    def path_at_run_time(self, path: str) -> str:
        """A class's dotted path, with `__main__` as its module if that is the running script."""
        module, _, name = path.rpartition(".")
        scripted = ClassRef("__main__", name)
        return str(scripted) if scripted in self.reflector.classes and _is_script(module) else path

    def holds(self, module: str) -> bool:
        """Whether the module lies in one of the packages, or has a class that was given."""
        return any(is_within(module, name) for name in self.searched) or self._knows(module)

    def _knows(self, module: str) -> bool:
        return any(cls.__module__ == module for cls in self.reflector.classes.values())

    def _import(self, module: str) -> ModuleType | None:
        holders = [package for package in self._packages if is_within(module, package.name)]
        if holders and not any(is_discoverable(module, package.exclude) for package in holders):
            return sys.modules.get(module) if self._knows(module) else None
        if module in sys.modules or self._knows(module) or not all(module.split(".")):
            return sys.modules.get(module)
        try:
            return import_module(module)
        except ModuleNotFoundError as error:
            if error.name and is_within(module, error.name):
                return None
            raise

    def _read_modules(self, modules: Iterable[ModuleType]) -> None:
        for module in modules:
            if module not in self._read:
                self._read[module] = None
                self._add(declared_members(module))

    def _add(self, classes: Iterable[Member]) -> None:
        for cls in classes:
            if (ref := self.reflector.ref(cls)) not in self._discovered:
                self._discovered[ref] = declaration = self.declaration(ref)
                self._by_name.setdefault(cls.__name__, []).append(declaration)


def _is_script(module: str) -> bool:
    """Whether Python runs this module as `__main__`."""
    main = sys.modules["__main__"]
    return module == (
        main.__spec__.name if main.__spec__ else Path(getattr(main, "__file__", "")).stem
    )

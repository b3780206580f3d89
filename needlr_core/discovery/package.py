"""One of a factory's packages, and how much of it must be imported."""

import os
import pkgutil
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from importlib import import_module
from importlib.util import find_spec, module_from_spec
from pathlib import Path
from types import ModuleType

from ..errors import StaleGeneratedCodeWarning
from ..topology.kinds import Kind
from . import index
from .importable import importable_modules
from .joiners import Joiners
from .modules import generated_name, is_discoverable, is_excluded, is_within
from .reflection import ClassReflector, declared_members

# Whether a class is sought, given its name and its rows in the index.
Wanted = Callable[[str, index.Rows], bool]


class Package:
    """Imports through the generated index while that can be trusted, else everything."""

    def __init__(self, name: str, exclude: Sequence[str]) -> None:
        self.name = name
        self.exclude = tuple(exclude)
        if name not in sys.modules and (spec := find_spec(name)) and _is_running(spec.origin):
            _share_script(name)
        self._module = import_module(name)
        self._generated = generated_name(name, is_package=hasattr(self._module, "__path__"))
        self._folders: list[str] = list(dict.fromkeys(getattr(self._module, "__path__", ())))
        self._all_modules: list[ModuleType] | None = None
        self._index: index.Index | None = None
        self._joiners = Joiners()
        self._listed_modules = cache(self._list_modules)
        if script := self.script:
            _share_script(script)
        self._load_index()
        if self._is_split():
            # Each part's generated module lists only that part, and Python imports only the first.
            self._index = None
            self._load_excludes()

    @property
    def script(self) -> str | None:
        """The name of its module that Python is running as `__main__`, if there is one."""
        main = sys.modules.get("__main__")
        names = []
        if spec := getattr(main, "__spec__", None):
            names.append(spec.name)
        elif file := getattr(main, "__file__", None):
            path = Path(os.path.abspath(file))
            if _is_running(getattr(self._module, "__file__", None)):
                names.append(self.name)
            for folder in filter(path.is_relative_to, self._folders):
                names.append(".".join([self.name, *path.relative_to(folder).with_suffix("").parts]))
        inside = (name for name in names if is_within(name, self.name))
        return next((name for name in inside if is_discoverable(name, self.exclude)), None)

    @property
    def is_indexed(self) -> bool:
        return self._index is not None

    def modules_with(self, wanted: Wanted) -> list[ModuleType]:
        """Import and return at least the modules that hold a wanted class."""
        if self._index is None:
            return self.all_modules()
        modules = []
        for suffix, (load, classes) in self._index.items():
            name = self.name + suffix
            if any(map(wanted, classes, classes.values())) and not is_excluded(name, self.exclude):
                try:
                    load()
                except ImportError:
                    break
                modules.append(import_module(name))
        else:
            return modules
        self._drop_index(f"a class that it lists in {name} has moved or gone")
        return self.all_modules()

    def modules_joining(self, kind: Kind, name: str) -> list[ModuleType]:
        """Import and return at least the modules that hold a member of the workflow.

        That includes those which a stale index lacks. `verify` then finds that it is stale.
        """
        modules = self.modules_with(lambda _, rows: index.is_in_workflow(rows, kind, name))
        if self._index is None:
            return modules
        return modules + [
            import_module(module)
            for module, path in self._listed_modules().items()
            if module not in sys.modules and self._joiners.may_join(module, path, kind, name)
        ]

    def all_modules(self) -> list[ModuleType]:
        if self._all_modules is None:
            self._all_modules = list(map(import_module, self._list_modules()))
        return self._all_modules

    def verify(self, reflector: ClassReflector) -> None:
        """Compare the index with the modules that are imported, and drop it if they disagree."""
        if (listed := self._index) is None:
            return
        imported = {
            name: module
            for name, module in sys.modules.copy().items()
            if name.startswith(self.name) and is_within(name, self.name) and module is not None
        }
        names = set(imported)
        if self._all_modules is not None:  # All are imported, so a missing one was deleted.
            names.update(self.name + suffix for suffix in listed)
        for name in sorted(names):
            if not is_discoverable(name, self.exclude):
                continue
            classes = declared_members(imported[name]) if name in imported else []
            actual = {
                cls.__name__: index.rows_of(reflector.reflect(cls), self.name) for cls in classes
            }
            _, expected = listed.get(name.removeprefix(self.name), (None, {}))
            if actual != expected:
                changed = min(key for key, _ in actual.items() ^ expected.items())
                self._drop_index(f"it disagrees with {name}.{changed}")
                return

    def _load_index(self) -> None:
        if self._generated not in sys.modules and find_spec(self._generated) is None:
            return
        try:
            names = vars(import_module(self._generated))
        except (SyntaxError, ImportError) as error:
            self._drop_index(f"it cannot be imported ({error})")
            return
        self.exclude += tuple(names.get("NEEDLR_EXCLUDE", ()))
        version = names.get("NEEDLR_FORMAT")
        if version in range(1, index.FORMAT + 1) and "NEEDLR_INDEX" in names:
            self._index = names["NEEDLR_INDEX"]
        else:
            self._drop_index(
                f"it has format {version}, and this release reads up to {index.FORMAT}"
            )

    def _is_split(self) -> bool:
        """Whether it is a namespace package with modules in more than one place."""
        places = {os.path.realpath(folder): folder for folder in self._folders}.values()
        return len(places) > 1 and sum(any(self._modules_in(place)) for place in places) > 1

    def _load_excludes(self) -> None:
        for finder in filter(None, map(pkgutil.get_importer, self._folders)):
            if (spec := finder.find_spec(self._generated)) and spec.loader:
                module = module_from_spec(spec)
                with suppress(SyntaxError, ImportError):  # As if it had no generated module.
                    spec.loader.exec_module(module)
                self.exclude += tuple(getattr(module, "NEEDLR_EXCLUDE", ()))

    def _drop_index(self, reason: str) -> None:
        self.all_modules()  # First, so that a bug in a module raises with no false warning.
        warnings.warn(
            f"{self._generated} is stale: {reason}. "
            f"Importing all of {self.name} instead; "
            "run `needlr-gen` to update it.",
            StaleGeneratedCodeWarning,
            stacklevel=2,
        )
        self._index = None

    def _list_modules(self) -> dict[str, str | None]:
        """The name of each discoverable module, with the path of its file if that is known."""
        paths: dict[str, str | None] = {self.name: None}
        for folder in getattr(self._module, "__path__", ()):
            for name, path in self._modules_in(folder):
                paths.setdefault(name, path)
        return {name: path for name, path in paths.items() if is_discoverable(name, self.exclude)}

    def _modules_in(self, folder: str) -> Iterator[tuple[str, str | None]]:
        def fail(folder: str, error: OSError) -> None:
            if not is_excluded(folder, self.exclude):
                raise error

        return importable_modules(self.name, folder, fail)


def _is_running(path: str | None) -> bool:
    """Whether Python runs this file as `__main__`."""
    script = getattr(sys.modules.get("__main__"), "__file__", None)
    return script is not None and os.path.abspath(script) == path


def _share_script(name: str) -> None:
    """Make an import of the running script give that module, and not a second copy of it."""
    if name not in sys.modules:
        parent, _, child = name.rpartition(".")
        sys.modules[name] = sys.modules["__main__"]
        if parent:
            vars(import_module(parent)).setdefault(child, sys.modules[name])

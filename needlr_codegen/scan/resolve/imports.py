"""Mistakes that lie between modules: imports that go in circles, and borrowed decorators."""

from collections.abc import Iterable, Iterator
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise

from needlr_core.topology.declarations import ClassRef, Declaration, Site

from ...project.source import absolute_name
from ..parse.summary import END, Decorator, last_name
from .modules import Library, Module


def import_each_other(importer: Module, definer: Module, class_name: str) -> bool:
    """Whether each module imports a class that the other defines only after that import."""

    def imports(module: Module, other: Module) -> dict[str, int]:
        return {
            binding.value[3]: binding.time
            for binding in module.bindings
            if binding.value[0] == "from"
            and binding.until == END
            and absolute_name(module.source, *binding.value[1:3]) == other.name
        }

    if importer is definer or (asked := imports(importer, definer).get(class_name)) is None:
        return False
    defined = max(cls.time for cls in definer.classes if cls.name == class_name)
    asked_back = imports(definer, importer)
    return any(
        cls.time > asked and asked_back.get(cls.name, END) < defined for cls in importer.classes
    )


def import_ring(
    library: Library, declarations: Iterable[Declaration]
) -> list[tuple[Site, ClassRef]]:
    """Class targets that lead round a ring of modules, of which none can be imported first."""
    needs: dict[str, dict[str, tuple[Site, ClassRef]]] = {}
    for declaration in declarations:
        module = declaration.ref.module
        for site, (target, _) in declaration.handoffs.items():
            if isinstance(target, ClassRef) and target.module != module:
                needs.setdefault(module, {}).setdefault(target.module, (site, target))
    needs = {name: found for name, found in needs.items() if _imports_first(library.parse(name))}
    try:
        TopologicalSorter(needs).prepare()
    except CycleError as error:
        return [needs[module][needed] for needed, module in pairwise(error.args[1])]
    return []


def _imports_first(module: Module | None) -> bool:
    """An import that comes after a class can break a ring."""
    return module is not None and not any(
        binding.value[0] in ("from", "module") and binding.time >= module.classes[0].time
        for binding in module.bindings
    )


def decorated_by(library: Library, source: Module) -> Iterator[tuple[Module, Decorator]]:
    """The decorators of discovered classes that seem to be functions or values of `source`."""
    names = {each.name for each in source.bindings if each.value[0] in ("unknown", "call")}
    for name in sorted(library.relevance.dependents(source.name)):
        may_use = any(library.relevance.may_bind(name, each) for each in names)
        if not (
            library.sources[name].is_discovered and may_use and (module := library.parse(name))
        ):
            continue
        for decorator in (each for cls in module.classes for each in cls.decorators):
            written = last_name(decorator.callee) or ""
            originals = [last_name(each.value) for each in module.bindings_of(written)]
            if names.intersection([written, *originals]):
                yield module, decorator

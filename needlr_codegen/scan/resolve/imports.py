"""Mistakes that involve several modules: circular imports, and wrappers of our decorators."""

from collections.abc import Iterable, Iterator
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise

from needlr_core.topology.declarations import ClassRef, Declaration, Site

from ...project.sources import absolute_name
from ..parse import forms
from ..parse.forms import last_name
from ..parse.summary import END, Decorator
from .modules import ParsedModule, ParsedModules


def import_each_other(importer: ParsedModule, definer: ParsedModule, name: str) -> bool:
    """Whether each module imports something that the other defines only after that import."""

    def imports(module: ParsedModule, other: ParsedModule) -> dict[str, int]:
        return {
            binding.value.name: binding.step
            for binding in module.bindings
            if isinstance(binding.value, forms.ImportFrom)
            and binding.until == END
            and absolute_name(module.source, binding.value.level, binding.value.module)
            == other.name
        }

    if importer is definer or (asked := imports(importer, definer).get(name)) is None:
        return False
    defined = max(
        (binding.step for binding in definer.bindings_of(name) if binding.name == name), default=0
    )
    asked_back = imports(definer, importer)
    return any(
        definition.step > asked and asked_back.get(definition.name, END) < defined
        for definition in importer.definitions
    )


def import_cycle(
    parsed: ParsedModules, declarations: Iterable[Declaration]
) -> list[tuple[Site, ClassRef]]:
    """The targets and sources that make modules import each other in a cycle."""
    needs: dict[str, dict[str, tuple[Site, ClassRef]]] = {}
    for declaration in declarations:
        module = declaration.ref.module
        for site, target in _references(declaration):
            if target.module != module:
                needs.setdefault(module, {}).setdefault(target.module, (site, target))
    needs = {name: found for name, found in needs.items() if _imports_first(parsed.parse(name))}
    try:
        TopologicalSorter(needs).prepare()
    except CycleError as error:
        return [needs[module][needed] for needed, module in pairwise(error.args[1])]
    return []


def _references(declaration: Declaration) -> Iterator[tuple[Site, ClassRef]]:
    targets: list[tuple[Site, object]] = [
        *((site, handoff.target) for site, handoff in declaration.handoffs.items()),
        *((site, delegation.target) for site, delegation in declaration.delegations.items()),
    ]
    if (inner := declaration.subworkflow) and (at := declaration.agent_site):
        targets += [(at, inner.handoff), (at, inner.output_from)]
    yield from ((site, target) for site, target in targets if isinstance(target, ClassRef))
    for site, node in declaration.graph_nodes.items():
        yield from ((site, ref) for ref in (*(edge.source for edge in node.after), *node.sees))
    yield from ((site, loop.head) for site, loop in declaration.loops.items() if loop.head)


def _imports_first(module: ParsedModule | None) -> bool:
    """Whether all imports come before any definition. A later import can make a cycle work."""
    return module is not None and not any(
        isinstance(binding.value, forms.ImportFrom | forms.Import)
        and binding.step >= module.definitions[0].step
        for binding in module.bindings
    )


def decorated_by(
    parsed: ParsedModules, source: ParsedModule
) -> Iterator[tuple[ParsedModule, Decorator]]:
    """The decorators of discovered definitions that seem to be functions or values of `source`."""
    names = {binding.name for binding in source.bindings if isinstance(binding.value, forms.Opaque)}
    for name in sorted(parsed.relevance.dependents(source.name)):
        may_use = any(parsed.relevance.may_bind(name, wrapper) for wrapper in names)
        if not (parsed.sources[name].is_discovered and may_use and (module := parsed.parse(name))):
            continue
        for decorator in (
            decorator for found in module.definitions for decorator in found.decorators
        ):
            written = last_name(decorator.callee) or ""
            originals = [last_name(binding.value) for binding in module.bindings_of(written)]
            if names.intersection([written, *originals]):
                yield module, decorator

"""The rules about the parameters that a run fills. The factory applies them to live functions."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from needlr_core.topology import rules
from needlr_core.topology.assemble import Assembler
from needlr_core.topology.declarations import ClassRef
from needlr_core.topology.diagnostics import diagnose, repeats
from needlr_core.topology.nesting import Nesting
from needlr_core.topology.topology import Topology

from .parse.summary import Parameter
from .resolve.attributes import AttributeReader
from .resolve.member_functions import MemberFunction, functions_of
from .resolve.reader import SourceDiagnostic
from .resolve.request_data import marker_of
from .resolve.types import Type
from .resolve.values import ProjectClass, ProjectFunction


class _StateUse(NamedTuple):
    model: Type
    function: MemberFunction
    parameter: Parameter


class ParameterChecker:
    """Checks the tools, instructions functions and function nodes of a project's members."""

    def __init__(self, reader: AttributeReader, assembler: Assembler) -> None:
        self._reader = reader
        self._assembler = assembler
        self._states: dict[ClassRef, list[_StateUse]] = {}

    def check(self, workflows: Sequence[Topology]) -> dict[SourceDiagnostic, list[str]]:
        """Each mistake, with the modules of the members that it concerns."""
        found: dict[SourceDiagnostic, list[str]] = {}
        for member in self._assembler.classes.everything():
            for mistake in self._check_member(member.ref):
                found.setdefault(mistake, []).append(member.ref.module)
        for ref, mistake in self._check_state_names(workflows):
            found.setdefault(mistake, []).append(ref.module)
        return found

    def _check_member(self, ref: ClassRef) -> Iterator[SourceDiagnostic]:
        symbols = self._reader.symbols
        match symbols.exported(ref.module, ref.name):
            case (ProjectClass() | ProjectFunction() as member,):
                for function in filter(None, functions_of(symbols, self._reader.lineage, member)):
                    if isinstance(member, ProjectClass) and not function.is_tool:
                        yield from _check_instructions(function)
                    for parameter in function.summary.parameters:
                        marker, _ = marker_of(symbols, function, parameter)
                        if marker == "shared_state":
                            yield from self._check_state(ref, function, parameter)
                        elif marker == "from_request" and parameter.name in rules.RESERVED_KEYS:
                            yield _mistake(rules.RESERVED_KEY, function, parameter)

    def _check_state(
        self, ref: ClassRef, function: MemberFunction, parameter: Parameter
    ) -> Iterator[SourceDiagnostic]:
        reader, written = self._reader, parameter.annotation
        model = reader.annotations.in_signature(function.module, function.summary, written)
        if written is None or reader.lineage.is_model(model) is False:
            yield _mistake(rules.STATE_IS_NO_MODEL, function, parameter)
        elif model.cls:
            if not model.arguments:  # Pydantic adds those to the class's name.
                self._states.setdefault(ref, []).append(_StateUse(model, function, parameter))
            for field in reader.required_fields(model.cls):
                rule = rules.STATE_WITHOUT_DEFAULT
                yield _mistake(rule, function, parameter, model=model.name, field=field)

    def _check_state_names(
        self, workflows: Sequence[Topology]
    ) -> Iterator[tuple[ClassRef, SourceDiagnostic]]:
        models = {use.model for uses in self._states.values() for use in uses}
        if len(models) == len({model.name for model in models}):
            return  # As in most projects, so no workflow need be searched.
        nesting = Nesting(self._assembler)
        nesting.check(member.ref for member in self._assembler.classes.everything())
        for topology in workflows:
            firsts: dict[Type, tuple[ClassRef, _StateUse]] = {}
            for ref in _members_in(topology, nesting):
                for use in self._states.get(ref, ()):
                    firsts.setdefault(use.model, (ref, use))
            for other, model in repeats(firsts, key=lambda model: model.name):
                ref, (_, function, parameter) = firsts[model]
                details = {"model": model.path, "other": other.path}
                yield ref, _mistake(rules.REPEATED_STATE, function, parameter, **details)


def _members_in(topology: Topology, nesting: Nesting) -> Iterable[ClassRef]:
    """The workflow's members and delegates, at any depth."""
    found: dict[ClassRef, None] = {}
    topologies = [topology]
    for outer in topologies:  # The loop appends to the list.
        for node in (*outer.nodes, *outer.delegates):
            if node.ref and node.ref not in found:
                found[node.ref] = None
                if inner := nesting.inner_workflows.get(node.ref):
                    topologies.append(inner.topology)
    return found


def _check_instructions(function: MemberFunction) -> Iterator[SourceDiagnostic]:
    if function.summary.decorators:  # They may make another function of it.
        return
    if function.summary.is_async:
        yield _mistake(rules.ASYNC_INSTRUCTIONS, function)
    for parameter in function.summary.parameters:
        if parameter.kind == "positional" and parameter.default is None:
            yield _mistake(rules.UNFILLED_INSTRUCTIONS, function, parameter)


def _mistake(
    rule: rules.Rule, function: MemberFunction, parameter: Parameter | None = None, **details: str
) -> SourceDiagnostic:
    """A diagnostic at the parameter, or else at the function's name."""
    details |= {"function": function.summary.name, "parameter": parameter.name if parameter else ""}
    found = diagnose(rule, None, related=None, hint=None, **details)
    return SourceDiagnostic(function.module.name, (parameter or function.summary).node_id, found)

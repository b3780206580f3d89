"""Works out what each helper's workflow takes and gives: its message, answer and request data."""

import sys
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from functools import cache
from typing import Literal, NamedTuple, TypeVar, assert_never

from needlr_core.discovery.modules import is_within
from needlr_core.topology.assemble import Assembler, Member
from needlr_core.topology.declarations import ClassRef, Declaration
from needlr_core.topology.graph.shape import GraphShape
from needlr_core.topology.graph_terms import EdgeKind, FilledBy
from needlr_core.topology.helpers import helpers_of
from needlr_core.topology.kinds import Kind
from needlr_core.topology.topology import Topology

from .resolve.annotations import AnnotationReader
from .resolve.lineage import Lineage
from .resolve.member_functions import functions_of
from .resolve.modules import ParsedModules
from .resolve.request_data import Key, keys_of
from .resolve.symbols import Symbols
from .resolve.types import ANY, NONE, Type, union
from .resolve.values import ProjectClass, ProjectFunction

ANY_MESSAGE = Type("needlr_core", "MessageInput")
_NO_GENERICS = ("", "datetime", "decimal", "pathlib", "uuid")
_SIMPLE = {ANY, ANY_MESSAGE, *(Type("builtins", name) for name in ("str", "int", "float", "bool"))}

_Vertex = TypeVar("_Vertex", bound=Hashable)
_Fact = TypeVar("_Fact", bound=Hashable)
# A workflow, or with no kind, one member's turn. A handoff goes by its initial agent.
_Work = tuple[Kind | None, ClassRef | str]
# What work needs from its caller: a key, any other keys (None), or the user's replies.
_Need = Key | Literal["user"] | None


class HelperTypes(NamedTuple):
    """The parameters of a helper's `DeclaredWorkflow`."""

    message: Type
    answer: Type
    # Empty if the workflow takes any request data.
    data: Sequence[Key]
    # Whether a strict type checker surely accepts them all. See `_is_strict`.
    is_strict: bool


class PackageTypes:
    """Reads the types of one package's helpers. A member of another package is not read."""

    def __init__(
        self,
        parsed: ParsedModules,
        assembler: Assembler,
        members: Mapping[tuple[Kind, str], Sequence[Member]],
        package: str,
    ) -> None:
        self._assembler = assembler
        self._package = package
        self._symbols = symbols = Symbols(parsed, decorators_only=False, as_type_checker=True)
        self._annotations = AnnotationReader(symbols)
        self._lineage = Lineage(symbols, self._annotations)
        self._members = members
        self._definition = cache(self._find_definition)

    def of_helpers(self, declarations: Sequence[Declaration]) -> dict[str, HelperTypes]:
        """By each helper's name. Of two helpers with one name, the first counts."""
        helpers = {name: shape for name, _, shape in reversed(helpers_of(declarations)) if name}
        works = {name: _work_of(topology) for name, topology in helpers.items()}
        needs = _gathered(works.values(), self._parts_of, self._needs_of)
        handoffs = [work for work in works.values() if work[0] and isinstance(work[1], ClassRef)]
        outputs = _gathered(handoffs, self._targets_of, lambda work: self._public(work[1]))
        return {
            name: self._helper_types(
                self._message(helpers[name], has_user="user" in needs[work]),
                _sorted_union(outputs[work] if work in outputs else self._answers(helpers[name])),
                _merged(needs[work]),
            )
            for name, work in sorted(works.items())
        }

    def _helper_types(self, message: Type, answer: Type, data: Sequence[Key]) -> HelperTypes:
        types = message, answer, *(key.type for key in data)
        is_strict = all(self._is_strict(part) for found in types for part in found.parts())
        return HelperTypes(message, answer, data, is_strict)

    def _is_strict(self, part: Type) -> bool:
        """False if it may be private, a generic with no arguments, or from an untyped library."""
        if part.name.startswith("_"):
            return False
        if part.cls:
            return bool(part.arguments) or not self._lineage.may_be_generic(part.cls)
        if part.arguments and part.module.partition(".")[0] in sys.stdlib_module_names:
            return True
        return part.module in _NO_GENERICS or part in _SIMPLE

    def _own(self, ref: ClassRef | str | None) -> Declaration | None:
        if isinstance(ref, ClassRef) and is_within(ref.module, self._package):
            return self._assembler.classes.declaration(ref)
        return None

    def _find_definition(self, member: Declaration) -> ProjectClass | ProjectFunction | None:
        match self._symbols.exported(member.ref.module, member.ref.name):
            case (ProjectClass() | ProjectFunction() as definition,):
                return definition
        return None

    def _targets_of(self, work: _Work) -> list[_Work]:
        agent = self._own(work[1])
        return [(Kind.HANDOFF, ref) for ref in (self._assembler.targets(agent) if agent else ())]

    def _parts_of(self, work: _Work) -> Iterator[_Work]:
        """What may run directly inside the work."""
        kind, name = work
        match kind:
            case None:
                if member := self._own(name):
                    yield from self._inside_turn(member)
            case Kind.HANDOFF | Kind.DELEGATION:
                yield from [(None, name), *self._targets_of(work)]
            case Kind.GROUP_CHAT | Kind.SEQUENTIAL | Kind.GRAPH:
                members = self._members.get((kind, str(name)), ())
                yield from ((None, member.agent.ref) for member in members)
            case _:
                assert_never(kind)

    def _inside_turn(self, member: Declaration) -> Iterator[_Work]:
        yield from ((None, ref) for ref in self._assembler.delegates(member))
        # A source that this package does not declare is not among its graph's members.
        sources = (edge.source for node in member.graph_nodes.values() for edge in node.after)
        yield from ((None, source) for source in sources if not self._own(source))
        if inner := member.subworkflow:
            kinds = Kind.GROUP_CHAT, Kind.SEQUENTIAL, Kind.GRAPH
            names = inner.group_chat, inner.pipeline, inner.graph
            yield from ((kind, name) for kind, name in zip(kinds, names, strict=True) if name)
            initial = inner.handoff and self._assembler.find_agent(inner.handoff, member.agent_site)
            if initial:
                yield Kind.HANDOFF, initial

    def _needs_of(self, work: _Work) -> Iterator[_Need]:
        kind, name = work
        if kind:
            return
        member = self._own(name)
        if member and member.is_user:
            yield "user"
        definition = member and self._definition(member)
        for function in (
            functions_of(self._symbols, self._lineage, definition) if definition else [None]
        ):
            if function and is_within(function.module.name, self._package):
                yield from keys_of(self._symbols, self._annotations, function)
            else:
                yield None

    def _public(self, ref: ClassRef | str | None) -> list[Type]:
        """The output of a member that may answer. The user's own turns never do."""
        member = self._own(ref)
        match member and self._definition(member):
            case ProjectClass() as cls:
                return [] if member and member.is_user else [self._lineage.output(cls)]
            case ProjectFunction() as function:
                module, summary = self._symbols.function_summary(function)
                return [self._annotations.in_signature(module, summary, summary.result)]
        return [ANY]

    def _is_whole(self, topology: Topology) -> bool:
        """Whether this package declares every member of a chat, a pipeline or a graph."""
        members = self._members[topology.kind, topology.name]
        refs = [member.agent.ref for member in members] + [node.ref for node in topology.nodes]
        return all(map(self._own, refs))

    def _answers(self, topology: Topology) -> list[Type]:
        nodes = topology.nodes
        match topology.kind:
            case Kind.HANDOFF | Kind.DELEGATION:
                return self._public(nodes[0].ref)
            case Kind.GROUP_CHAT if self._is_whole(topology):
                return [output for node in nodes for output in self._public(node.ref)]
            case Kind.SEQUENTIAL:
                return self._public(self._members[topology.kind, topology.name][-1].agent.ref)
            case Kind.GRAPH if self._is_whole(topology):
                outputs = {node.id: self._public(node.ref) for node in nodes}
                with_output = [key for key, output in outputs.items() if output != [NONE]]
                marked = [node.id for node in nodes if node.is_answer]
                answering = marked or GraphShape(topology).last_of(with_output)
                return [output for key in answering for output in outputs[key]]
            case Kind.GROUP_CHAT | Kind.GRAPH:
                return [ANY]
            case _:
                assert_never(topology.kind)

    def _message(self, topology: Topology, *, has_user: bool) -> Type:
        match topology.kind:
            case Kind.GRAPH:
                return ANY_MESSAGE if has_user else self._taken_by_roots(topology)
            case Kind.HANDOFF | Kind.DELEGATION | Kind.GROUP_CHAT | Kind.SEQUENTIAL:
                return ANY_MESSAGE
            case _:
                assert_never(topology.kind)

    def _taken_by_roots(self, topology: Topology) -> Type:
        if not self._is_whole(topology):
            return ANY
        followers = {edge.target for edge in topology.edges if edge.kind is not EdgeKind.LOOP}
        roots = [self._own(node.ref) for node in topology.nodes if node.id not in followers]
        taken = {found for root in roots if root and (found := self._input_of(root))}
        verdicts = {found: self._lineage.is_model(found) for found in taken}
        if None in verdicts.values():
            return ANY
        models = [found for found, is_model in verdicts.items() if is_model]
        return models[0] if len(models) == 1 else ANY_MESSAGE

    def _input_of(self, root: Declaration) -> Type | None:
        """The annotation of the parameter that gets the message."""
        parameters = root.signature.parameters if root.signature else ()
        if not parameters or parameters[0].filled_by is not FilledBy.INPUT:
            return None
        if not isinstance(function := self._definition(root), ProjectFunction):
            return ANY
        module, summary = self._symbols.function_summary(function)
        written = summary.parameters[0].annotation
        return self._annotations.in_signature(module, summary, written) if written else None


def _work_of(topology: Topology) -> _Work:
    match topology.kind:
        case Kind.HANDOFF:
            return Kind.HANDOFF, topology.nodes[0].ref or ""
        case Kind.DELEGATION:
            return None, topology.nodes[0].ref or ""
        case Kind.GROUP_CHAT | Kind.SEQUENTIAL | Kind.GRAPH:
            return topology.kind, topology.name
        case _:
            assert_never(topology.kind)


def _gathered(
    starts: Iterable[_Vertex],
    leads_to: Callable[[_Vertex], Iterable[_Vertex]],
    facts_of: Callable[[_Vertex], Iterable[_Fact]],
) -> dict[_Vertex, set[_Fact]]:
    """For each vertex, the facts of all that it can reach.

    Each fact is passed backwards once, as a search from every start would take quadratic time.
    """
    found = {start: set(facts_of(start)) for start in starts}
    sources: dict[_Vertex, list[_Vertex]] = defaultdict(list)
    vertices = list(found)
    for vertex in vertices:  # The loop appends to the list.
        for target in leads_to(vertex):
            sources[target].append(vertex)
            if target not in found:
                found[target] = set(facts_of(target))
                vertices.append(target)
    pending = [(vertex, fact) for vertex, facts in found.items() for fact in facts]
    for vertex, fact in pending:  # So does this one.
        for source in sources[vertex]:
            if fact not in found[source]:
                found[source].add(fact)
                pending.append((source, fact))
    return found


def _sorted_union(types: Iterable[Type]) -> Type:
    options = {option for member in types for option in member.options}
    return union(sorted(options, key=lambda option: (option == NONE, option.name, repr(option))))


def _merged(needs: set[_Need]) -> list[Key]:
    """One key for each name, the required ones first."""
    by_name: dict[str, list[Key]] = defaultdict(list)
    for need in () if None in needs else needs:
        if isinstance(need, Key):
            by_name[need.name].append(need)
    keys = [
        Key(name, _narrowest([key.type for key in same]), any(key.is_required for key in same))
        for name, same in by_name.items()
    ]
    return sorted(keys, key=lambda key: (not key.is_required, key.name))


def _narrowest(wanted: Sequence[Type]) -> Type:
    """The one that fits all the others, as `str` fits `str | None`. If none does, `Any`."""
    known = [set(found.options) for found in wanted if found != ANY]
    fitting = (options for options in known if all(options <= other for other in known))
    return _sorted_union(next(fitting, ()))

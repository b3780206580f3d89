"""Corrects a misspelt string: a target, an `output_from`, or the name of a workflow."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import assert_never

from needlr_core.topology import rules
from needlr_core.topology.declarations import (
    ClassRef,
    Declaration,
    Delegation,
    Handoff,
    Site,
    Subworkflow,
)
from needlr_core.topology.diagnostics import Diagnostic
from needlr_core.topology.kinds import Kind
from needlr_core.topology.naming import helper_name, snake_case
from needlr_core.topology.nesting import Nesting
from needlr_core.topology.spelling import is_one_slip

from ..project.sources import Sources
from ..scan.analysis import Analysis
from .edits import Code, NoFixError, Remedy

_SUBWORKFLOW_PARAMETERS = {
    "group_chat": Kind.GROUP_CHAT,
    "pipeline": Kind.SEQUENTIAL,
    "graph": Kind.GRAPH,
}
_CLASS_NAME = re.compile(rb"class\s+([\w\x80-\xff]+)")
_NAME_PARAMETERS = ("group_name", "pipeline_name", "graph_name")
_ABOUT_A_GRAPH = (rules.NOT_IN_GRAPH.code, rules.LOOP_WITHOUT_NODE.code)

# In a shorter word, one letter makes another word.
_SHORTEST = 4


class Spellings:
    """The known names, indexed so that a search does not compare with them all."""

    def __init__(self, known: Iterable[str]) -> None:
        self._by_variant: dict[str, set[str]] = {}
        for name in known:
            for variant in _variants(name):
                self._by_variant.setdefault(variant, set()).add(name)

    def clear_match(self, name: str) -> str | None:
        """The only known name that differs from this one by case and at most one typing mistake.

        A score of likeness would not do: `RefundAgent` and `ReturnAgent` are much alike.
        """
        alike = {known for key in _variants(name) for known in self._by_variant.get(key, ())}
        near = [known for known in alike - {name} if _is_near(name, known)]
        return near[0] if len(near) == 1 else None


class Names:
    """Each public method mends one kind of mistake, or raises `NoFixError`."""

    def __init__(self, analysis: Analysis, sources: Sources) -> None:
        self._analysis = analysis
        self._sources = sources
        self._classes = analysis.classes
        self._declarations = {declared.ref: declared for declared in analysis.classes.everything()}

    def target(self, _found: Diagnostic, site: Site) -> Remedy:
        agent = self._declarations[site.ref]
        match self._classes.statements[site].statement:
            case Handoff(target=str(old)):
                parameter, others = (
                    "target",
                    [handoff.target for handoff in agent.handoffs.values()],
                )
            case Delegation(target=str(old)):
                parameter, others = (
                    "target",
                    [delegation.target for delegation in agent.delegations.values()],
                )
            case Subworkflow(handoff=str(old)):
                parameter, others = "handoff", []
            case _:
                raise NoFixError
        ref = self.agent_near(old)
        if ref == site.ref or {ref, ref.name, str(ref)}.intersection(others):
            raise NoFixError
        return self._respell(site, parameter, old, str(ref) if "." in old else ref.name)

    def agent_near(self, name: str) -> ClassRef:
        """The only agent whose class, or dotted path, has nearly this name."""
        # The user may mean the agent with this id, or a class that the scanner passes over.
        if "." not in name and name in self._ids_and_class_names:
            raise NoFixError
        refs, names, paths = self._agents
        wanted = (paths if "." in name else names).clear_match(name)
        if wanted is None or len(refs[wanted]) != 1:
            raise NoFixError
        return refs[wanted][0]

    @cached_property
    def _ids_and_class_names(self) -> set[str]:
        return {declaration.agent_id for declaration in self._declarations.values()} | {
            name.decode(errors="replace")
            for source in self._sources.modules.values()
            for name in _CLASS_NAME.findall(source.data)
        }

    @cached_property
    def _agents(self) -> tuple[dict[str, list[ClassRef]], Spellings, Spellings]:
        """The agents by class name and by dotted path, then those names, and those paths."""
        agents = [ref for ref, declaration in self._declarations.items() if declaration.is_agent]
        refs: dict[str, list[ClassRef]] = {}
        for ref in agents:
            for spelling in (ref.name, str(ref)):
                refs.setdefault(spelling, []).append(ref)
        return refs, Spellings(ref.name for ref in agents), Spellings(map(str, agents))

    def subworkflow(self, _found: Diagnostic, site: Site) -> Remedy:
        statement = self._classes.statements[site].statement
        for parameter, kind in _SUBWORKFLOW_PARAMETERS.items():
            if (old := getattr(statement, parameter)) is not None:
                return self._respell(site, parameter, old, self._workflows[kind].clear_match(old))
        raise NoFixError

    def output(self, _found: Diagnostic, site: Site) -> Remedy:
        statement = self._declarations[site.ref].subworkflow
        if statement is None or not isinstance(old := statement.output_from, str):
            raise NoFixError
        nesting = Nesting(self._analysis.assembler)
        nesting.check([site.ref])
        nodes = nesting.inner_workflows[site.ref].topology.nodes
        known = [node.agent_id for node in nodes]
        known += [name for node in nodes if node.ref for name in (node.ref.name, str(node.ref))]
        new = None if old in known else Spellings(known).clear_match(old)
        return self._respell(site, "output_from", old, new)

    def membership(self, found: Diagnostic, site: Site) -> Remedy:
        """Either spelling could be the wrong one, so one user gives way only to several."""
        suspects = list(self._suspects(found, site))
        for declaration, kind, old in suspects:
            new = self._workflows[kind].clear_match(old)
            if new is None or self._users[kind, old] != 1 or self._users[kind, new] < 2:
                continue
            if found.code in _ABOUT_A_GRAPH and all(name != new for *_, name in suspects):
                continue
            if self._is_built(kind, old, new) or not self._has_room(declaration, kind, old, new):
                continue
            named = {
                at: (membership.kind, membership.name)
                for at, membership in declaration.memberships.items()
            }
            named |= {at: (Kind.GRAPH, loop.graph_name) for at, loop in declaration.loops.items()}
            remedies = [
                self._respell(at, parameter, old, new)
                for at, workflow in named.items()
                for parameter in self._classes.statements[at].argument_node_ids
                if workflow == (kind, old) and parameter in _NAME_PARAMETERS
            ]
            return Remedy(remedies[0].title, tuple(remedy.edits[0] for remedy in remedies))
        raise NoFixError

    def _is_built(self, kind: Kind, old: str, new: str) -> bool:
        """Whether code asks for the workflow by its old name, which is then no mistake."""
        uses = [rf"create_{kind}_workflow\(\s*(\w+\s*=\s*)?['\"]{re.escape(old)}['\"]"]
        if (helper := helper_name(kind, old)) and helper != helper_name(kind, new):
            uses.append(helper)
        return self._is_in_the_sources("|".join(uses))

    def _is_in_the_sources(self, pattern: str) -> bool:
        search = re.compile(pattern.encode(errors="replace")).search
        return any(search(source.data) for source in self._sources.modules.values())

    def _has_room(self, declaration: Declaration, kind: Kind, old: str, new: str) -> bool:
        """Whether the workflow `new` lacks what the declaration would bring to it."""
        own = [
            membership
            for membership in declaration.memberships.values()
            if membership[:2] == (kind, old)
        ]
        members = self._analysis.assembler.members_of(kind, new)
        match kind:
            case Kind.SEQUENTIAL:
                return {membership.order for membership in own}.isdisjoint(
                    member.order for member in members
                )
            case Kind.GROUP_CHAT:
                two_moderators = all(
                    any(member.is_moderator for member in some) for some in (own, members)
                )
                return not two_moderators and (kind, new) not in _workflows_named_by(declaration)
            case Kind.GRAPH | Kind.HANDOFF | Kind.DELEGATION:
                return True
            case _:
                assert_never(kind)

    def _suspects(self, found: Diagnostic, site: Site) -> Iterator[tuple[Declaration, Kind, str]]:
        """The workflow names that may have caused the diagnostic, and who wrote each."""
        if found.code not in _ABOUT_A_GRAPH:
            for at in filter(None, (site, found.related)):
                if membership := self._declarations[at.ref].memberships.get(at):
                    yield self._declarations[at.ref], membership.kind, membership.name
            return
        node = self._declarations[site.ref]
        refs = [site.ref]
        if site in node.graph_nodes:
            refs += [edge.source for edge in node.graph_nodes[site].after]
        elif site in node.loops and (head := node.loops[site].head):
            refs.append(head)
        for declaration in filter(None, map(self._declarations.get, refs)):
            for at, membership in declaration.memberships.items():
                if at in declaration.graph_nodes or at in declaration.loops:
                    yield declaration, membership.kind, membership.name

    @cached_property
    def _workflows(self) -> dict[Kind, Spellings]:
        """The names of the workflows that have a member."""
        names: dict[Kind, set[str]] = {kind: set() for kind in Kind}
        for declaration in self._declarations.values():
            for membership in declaration.memberships.values():
                names[membership.kind].add(membership.name)
        return {kind: Spellings(names[kind]) for kind in Kind}

    @cached_property
    def _users(self) -> Counter[tuple[Kind, str]]:
        """How many classes and functions name each workflow."""
        return Counter(
            key for declared in self._declarations.values() for key in _workflows_named_by(declared)
        )

    def _respell(self, site: Site, parameter: str, old: str, new: str | None) -> Remedy:
        if new is None:
            raise NoFixError
        node_id = self._classes.statements[site].argument_node_ids[parameter]
        edit = Code(self._analysis.parsed, site.ref.module).respell(node_id, old, new)
        return Remedy(f"Change {old!r} to {new!r}", (edit,))


def _workflows_named_by(declaration: Declaration) -> set[tuple[Kind, str]]:
    named = {(membership.kind, membership.name) for membership in declaration.memberships.values()}
    for parameter, kind in _SUBWORKFLOW_PARAMETERS.items():
        if (name := getattr(declaration.subworkflow, parameter, None)) is not None:
            named.add((kind, name))
    return named


def _variants(name: str) -> set[str]:
    """The name, whole and without each one letter. Names that are one slip apart share one."""
    folded = name.casefold()
    return {folded[:index] + folded[index + 1 :] for index in range(len(folded) + 1)}


def _is_near(one: str, other: str) -> bool:
    if one.casefold() == other.casefold():
        return True
    if _deliberate_parts(one) != _deliberate_parts(other):
        return False
    return is_one_slip(one.casefold(), other.casefold())


def _deliberate_parts(name: str) -> list[str]:
    """What tells `Tier1` from `Tier2`, `WriterA` from `WriterB`, and `Reader` from `Leader`."""
    words = re.findall(r"\d+|[^\d_]+", snake_case(name))
    return [word if word.isdigit() or len(word) < _SHORTEST else word[0] for word in words]

"""Finds the links that a project declares, and whether a run took each of them."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

from needlr_core.topology.assemble import Member, members_by_workflow, topology_of_members
from needlr_core.topology.declarations import ClassRef, Declaration, Site
from needlr_core.topology.graph_terms import EdgeKind
from needlr_core.topology.kinds import Kind
from needlr_core.topology.links import Link, LinkKind, link_in, workflow_name

from ..diagnostics import Place
from ..project.packages import SourcePackage
from ..scan.analysis import Analysis


class DeclaredLink(NamedTuple):
    """A link as the report shows it."""

    place: Place
    name: str
    is_taken: bool


class _Found(NamedTuple):
    link: Link
    site: Site
    # The source text of its test or condition.
    label: str = ""
    # Its position in `after`.
    part: int | None = None


def declared_links(
    analysis: Analysis, packages: Sequence[SourcePackage], taken: Iterable[Link]
) -> Iterator[DeclaredLink]:
    """The links that are written in those packages."""
    everything = analysis.classes.everything()
    scanned = {member.ref for member in everything}
    selected = {member.ref for package in packages for member in analysis.declarations_of(package)}
    found = [link for member in everything for link in _links_of_member(analysis, member)]
    for (kind, name), members in members_by_workflow(everything).items():
        if kind.is_ordered:
            found += _links_of_order(kind, name, members)
    keys = {_key(link, scanned) for link in taken}
    for link, site, label, part in found:
        if site.ref in selected:
            read = analysis.classes.statements[site]
            node_id = read.node_id if part is None else read.part_node_ids[part]
            place = analysis.parsed.locate(site.ref.module, node_id)
            yield DeclaredLink(place, _name(link, label), _key(link, scanned) in keys)


def _links_of_member(analysis: Analysis, member: Declaration) -> Iterator[_Found]:
    ref = member.ref
    for target, (site, _) in analysis.assembler.targets(member).items():
        yield _Found(Link(LinkKind.HANDOFF, ref, target), site)
    for target, (site, _) in analysis.assembler.delegates(member).items():
        yield _Found(Link(LinkKind.DELEGATION, ref, target), site)
    for position, (site, condition) in enumerate(member.conditions.items()):
        yield _Found(Link(LinkKind.CONDITION, ref, position=position), site, condition.label)
    for site, node in member.graph_nodes.items():
        graph = workflow_name(Kind.GRAPH, node.graph_name)
        for part, edge in enumerate(node.after):
            label = "" if edge.kind is EdgeKind.ALWAYS else f"{edge.kind} {edge.label}".strip()
            yield _Found(Link(LinkKind.EDGE, edge.source, ref, graph), site, label, part)
    for site, loop in member.loops.items():
        graph = workflow_name(Kind.GRAPH, loop.graph_name)
        label = f"when {loop.label}" if loop.label else ""
        yield _Found(Link(LinkKind.LOOP, ref, loop.head or ref, graph), site, label)


def _links_of_order(kind: Kind, name: str, members: Sequence[Member]) -> Iterator[_Found]:
    """The edges of a chat or a pipeline. Each is at the decorator of the member that it reaches."""
    topology = topology_of_members(kind, name, [member.agent for member in members])
    by_id = {node.id: member for node, member in zip(topology.nodes, members, strict=True)}
    for edge in topology.edges:
        if not (target := by_id[edge.target]).is_moderator:
            yield _Found(link_in(topology, LinkKind.EDGE, edge.source, edge.target), target.site)


def _key(link: Link, scanned: Collection[ClassRef]) -> Link:
    """What is compared. Of a class outside the project, the scanner is sure only of the name."""
    source, target = (
        ref and (plain if (plain := ref._replace(serial=0)) in scanned else ClassRef("", ref.name))
        for ref in (link.source, link.target)
    )
    return link._replace(source=source, target=target)


def _name(link: Link, label: str) -> str:
    ends = " -> ".join(ref.name for ref in (link.source, link.target) if ref)
    name = f"{link.kind} {ends}" if link.target else f"{link.kind} of {ends}"
    if link.workflow:
        name += f" in {link.workflow}"
    return f"{name} ({label})" if label else name

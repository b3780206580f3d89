"""Writes out the text of a generated module."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from itertools import groupby
from pathlib import Path
from typing import NamedTuple, assert_never

import jinja2

from needlr_core.discovery import index
from needlr_core.discovery.modules import generated_name
from needlr_core.topology.declarations import ClassRef, Declaration, Delegation, Handoff
from needlr_core.topology.helpers import helpers_of
from needlr_core.topology.kinds import Kind
from needlr_core.topology.topology import Topology

from .. import escaping
from ..project.packages import SourcePackage
from ..scan.helper_types import HelperTypes
from .output import HEADER
from .signatures import Signatures, is_plain, source_of


class _IndexedModule(NamedTuple):
    """One module's part of the index, as the template needs it."""

    # Its dotted name, without the package's name at the start.
    suffix: str
    # What follows `from` in an import of it; None if no import statement can name it.
    source: str | None
    entries: dict[str, index.Rows]


class _HelperText(NamedTuple):
    """The parts of a helper that depend on its kind. The template escapes them."""

    # The factory's method, and its first argument.
    method: str
    argument: str
    # Whether the argument is a dotted path that follows the package's name.
    is_relative: bool
    # Keyword parameters that are passed on, each with its annotation and default.
    parameters: dict[str, str]
    # The first paragraph of the docstring, and the lines of the second.
    summary: str
    details: list[str]


class _Roles:
    """Names a workflow's moderator, delegates, people and subworkflows, for a helper's docstring.

    It knows one package only, so that no other package can make a docstring stale.
    """

    def __init__(self, package: Sequence[Declaration]) -> None:
        self._by_ref = {declaration.ref: declaration for declaration in package}
        self._by_name = {
            declaration.ref.name: declaration for declaration in package if declaration.is_agent
        }

    def of(self, topology: Topology) -> list[str]:
        """One sentence for each of those roles that the workflow has."""
        members = [self._by_ref[node.ref] for node in topology.nodes if node.ref in self._by_ref]
        delegates = [
            self._target(member, link) for member in members for link in member.delegations.values()
        ]
        everyone = [*members, *delegates]
        if _has_handoffs(topology):
            everyone += [
                self._target(member, link)
                for member in members
                for link in member.handoffs.values()
            ]
        lists = {
            "Moderator": [node.agent_id for node in topology.nodes if node.is_moderator],
            "Delegates": [delegate.agent_id for delegate in delegates],
            "People": [member.agent_id for member in everyone if member.is_person],
            "Subworkflows": [member.agent_id for member in everyone if member.subworkflow],
        }
        return [f"{role}: {', '.join(dict.fromkeys(ids))}." for role, ids in lists.items() if ids]

    def _target(self, agent: Declaration, link: Handoff | Delegation) -> Declaration:
        """The declaration that the link names. One in another package has only its name."""
        if isinstance(ref := link.target, str):
            module, dot, name = ref.rpartition(".")
            ref = ClassRef(module or agent.ref.module, name)
            if not dot and ref not in self._by_ref and name in self._by_name:
                return self._by_name[name]
        return self._by_ref.get(ref) or Declaration(ref)


def _has_handoffs(topology: Topology) -> bool:
    match topology.kind:
        case Kind.HANDOFF:
            return True
        case Kind.DELEGATION | Kind.GROUP_CHAT | Kind.SEQUENTIAL | Kind.GRAPH:
            return False
        case _:
            assert_never(topology.kind)


def render(
    package: SourcePackage,
    declarations: Sequence[Declaration],
    types: Mapping[str, HelperTypes],
    exclude: Sequence[str],
) -> str:
    """The text of the package's generated module. The order of `declarations` has no effect."""
    ordered = sorted(declarations, key=lambda declaration: declaration.ref)
    modules = [
        _indexed_module(package, name, group)
        for name, group in groupby(ordered, key=lambda declaration: declaration.ref.module)
    ]
    # Two helpers have the same name only when NDL113 is ignored. The first one is kept.
    topologies = {
        helper.name: helper.topology for helper in reversed(helpers_of(ordered)) if helper.name
    }
    roles = _Roles(ordered)
    return load_template().render(
        header=HEADER,
        format=index.FORMAT,
        own_suffix=generated_name("", is_package=package.is_folder),
        exclude=tuple(sorted(set(exclude))),
        modules=modules,
        signatures=Signatures(package, types, len(modules)),
        helpers={
            name: _helper_text(topologies[name], package, roles) for name in sorted(topologies)
        },
    )


def _helper_text(topology: Topology, package: SourcePackage, roles: _Roles) -> _HelperText:
    name = topology.name
    agent_ids = [node.agent_id for node in topology.nodes if not node.is_moderator]
    team = roles.of(topology)
    turn_limit = {"max_iterations": "int = 10"}
    match topology.kind:
        case Kind.HANDOFF:
            return _HelperText(
                method="create_handoff_workflow",
                argument=str(topology.nodes[0].ref).removeprefix(package.name),
                is_relative=True,
                parameters=turn_limit,
                summary=f"Build the handoff workflow that starts at {name}.",
                details=[f"Targets: {', '.join(agent_ids[1:])}.", *team],
            )
        case Kind.DELEGATION:
            return _HelperText(
                method="create_delegation_workflow",
                argument=str(topology.nodes[0].ref).removeprefix(package.name),
                is_relative=True,
                parameters={},
                summary=f"Build the workflow in which {name} answers with its delegates.",
                details=team,
            )
        case Kind.GROUP_CHAT:
            return _HelperText(
                method="create_group_chat_workflow",
                argument=name,
                is_relative=False,
                parameters=turn_limit,
                summary=f"Build the group chat `{name}`.",
                details=[f"Speakers from this package: {', '.join(agent_ids) or 'none'}.", *team],
            )
        case Kind.SEQUENTIAL:
            return _HelperText(
                method="create_sequential_workflow",
                argument=name,
                is_relative=False,
                parameters={"previous_only": "bool = False"},
                summary=f"Build the pipeline `{name}`.",
                details=[f"Stages from this package: {', '.join(agent_ids)}.", *team],
            )
        case Kind.GRAPH:
            return _HelperText(
                method="create_graph_workflow",
                argument=name,
                is_relative=False,
                parameters={},
                summary=f"Build the graph `{name}`.",
                details=[
                    "Nodes from this package: "
                    f"{', '.join(node.agent_id for node in topology.nodes if node.ref)}.",
                    *team,
                ],
            )
        case _:
            assert_never(topology.kind)


def _indexed_module(
    package: SourcePackage, module: str, declarations: Iterable[Declaration]
) -> _IndexedModule:
    entries = {
        declaration.ref.name: index.rows_of(declaration, package.name)
        for declaration in declarations
    }
    source = source_of(package, module) if all(map(is_plain, entries)) else None
    return _IndexedModule(module.removeprefix(package.name), source, entries)


@cache
def load_template() -> jinja2.Template:
    environment = jinja2.Environment(
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters.update(literal=escaping.python_literal, text=escaping.python_docstring)
    path = Path(__file__).with_name("templates") / "module.py.jinja"
    return environment.from_string(path.read_text(encoding="utf-8"))

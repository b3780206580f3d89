"""What a helper's docstring says about moderators, delegates, people and subworkflows."""

from collections.abc import Sequence
from typing import assert_never

from needlr_core.topology.declarations import ClassRef, Declaration, Delegation, Handoff
from needlr_core.topology.kinds import Kind
from needlr_core.topology.topology import Topology


class TeamNotes:
    """It knows one package only, so that no other package can make a docstring stale."""

    def __init__(self, package: Sequence[Declaration]) -> None:
        self._by_ref = {each.ref: each for each in package}
        self._by_name = {each.ref.name: each for each in package if each.is_agent}

    def of(self, topology: Topology) -> list[str]:
        """One sentence for each of those roles that the workflow has."""
        members = [self._by_ref[node.ref] for node in topology.nodes if node.ref in self._by_ref]
        delegates = [
            self._target(each, link) for each in members for link in each.delegations.values()
        ]
        everyone = [*members, *delegates]
        if _has_handoffs(topology):
            everyone += [
                self._target(each, link) for each in members for link in each.handoffs.values()
            ]
        lists = {
            "Moderator": [node.agent_id for node in topology.nodes if node.is_moderator],
            "Delegates": [each.agent_id for each in delegates],
            "People": [each.agent_id for each in everyone if each.is_person],
            "Subworkflows": [each.agent_id for each in everyone if each.subworkflow],
        }
        return [f"{role}: {', '.join(dict.fromkeys(ids))}." for role, ids in lists.items() if ids]

    def _target(self, agent: Declaration, link: Handoff | Delegation) -> Declaration:
        """For a target in another package, an empty declaration with its class's name."""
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

"""The index in a generated module: where each class lives, and what it declared.

Format 1 is three module-level names. `NEEDLR_FORMAT` is 1, `NEEDLR_EXCLUDE` holds the exclude
patterns, and `NEEDLR_INDEX` maps each declaring module's name, less the package's, to a function
that imports its classes and to their `entry`s by class name.
"""

from collections.abc import Callable, Mapping

from ..topology.declarations import ClassRef, Declaration, Kind
from .modules import is_within

FORMAT = 1

Fact = tuple[str, str] | tuple[str, str, int]
Entry = tuple[Fact, ...]
Index = Mapping[str, tuple[Callable[[], object], Mapping[str, Entry]]]


def entry(declaration: Declaration, package: str) -> Entry:
    """What shapes the topology, in terms that both readers arrive at."""
    facts: list[Fact] = [("agent", declaration.agent_id)] if declaration.is_agent else []
    for handoff in declaration.handoffs.values():
        target = handoff.target
        if isinstance(target, ClassRef):
            # The scanner cannot know the true name of a class that it takes on trust.
            target = target.name if is_within(target.module, package) else "<elsewhere>"
        facts.append((Kind.HANDOFF.value, target))
    facts += [(kind.value, name, order) for kind, name, order in declaration.memberships.values()]
    return tuple(facts)

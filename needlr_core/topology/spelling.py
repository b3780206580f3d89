"""Finds a pipeline that exists only because one stage misspells the name of another."""

import re
from collections.abc import Iterable

from . import rules
from .assemble import Assembler
from .declarations import Declaration, Site
from .kinds import Kind

# Shorter words, as in `team-a` and `team-b`, differ on purpose.
_SHORTEST_WORD = 4


def warn_of_misspelt_pipelines(assembler: Assembler, agents: Iterable[Declaration]) -> None:
    by_kind: dict[Kind, dict[str, dict[int, Site]]] = {kind: {} for kind in Kind}
    for agent in agents:
        for site, membership in agent.memberships.items():
            by_kind[membership.kind].setdefault(membership.name, {})[membership.order] = site
    stages = by_kind[Kind.SEQUENTIAL]
    reported: set[str] = set()
    # Of two lone stages, the later one is more likely to be the mistake.
    for name in sorted(stages, key=lambda pipeline: -min(stages[pipeline])):
        if len(stages[name]) > 1:
            continue
        ((order, site),) = stages[name].items()
        for other, places in stages.items():
            # If the other pipeline already has this order, the stage was not meant for it.
            if order not in places and other not in reported and _is_misspelling(name, other):
                reported.add(name)
                related = places[min(places)]
                assembler.report(rules.MISSPELT_NAME, site, related=related, name=name, other=other)
                break


def _is_misspelling(name: str, other: str) -> bool:
    """Whether they differ only in their separators, or by one slip in one word."""
    if name.casefold() == other.casefold() or abs(len(name) - len(other)) > 1:
        return False  # A difference of case has its own rule.
    words, others = (re.findall(r"\d+|[^\W\d_]+", text.casefold()) for text in (name, other))
    if len(words) != len(others):
        return False
    match [pair for pair in zip(words, others, strict=True) if pair[0] != pair[1]]:
        case []:
            return True
        case [(one, two)] if (one + two).isalpha() and max(len(one), len(two)) >= _SHORTEST_WORD:
            return is_one_slip(one, two)
    return False


def is_one_slip(one: str, two: str) -> bool:
    """Whether one letter is added, left out or changed, or two neighbours are swapped."""
    while one and two and one[0] == two[0]:
        one, two = one[1:], two[1:]
    is_swap = one[:2] == two[:2][::-1] and one[2:] == two[2:]
    return is_swap or one[1:] in (two, two[1:]) or one == two[1:]

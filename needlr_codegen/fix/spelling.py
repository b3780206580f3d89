"""Decides whether a name is surely a misspelling of another."""

import re
from collections.abc import Iterable

from needlr_core.topology.naming import snake_case
from needlr_core.topology.spelling import is_one_slip

# In a shorter word, one letter makes another word.
_SHORTEST = 4


def clear_match(name: str, known: Iterable[str]) -> str | None:
    """The only known name that differs from this one by case and at most one typing mistake.

    A score of likeness would not do: `RefundAgent` and `ReturnAgent` are much alike.
    """
    near = [each for each in set(known) - {name} if _is_near(name, each)]
    return near[0] if len(near) == 1 else None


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

"""Decides whether a name is surely a misspelling of another."""

import re
from collections.abc import Iterable

# In a shorter name, one letter makes another word.
_SHORTEST = 4


def clear_match(name: str, known: Iterable[str]) -> str | None:
    """The only known name that differs from this one by case and at most one typing mistake.

    A score of likeness would not do: `RefundAgent` and `ReturnAgent` are much alike.
    """
    near = [each for each in set(known) - {name} if _is_near(name.casefold(), each.casefold())]
    return near[0] if len(near) == 1 else None


def _is_near(one: str, other: str) -> bool:
    if one == other:
        return True
    # `Tier2` is not a misspelling of `Tier1`.
    if min(len(one), len(other)) < _SHORTEST or re.findall(r"\d", one) != re.findall(r"\d", other):
        return False
    while one[:1] == other[:1]:
        one, other = one[1:], other[1:]
    is_swap = one[:2] == other[:2][::-1] and one[2:] == other[2:]
    return is_swap or one[1:] in (other, other[1:]) or one == other[1:]

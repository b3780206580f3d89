"""Decides whether a name is surely a misspelling of another."""

import re
from collections.abc import Iterable

from needlr_core.topology.naming import snake_case
from needlr_core.topology.spelling import is_one_slip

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

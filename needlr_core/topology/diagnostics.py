"""A broken rule, and where it was broken."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import NamedTuple, TypeVar

from .declarations import Site
from .rules import Rule

T = TypeVar("T")

_NAMES_SHOWN = 20


class Diagnostic(NamedTuple):
    """A broken rule, and the decorator that broke it."""

    code: str
    is_error: bool
    message: str
    hint: str
    # None when the mistake is in a call to the factory rather than in a declaration.
    site: Site | None
    # The other place, when two declarations conflict.
    related: Site | None
    # The parameter whose argument is wrong. See `Rule.about`.
    about: tuple[str, ...] = ()
    # The position of the wrong entry of `after`, or of the wrong parameter of a function node.
    part: int | None = None

    def __str__(self) -> str:
        place = f"{self.site.ref}: " if self.site else ""
        return f"{place}{self.code} {self.message}\n  hint: {self.hint}"


def diagnose(
    rule: Rule,
    site: Site | None,
    part: int | None = None,
    /,
    *,
    related: Site | None = None,
    hint: str | None = None,
    **details: object,
) -> Diagnostic:
    """A diagnostic for `rule`. The `details` fill the fields of the rule's message."""
    message = rule.message.format(**details)
    hint = hint or rule.hint
    return Diagnostic(rule.code, rule.is_error, message, hint, site, related, rule.about, part)


def suggest(name: str, known: Iterable[str], searched: Iterable[str]) -> str:
    """A hint for an unknown name: the closest match, the known names, the packages searched."""
    from difflib import get_close_matches  # Slow to import, and only failures need it.

    names = {candidate.casefold(): candidate for candidate in sorted(known)}
    wanted, half = name.casefold(), (len(name) - 1) // 2
    # To score every name is slow, and one typing mistake leaves the start or the end whole.
    likely = [key for key in names if key.startswith(wanted[:half]) or key.endswith(wanted[-half:])]
    closest = get_close_matches(wanted, likely, 1, 0.9) or get_close_matches(wanted, names, 1, 0.5)
    guess = f"did you mean {names[closest[0]]!r}? " if closest else ""
    listed = ", ".join(map(repr, list(names.values())[:_NAMES_SHOWN])) or "none"
    if len(names) > _NAMES_SHOWN:
        listed += f" and {len(names) - _NAMES_SHOWN} more"
    return f"{guess}Known: {listed}. Packages searched: {', '.join(searched) or 'none'}."


def repeats(items: Iterable[T], key: Callable[[T], Hashable]) -> Iterator[tuple[T, T]]:
    """A pair `(first, item)` for each item that has the same key as an earlier one."""
    firsts: dict[Hashable, T] = {}
    for item in items:
        if (found := key(item)) in firsts:
            yield firsts[found], item
        else:
            firsts[found] = item

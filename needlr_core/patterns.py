"""Searches long texts with the meaning of `re`, and the speed of the `regex` package.

`re` needs quadratic time to find that `.*APPROVED.*` does not match, and `regex` does not. But the
two disagree about `\\w`, `\\s`, case, braces and sets. So `re` still decides which characters each
atom matches. An atom is a part of a pattern that matches one character. `regex` is given only the
structure around the atoms: groups, alternatives, repeats and anchors.
"""

import re
from collections.abc import Callable, Collection, Mapping

# On a text that is shorter than this, even a quadratic search costs less than the translation.
_LONG_TEXT = 500

_LEADING_FLAGS = re.compile(r"(?:\(\?[a-zA-Z]+\))*")
# Left to `re`: backreferences, possessive repeats, and groups of other kinds.
_TOKEN = r"""
      (?P<repeat> (?: [*+?] | \{ (?: [0-9]+ | [0-9]*,[0-9]* ) \} ) [?+]? )
    | (?P<structure> \( (?: \? (?: [:=!] | <[=!] | P<\w+> ) | (?!\?) ) | [)|^$] | \\[AZ] )
    | (?P<boundary> \\[bB] )
    | (?P<atom>
          \[ \^?+ \]?+ (?: \\. | [^]\\] )* \]
        | \\ (?: x.{2} | u.{4} | U.{8} | N\{[^}]*\} | [dDsSwWafnrtv] | [^0-9a-zA-Z] )
        | [^\\(] )
    | (?P<unsupported> . )
"""
_VERBOSE_TOKEN = r"(?P<ignored> [ \t\n\r\v\f] | \# (?: \\. | [^\n\\] )* ) |" + _TOKEN

_WORD = r"\w"
_BOUNDARIES = {
    r"\b": "(?:(?<={0})(?!{0})|(?<!{0})(?={0}))",
    r"\B": "(?:(?<={0})(?={0})|(?<!{0})(?!{0}))",
}
# Symbols start above ASCII, so none needs an escape. The first one stands for no character.
_NO_CHARACTER = 0x100


def is_found(pattern: re.Pattern[str], text: str) -> bool:
    """The same as `pattern.search(text) is not None`."""
    tokens = _tokens(pattern) if len(text) >= _LONG_TEXT else None
    if tokens is None:
        return pattern.search(text) is not None

    import regex  # Slow to import, and most runs never need it.

    atoms = {_WORD, *(source for kind, source in tokens if kind == "atom")}
    matchers = {atom: re.compile(atom, pattern.flags & ~re.DEBUG).match for atom in atoms}
    symbols, sets = _alphabet(set(text), matchers)
    translated = "".join(_translate(kind, source, sets) for kind, source in tokens)
    flags = regex.V0 | (regex.MULTILINE if pattern.flags & re.MULTILINE else 0)
    compiled = regex.compile(translated, flags, cache_pattern=False)
    return compiled.search(text.translate(symbols)) is not None


def _tokens(pattern: re.Pattern[str]) -> list[tuple[str, str]] | None:
    """The kind and the source of each part of the pattern, or None if `re` should search."""
    source = _LEADING_FLAGS.sub("", pattern.pattern, count=1)
    token = _VERBOSE_TOKEN if pattern.flags & re.VERBOSE else _TOKEN
    found = re.finditer(token, source, re.VERBOSE | re.DOTALL)
    tokens = [(each.lastgroup or "", each[0]) for each in found if each.lastgroup != "ignored"]
    repeats = [source for kind, source in tokens if kind == "repeat"]
    is_possessive = any(repeat[1:].endswith("+") for repeat in repeats)
    if not repeats or is_possessive or any(kind == "unsupported" for kind, _ in tokens):
        return None
    if tokens[0][0] == "atom" and tokens[1][1] in ("+", "+?"):
        del tokens[1]  # A text has `.+X` exactly when it has `.X`, which is much faster to find.
    return tokens


def _alphabet(
    characters: Collection[str], matchers: Mapping[str, Callable[[str], object]]
) -> tuple[dict[int, str], dict[str, str]]:
    """Each character's symbol, and each atom's set of symbols.

    Characters that match the same atoms share a symbol, which keeps the sets small.
    """
    by_atoms: dict[tuple[str, ...], str] = {}
    symbols: dict[int, str] = {}
    members: dict[str, set[str]] = {atom: set() for atom in matchers}
    for character in sorted(characters):
        atoms = tuple(atom for atom, matches in matchers.items() if matches(character))
        unused = chr(_NO_CHARACTER + 1 + len(by_atoms))
        # A newline stays itself, for `^` and `$`.
        symbol = "\n" if character == "\n" else by_atoms.setdefault(atoms, unused)
        symbols[ord(character)] = symbol
        for atom in atoms:
            members[atom].add(symbol)
    everything = set(symbols.values())
    return symbols, {atom: _set_source(each, everything) for atom, each in members.items()}


def _set_source(members: set[str], everything: set[str]) -> str:
    # `regex` repeats a dot much faster than a set.
    if members == everything:
        return "(?s:.)"
    if members == everything - {"\n"}:
        return "."
    return f"[{''.join(sorted(members)) or chr(_NO_CHARACTER)}]"


def _translate(kind: str, source: str, sets: Mapping[str, str]) -> str:
    if kind == "atom":
        return sets[source]
    if kind == "boundary":
        return _BOUNDARIES[source].format(sets[_WORD])
    # Nothing reads the groups, and capturing them would make the search quadratic again.
    return "(?:" if source == "(" or source.startswith("(?P") else source

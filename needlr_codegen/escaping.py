"""Escapes a user's text, so that it cannot become code, markup or a command in our output."""

import re
import unicodedata

from needlr_core.escaping import mermaid, terminal

__all__ = [
    "github",
    "mermaid",
    "python_docstring",
    "python_literal",
    "safe_lines",
    "safe_text",
    "terminal",
]

_JOINERS = "\u200c\u200d"  # Emoji and several scripts need them.


def safe_lines(text: str) -> list[str]:
    """The lines of a text, with each control character written out as an escape."""
    return [
        line if line.isprintable() else "".join(map(_safe_character, line.expandtabs(4)))
        for line in re.split(r"\r?\n", text)
    ]


def safe_text(text: str) -> str:
    """Text for lines of its own. In a CI log, a line that starts with "::" would be a command."""
    return re.sub(r"(?m)^([^\S\n]*)(?=::)", r"\1\\", "\n".join(safe_lines(text)))


def _safe_character(char: str) -> str:
    is_harmless = char in _JOINERS or unicodedata.category(char) == "Zs"
    return char if is_harmless else terminal(char)


def python_docstring(text: str) -> str:
    """Text for a docstring. Lone surrogates are escaped, because Python 3.13 refuses them."""
    return _between_quotes(text.encode(errors="backslashreplace").decode())


def _between_quotes(text: str) -> str:
    return terminal(text.replace("\\", "\\\\").replace('"', '\\"'))


def python_literal(value: object) -> str:
    """Python source for a string, an integer, or a tuple of them."""
    if isinstance(value, tuple):
        return f"({', '.join(map(python_literal, value))}{',' if len(value) == 1 else ''})"
    return f'"{_between_quotes(value)}"' if isinstance(value, str) else repr(value)


def github(text: str, *, is_property: bool = False) -> str:
    """Text for a GitHub Actions command such as `::error`."""
    for char in "%\r\n:," if is_property else "%\r\n":
        text = text.replace(char, f"%{ord(char):02X}")
    return text

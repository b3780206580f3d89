"""Escapes a user's text, so that it cannot become code, markup or a command in our output."""

from needlr_core.escaping import mermaid, terminal

__all__ = ["github", "mermaid", "python_docstring", "python_literal", "terminal"]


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

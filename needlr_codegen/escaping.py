"""Keeps a user's text from becoming code, markup or commands, in all that the generator writes."""

from needlr_core.escaping import mermaid, terminal

__all__ = ["github", "mermaid", "python_docstring", "python_literal", "terminal"]


def python_docstring(text: str) -> str:
    """From Python 3.13, a docstring cannot hold a lone surrogate."""
    return _between_quotes(text.encode(errors="backslashreplace").decode())


def _between_quotes(text: str) -> str:
    return terminal(text.replace("\\", "\\\\").replace('"', '\\"'))


def python_literal(value: object) -> str:
    """A string, an integer, or a tuple of them."""
    if isinstance(value, tuple):
        return f"({', '.join(map(python_literal, value))}{',' if len(value) == 1 else ''})"
    return f'"{_between_quotes(value)}"' if isinstance(value, str) else repr(value)


def github(text: str, *, is_property: bool = False) -> str:
    """For a workflow command."""
    for char in "%\r\n:," if is_property else "%\r\n":
        text = text.replace(char, f"%{ord(char):02X}")
    return text

"""Keeps a user's text from becoming code, markup or commands, in all that the generator writes."""

from needlr_core.escaping import mermaid, terminal

__all__ = ["github", "mermaid", "python_literal", "python_text", "terminal"]


def python_text(text: str) -> str:
    """For between double quotes, in a string or a docstring."""
    return terminal(text.replace("\\", "\\\\").replace('"', '\\"'))


def python_literal(value: object) -> str:
    """A string, an integer, or a tuple of them."""
    if isinstance(value, tuple):
        return f"({', '.join(map(python_literal, value))}{',' if len(value) == 1 else ''})"
    return f'"{python_text(value)}"' if isinstance(value, str) else repr(value)


def github(text: str, *, is_property: bool = False) -> str:
    """For a workflow command."""
    for char in "%\r\n:," if is_property else "%\r\n":
        text = text.replace(char, f"%{ord(char):02X}")
    return text

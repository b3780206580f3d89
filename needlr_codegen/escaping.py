"""Keeps a user's text from becoming code, markup or a terminal's commands. All of it is here."""


def _escaped(char: str) -> str:
    return char if char.isprintable() else char.encode("unicode_escape").decode()


def terminal(text: str) -> str:
    """One line, with no control characters."""
    return text if text.isprintable() else "".join(map(_escaped, text))


def python_text(text: str) -> str:
    """For between double quotes, in a string or a docstring."""
    return terminal(text.replace("\\", "\\\\").replace('"', '\\"'))


def python_literal(value: object) -> str:
    """A string, an integer, or a tuple of them."""
    if isinstance(value, tuple):
        return f"({', '.join(map(python_literal, value))}{',' if len(value) == 1 else ''})"
    return f'"{python_text(value)}"' if isinstance(value, str) else repr(value)


def mermaid(text: str) -> str:
    """For between double quotes. Whatever might be syntax, HTML or Markdown becomes an entity."""
    return "".join(
        char if char.isalnum() or char in " ,.-" else f"#{ord(char)};" for char in terminal(text)
    )


def github(text: str, *, is_property: bool = False) -> str:
    """For a workflow command."""
    for char in "%\r\n:," if is_property else "%\r\n":
        text = text.replace(char, f"%{ord(char):02X}")
    return text

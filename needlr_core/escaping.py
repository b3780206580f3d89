"""Keeps a user's text from becoming a terminal's commands or a diagram's markup."""


def _escaped(char: str) -> str:
    return char if char.isprintable() else char.encode("unicode_escape").decode()


def terminal(text: str) -> str:
    """One line, with no control characters."""
    return text if text.isprintable() else "".join(map(_escaped, text))


def mermaid(text: str) -> str:
    """For between double quotes. Whatever might be syntax, HTML or Markdown becomes an entity."""
    return "".join(
        char if char.isalnum() or char in " ,.-" else f"#{ord(char)};" for char in terminal(text)
    )

"""Keeps a user's text from becoming a terminal's commands or a diagram's markup."""

import re


def _escaped(char: str) -> str:
    return char if char.isprintable() else char.encode("unicode_escape").decode()


def terminal(text: str) -> str:
    """One line, with no control characters."""
    return text if text.isprintable() else "".join(map(_escaped, text))


def mermaid(text: str) -> str:
    """For between double quotes. Whatever might be syntax, HTML or Markdown becomes an entity."""
    escaped = "".join(
        char if char.isalnum() or char in " ,.-" else f"#{ord(char)};" for char in terminal(text)
    )
    # Mermaid takes any line with "direction TB" for a command, even between quotes.
    return re.sub(r"(?<=direction) (?= *(?:TB|TD|BT|RL|LR))", "#32;", escaped, flags=re.IGNORECASE)

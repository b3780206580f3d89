"""How a declared name becomes part of an identifier."""

import unicodedata
from functools import lru_cache
from typing import assert_never

from .kinds import Kind


@lru_cache(maxsize=4096)  # The rules and the template both ask for each name.
def snake_case(name: str) -> str:
    """The words of `name`, joined by underscores; empty when it has no letter or digit."""
    name = unicodedata.normalize("NFKC", name)  # Python does the same to identifiers.
    words = [""]
    for before, char, after in zip(f" {name}", name, f"{name[1:]} ", strict=False):
        # A combining mark belongs to a word, but cannot start one.
        in_word = char != "_" and f"a{char}".isidentifier() and (char.isalnum() or words[-1])
        starts_word = char.isupper() and (not before.isupper() or after.islower())
        if not in_word or starts_word:
            words.append("")
        if in_word:
            words[-1] += char
    return unicodedata.normalize("NFKC", "_".join(filter(None, words)).lower())


def agent_stem(agent_id: str) -> str:
    """The id in snake case, without a final "Agent": `TriageAgent` gives `triage`."""
    return snake_case(agent_id.removesuffix("Agent")) or snake_case(agent_id)


def helper_name(kind: Kind, name: str) -> str | None:
    """The generated helper for a workflow, or None when its name gives no identifier."""
    match kind:
        case Kind.HANDOFF | Kind.DELEGATION:
            stem = agent_stem(name)
        case Kind.GROUP_CHAT | Kind.SEQUENTIAL | Kind.GRAPH:
            stem = snake_case(name)
        case _:
            assert_never(kind)
    return f"create_{stem}_{kind}_workflow" if stem else None

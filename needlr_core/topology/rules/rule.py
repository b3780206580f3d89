"""What one rule holds."""

from typing import NamedTuple

# What the decorators call the parameter that takes a target, and the one that takes a name.
TARGET = ("target", "handoff")
NAME = ("name", "group_name", "pipeline_name", "graph_name")


class Rule(NamedTuple):
    """Something that a project must get right, with the text that tells the user so.

    Its two examples run as tests, and `explain` and the docs show them. An example is the body
    of `shop/agents.py`, with `needlr_core`'s names imported. A comment line that holds only a path
    starts another file. Codes are stable: never renumber or reuse one.
    """

    code: str
    title: str
    # A `str.format` template, which the code that reports the rule fills in.
    message: str
    hint: str
    # Source that breaks the rule, and the same source once it is fixed.
    wrong: str
    right: str
    is_error: bool = True
    # The parameter whose argument breaks it, under each name that a decorator has for it.
    # Empty if the whole decorator does.
    about: tuple[str, ...] = ()

    @property
    def can_be_ignored(self) -> bool:
        """Whether `ignore` can turn it off. The NDL0xx rules guard files that are needed."""
        return not self.code.startswith("NDL0")

"""What one rule holds."""

from typing import NamedTuple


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

    @property
    def can_be_ignored(self) -> bool:
        """Whether `ignore` can turn it off. The NDL0xx rules guard files that are needed."""
        return not self.code.startswith("NDL0")

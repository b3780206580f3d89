"""What one rule holds."""

from typing import NamedTuple


class Rule(NamedTuple):
    """Something that a project must get right, with the text that tells the user so."""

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
        """The NDL0xx rules cannot: they are about files that the generator needs."""
        return not self.code.startswith("NDL0")

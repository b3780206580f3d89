"""Stop conditions on a long reply that does not match."""

import re
from timeit import timeit

from needlr_core import RegexTerminationCondition, TerminationContext

from .measure import medians, report

PATTERN = ".*APPROVED.*"
TEXT = "The draft needs more work. " * 1500


def main():
    condition = RegexTerminationCondition(PATTERN)
    context = TerminationContext(agent_id="Reviewer", text=TEXT)
    assert not condition.should_terminate(context)
    sides = {
        "ours": lambda: timeit(lambda: condition.should_terminate(context), number=1),
        "re": lambda: timeit(lambda: re.search(PATTERN, TEXT, re.I | re.S), number=1),
    }
    taken = medians(sides, rounds=1)
    report(f"`{PATTERN}` on 40 kB that does not match", taken["ours"], "`re`", taken["re"])

"""Finds the fix of each diagnostic that has a certain one."""

from ..project.sources import Sources
from ..scan.analysis import Analysis
from .edits import Fix


def fixes_of(analysis: Analysis, sources: Sources) -> list[Fix]:
    """The fixes that are certain. Each can be applied alone."""
    return []

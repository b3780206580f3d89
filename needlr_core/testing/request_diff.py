"""Shows how a request differs from the nearest one of a recording."""

import json
import re
from collections.abc import Iterable
from dataclasses import asdict
from difflib import SequenceMatcher, unified_diff
from itertools import islice

from .recorded_forms import RecordedRequest

_MOST_LINES = 60
# An error's text has a limit. So a long text is shown in pieces, and only those near a change.
_PIECE = re.compile(r".{1,100}?(?:\\n|\. |$)|.{1,100}", re.MULTILINE)


def difference(request: RecordedRequest, recorded: Iterable[RecordedRequest]) -> str:
    """A unified diff. The agent's own requests are preferred."""
    recorded, lines = list(recorded), _lines_of(request)
    candidates = [other for other in recorded if other.agent == request.agent] or recorded
    nearest = max(
        map(_lines_of, candidates),
        key=lambda other: SequenceMatcher(None, other, lines).quick_ratio(),
    )
    diff = unified_diff(nearest, lines, "the nearest recorded request", "this request", lineterm="")
    return "\n".join(islice(diff, _MOST_LINES))


def _lines_of(request: RecordedRequest) -> list[str]:
    return _PIECE.findall(json.dumps(asdict(request), indent=2, ensure_ascii=False, default=str))

"""Lines of text, as Python and editors count them."""

import re
from difflib import SequenceMatcher

from ..diagnostics import Place


def split_lines(text: str) -> list[str]:
    """Unlike `str.splitlines`, it does not split at a form feed or a Unicode separator."""
    return re.split(r"\r\n|\r|\n", text)


class LineMap:
    """Where the unchanged lines of an older text are in a newer one."""

    def __init__(self, old: str, new: str) -> None:
        blocks = SequenceMatcher(None, split_lines(old), split_lines(new)).get_matching_blocks()
        self._lines = {
            block.a + offset: block.b + offset
            for block in blocks
            for offset in range(1, block.size + 1)
        }

    def move(self, place: Place) -> Place | None:
        """The place in the newer text. None if one of its lines has changed."""
        if place.line not in self._lines:
            return None
        shift = self._lines[place.line] - place.line
        for line in range(place.line, place.end_line + 1):
            if self._lines.get(line) != line + shift:
                return None
        end_line = place.end_line and place.end_line + shift
        return place._replace(line=place.line + shift, end_line=end_line)

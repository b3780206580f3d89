"""Changes to source files."""

from typing import NamedTuple

from ..diagnostics import FileDiagnostic, Place


class Edit(NamedTuple):
    """Text that replaces a place, from its start to its end. If they are equal, it is inserted."""

    place: Place
    # Its line ends are those of the file.
    text: str


class Fix(NamedTuple):
    """The edits that mend one diagnostic. They may be in another file than the diagnostic."""

    diagnostic: FileDiagnostic
    title: str
    edits: tuple[Edit, ...]

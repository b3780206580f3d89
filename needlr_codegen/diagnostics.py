"""Broken rules as `needlr-gen` reports them: with a file, a line and a column."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from needlr_core.topology import rules


class Place(NamedTuple):
    """A position in a file, counted from 1, with the text of its line."""

    path: str
    line: int = 1
    column: int = 1
    excerpt: str = ""
    # Just after its last character, or 0 if only the start is known. Columns count characters.
    end_line: int = 0
    end_column: int = 0


class FileDiagnostic(NamedTuple):
    """A broken rule, and its place in a file."""

    place: Place
    code: str
    message: str
    hint: str
    related: Place | None = None
    # The names of the source packages that it affects. Empty means all of them.
    concerns: Sequence[str] = ()

    @property
    def is_error(self) -> bool:
        return rules.RULES[self.code].is_error

    @classmethod
    def of(cls, rule: rules.Rule, place: Place, **details: object) -> "FileDiagnostic":
        return cls(place, rule.code, rule.message.format(**details), rule.hint)

    @classmethod
    def of_access(cls, action: str, path: str, error: OSError) -> "FileDiagnostic":
        return cls.of(
            rules.FILE_ACCESS, Place(path), action=action, problem=error.strerror or error
        )

    @classmethod
    def from_json(cls, data: Any) -> "FileDiagnostic":
        place, code, message, hint, related, concerns = data
        return cls(Place(*place), code, message, hint, related and Place(*related), concerns)


class ConfigError(Exception):
    """The project cannot be scanned, because its configuration is wrong or unreadable."""

    def __init__(self, diagnostics: Sequence[FileDiagnostic]) -> None:
        super().__init__(diagnostics)
        self.diagnostics = diagnostics

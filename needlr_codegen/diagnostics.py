"""A diagnostic with its place in a file."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from needlr_core.topology import rules


class Place(NamedTuple):
    path: str
    line: int = 1
    column: int = 1
    excerpt: str = ""


class FileDiagnostic(NamedTuple):
    place: Place
    code: str
    message: str
    hint: str
    related: Place | None = None
    # The packages and single modules that it keeps from being generated; none means all.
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
    def __init__(self, problems: Sequence[FileDiagnostic]) -> None:
        super().__init__(problems)
        self.problems = problems

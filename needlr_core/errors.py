"""The errors and warnings that every layer shares."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .topology.diagnostics import Diagnostic


class NeedlrError(Exception):
    """The base of every error that this library defines."""


class TopologyError(NeedlrError):
    """The declarations do not make a workflow. `needlr-gen explain` describes each of `codes`."""

    def __init__(self, diagnostics: Iterable["Diagnostic"]) -> None:
        self._diagnostics = tuple(diagnostics)
        super().__init__(self._diagnostics)

    @property
    def codes(self) -> tuple[str, ...]:
        return tuple(diagnostic.code for diagnostic in self._diagnostics)

    def __str__(self) -> str:
        return "\n".join(map(str, self._diagnostics))


class FormatError(NeedlrError, ValueError):
    """Stored data is damaged, or was written by a newer release."""


class StaleGeneratedCodeWarning(UserWarning):
    """A generated module disagrees with the decorators, so the factory reflects instead."""


def check_format(data: object, what: str, newest: int) -> Mapping[str, Any]:
    """Refuse stored data that has no format number, or one that this release cannot read."""
    if not isinstance(data, Mapping) or type(data.get("format")) is not int or data["format"] < 1:
        raise FormatError(f"This is not a stored {what}: it has no format number.")
    if data["format"] > newest:
        raise FormatError(
            f"This {what} has format {data['format']}, and this release reads up to {newest}. "
            "Upgrade needlr-agents."
        )
    return data

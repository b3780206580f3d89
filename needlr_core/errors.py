"""The errors and warnings that every layer shares."""

from collections.abc import Iterable, Mapping
from typing import Any, Protocol


class _Problem(Protocol):
    """A broken rule. `str` gives its message."""

    @property
    def code(self) -> str: ...


class NeedlrError(Exception):
    """The base of every error that this library defines."""


class TopologyError(NeedlrError):
    """The declarations do not make a valid workflow.

    The message lists every problem. `needlr-gen explain CODE` describes the rule behind each.

    Args:
        diagnostics: The problems that were found.
    """

    def __init__(self, diagnostics: Iterable[_Problem]) -> None:
        self._diagnostics: tuple[Any, ...] = tuple(diagnostics)
        super().__init__(self._diagnostics)

    @property
    def codes(self) -> tuple[str, ...]:
        """The rule code of each problem, such as `NDL101`, in the order of the message."""
        return tuple(diagnostic.code for diagnostic in self._diagnostics)

    def __str__(self) -> str:
        return "\n".join(map(str, self._diagnostics))


class FormatError(NeedlrError, ValueError):
    """Stored data is damaged, or was written by a newer release."""


class ConflictError(NeedlrError, ValueError):
    """The call does not fit where the conversation stands. Nothing has run."""


class WorkflowChangedError(NeedlrError, ValueError):
    """A stored run no longer fits the workflow. The message names what changed."""


class RefusedError(NeedlrError, ValueError):
    """A guard raises this to refuse a text. Its message is the reason."""


class IncompleteReplyError(NeedlrError):
    """A model's reply was filtered, cut short or missing. The message says which.

    It is the `__cause__` of a `WorkflowRunError`. The reply stays out of the history, and
    `previous=error.result` asks the model again.
    """


class StaleGeneratedCodeWarning(UserWarning):
    """A generated module does not match the decorators. Run `needlr-gen` to update it.

    The workflow is still correct: the factory imports the whole package and reads the decorators.
    """


def check_format(data: object, what: str, newest: int) -> Mapping[str, Any]:
    """Return `data` if this release can read its format.

    Args:
        data: The stored data, already parsed.
        what: The name of this kind of data, for error messages.
        newest: The highest format number that this release reads.

    Raises:
        FormatError: The data has no format number, or the number is higher than `newest`.
    """
    if not isinstance(data, Mapping) or type(data.get("format")) is not int or data["format"] < 1:
        raise FormatError(f"This is not a stored {what}: it has no format number.")
    if data["format"] > newest:
        raise FormatError(
            f"This {what} has format {data['format']}, and this release reads up to {newest}. "
            "Upgrade needlr-agents."
        )
    return data

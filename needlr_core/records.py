"""The frozen records that describe a run: turns, tool calls, token counts and why it stopped."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, fields, replace
from datetime import datetime
from decimal import MAX_PREC, Context, Decimal
from enum import StrEnum
from functools import reduce
from operator import add, attrgetter, sub
from typing import Any

OMIT_DEFAULT = {"is_optional": True}
"""Field metadata: stored data leaves the field out while it has its default."""


class StopReason(StrEnum):
    """Why a run stopped."""

    COMPLETED = "completed"
    """The last stage of a pipeline finished, or an agent answered without a handoff."""
    CONDITION = "condition"
    """A stop condition matched. The result's `stopped_by` says which one."""
    MAX_ITERATIONS = "max_iterations"
    """The run reached its limit of turns, or a loop ran out of rounds and took no edge."""
    AWAITING_APPROVAL = "awaiting_approval"
    """A tool call needs a person's decision. The result's `pending` lists the requests."""
    FAILED = "failed"
    """A model, middleware or a condition failed. `WorkflowRunError.result` has this reason."""
    INCOMPLETE = "incomplete"
    """A reply, a turn, a subworkflow or a graph's answer fell short. `stopped_by` says which."""
    AWAITING_INPUT = "awaiting_input"
    """It is a person's turn. The result's `questions` lists what they were asked."""
    LIMIT = "limit"
    """The run reached one of its `Limits`. `stopped_by` says which."""
    REFUSED = "refused"
    """A guard or middleware refused the work. `stopped_by` has its reason, and `text` is empty."""


@dataclass(frozen=True, kw_only=True)
class Usage:
    """Token counts, and what they cost. A count that the provider did not report is zero."""

    input_tokens: int = 0
    """The tokens that were sent to the model."""
    output_tokens: int = 0
    """The tokens that the model wrote."""
    total_tokens: int = 0
    """The input and output tokens together."""
    cached_input_tokens: int = field(default=0, metadata=OMIT_DEFAULT)
    """The part of the input that was read from the provider's cache."""
    cache_write_tokens: int = field(default=0, metadata=OMIT_DEFAULT)
    """The part of the input that was written to that cache."""
    reasoning_tokens: int = field(default=0, metadata=OMIT_DEFAULT)
    """The part of the output that was reasoning."""
    cost: Decimal | None = field(default=None, metadata=OMIT_DEFAULT)
    """What the calls cost. None with no `prices`, or if any had no price or no token counts."""
    # A guess for the calls with no reported counts. Only budgets read it.
    _estimated_tokens: int = field(default=0, repr=False, compare=False, metadata=OMIT_DEFAULT)
    # If only some calls have a price: their cost, and `_unpriced`. Subtraction needs both.
    _partly_priced: tuple[Decimal, int] | None = field(
        default=None, repr=False, compare=False, metadata=OMIT_DEFAULT
    )

    @property
    def _spent(self) -> int:
        return self.total_tokens + self._estimated_tokens

    @property
    def _unpriced(self) -> int:
        """A measure of the work that has no price. It is zero only if there is no such work."""
        if self._partly_priced:
            return self._partly_priced[1]
        return self._spent if self.cost is None else 0

    @property
    def _known_cost(self) -> Decimal:
        return self._partly_priced[0] if self._partly_priced else self.cost or Decimal(0)

    @property
    def _tokens(self) -> "Usage":
        """The reported counts alone."""
        if self is NO_USAGE:
            return self
        return replace(self, cost=None, _partly_priced=None, _estimated_tokens=0)

    def __add__(self, other: "Usage") -> "Usage":
        """Add two usages, count by count."""
        if other is NO_USAGE:
            return self
        if self is NO_USAGE:
            return other
        return self._combined(other, add, _EXACT.add)

    def __sub__(self, other: "Usage") -> "Usage":
        """Subtract a usage, count by count."""
        if other is NO_USAGE:
            return self
        if other is self:
            return NO_USAGE
        return self._combined(other, sub, _EXACT.subtract)

    def _combined(
        self,
        other: "Usage",
        counts: Callable[[int, int], int],
        costs: Callable[[Decimal, Decimal], Decimal],
    ) -> "Usage":
        usage = _usage_with(map(counts, _counts_of(self), _counts_of(other)))
        if _prices_of(self) == _prices_of(other) == (None, None):
            return usage
        known = costs(self._known_cost, other._known_cost)
        return _with_cost(usage, known, counts(self._unpriced, other._unpriced))


NO_USAGE = Usage()
UNKNOWN_COST = Usage(_partly_priced=(Decimal(0), 1))
"""Added for a call whose cost is not known."""

_COUNTS = [count.name for count in fields(Usage) if count.type is int]
_counts_of = attrgetter(*_COUNTS)
_prices_of = attrgetter("cost", "_partly_priced")
_EXACT = Context(prec=MAX_PREC)  # The program's own context may round.


def total_of(usages: Sequence[Usage]) -> Usage:
    """Their sum. Adding them one by one is several times slower, and each save needs it."""
    if len(usages) < 2:
        return usages[0] if usages else NO_USAGE
    total = _usage_with(map(sum, zip(*map(_counts_of, usages), strict=True)))
    if set(map(_prices_of, usages)) == {(None, None)}:
        return total
    known = reduce(_EXACT.add, [usage._known_cost for usage in usages])
    return _with_cost(total, known, sum(usage._unpriced for usage in usages))


def _usage_with(counts: Iterable[int]) -> Usage:
    usage = object.__new__(Usage)  # Several times faster than a frozen class's `__init__`.
    vars(usage).update(zip(_COUNTS, counts, strict=True))
    return usage


def _with_cost(usage: Usage, known: Decimal, unpriced: int) -> Usage:
    if unpriced:
        return replace(usage, _partly_priced=(known, unpriced))
    return replace(usage, cost=known)


@dataclass(frozen=True, kw_only=True)
class ToolCall:
    """A tool call that was made. Handoffs and denied calls are not recorded as tool calls."""

    name: str
    """The name of the tool."""
    arguments: dict[str, Any] = field(default_factory=dict)
    """The arguments that the tool got, by name."""
    result: str = ""
    """The tool's result or error, as the text that the model saw."""
    id: str = field(default="", compare=False, metadata=OMIT_DEFAULT)
    """Tells this call from all others, even if the provider repeats its own ids.

    It is empty in a result of format 1 or 2.
    """
    failed: bool = field(default=False, compare=False, metadata=OMIT_DEFAULT)
    """Whether the tool raised, was interrupted, did not exist or refused its arguments."""
    started_at: datetime | None = field(default=None, compare=False, metadata=OMIT_DEFAULT)
    """When the call began, with a time zone. None if it never did, and in format 1 or 2."""
    duration: float | None = field(default=None, compare=False, metadata=OMIT_DEFAULT)
    """The seconds that it took, without the wait for a person. None if its end is not known."""


@dataclass(frozen=True, kw_only=True)
class Turn:
    """Everything that one agent said and did in one turn. A turn can have many model calls."""

    agent_id: str
    """The id of the agent: its `name`, or else the name of its class or function."""
    text: str
    """What the agent said. It is empty if the agent only called tools or handed off."""
    tool_calls: tuple[ToolCall, ...] = ()
    """The tool calls of this turn, in order."""
    handoff_to: str | None = None
    """The id of the agent that this turn handed off to, or None."""
    usage: Usage = NO_USAGE
    """The tokens of its own model calls. Those of nested turns are in those turns."""
    finish_reason: str | None = field(default=None, compare=False, metadata=OMIT_DEFAULT)
    """Why the last reply ended, such as "stop" or "length". None if the provider did not say."""
    model: str | None = field(default=None, compare=False, metadata=OMIT_DEFAULT)
    """The name of the model, if it is known."""
    started_at: datetime | None = field(default=None, compare=False, metadata=OMIT_DEFAULT)
    """When the turn began, with a time zone. None in a result of format 1."""
    duration: float | None = field(default=None, compare=False, metadata=OMIT_DEFAULT)
    """The seconds that the turn took, without the time that it waited for a person."""
    round: int = field(default=1, metadata=OMIT_DEFAULT)
    """In a graph, the round of the innermost loop around the node, from 1. Otherwise 1."""
    item: int | None = field(default=None, metadata=OMIT_DEFAULT)
    """In a map, the position of the item, from 0. Otherwise None."""
    error: str | None = field(default=None, metadata=OMIT_DEFAULT)
    """Why the turn has no output.

    An optional node failed, a subworkflow did not finish, or it called a tool and was cancelled.
    """
    parent: str | None = field(default=None, metadata=OMIT_DEFAULT)
    """For a nested turn, the id of the agent that delegated it, or of its subworkflow."""
    handoff_note: str | None = field(default=None, metadata=OMIT_DEFAULT)
    """The note for the target, if the handoff has `with_note=True`."""
    is_public: bool = field(default=False, compare=False, metadata=OMIT_DEFAULT)
    """Whether the text is meant for the user. False in a result of format 1 or 2.

    A turn is public if it is neither nested nor the user's own, and is in a handoff, a delegation
    or a chat, or is a pipeline's last stage or a graph's answer node.
    """
    # A typed output, as JSON. `text` cannot tell the string "7" from the number 7.
    _output: str | None = field(default=None, compare=False, repr=False, metadata=OMIT_DEFAULT)
    # In a map, which item the turn worked on. Unlike `item`, it means the same in a later run.
    _item_digest: str = field(default="", compare=False, repr=False, metadata=OMIT_DEFAULT)
    # Why a run with this turn is not complete.
    _incomplete: str | None = field(default=None, compare=False, repr=False, metadata=OMIT_DEFAULT)


@dataclass(frozen=True, kw_only=True)
class StoppedBy:
    """What stopped a run or made it incomplete, and in whose turn."""

    agent_id: str
    """The id of the agent whose turn it was."""
    condition: str
    """The cause as text, such as `KeywordTerminationCondition('APPROVED')` or a guard's message."""


@dataclass(frozen=True, kw_only=True)
class ApprovalRequest:
    """A tool call that waits for a person's decision."""

    id: str
    """The key for this request in `decisions`."""
    agent_id: str
    """The id of the agent that wants to call the tool."""
    tool_name: str
    """The name of the tool."""
    arguments: dict[str, Any]
    """The arguments that the tool gets if the call is approved."""
    schema: dict[str, Any] | None = field(
        default=None, repr=False, compare=False, metadata=OMIT_DEFAULT
    )
    """The JSON Schema of the arguments. None for a provider's own tool, or in an older pause."""


@dataclass(frozen=True, kw_only=True)
class Question:
    """A person's turn, which waits for their answer."""

    id: str
    """The key for this question in `answers`."""
    agent_id: str
    """The id of the class with `@human`."""
    text: str
    """Their task, or else the last thing that was said to them."""
    is_for_user: bool = field(default=False, metadata=OMIT_DEFAULT)
    """Whether the person is declared with `is_user=True`, so that a plain message answers."""
    schema: dict[str, Any] | None = field(
        default=None, repr=False, compare=False, metadata=OMIT_DEFAULT
    )
    """The JSON Schema of the answer. None in a pause that an older release stored."""

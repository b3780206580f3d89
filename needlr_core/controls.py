"""How a caller steers a run: decisions about tool calls, and limits."""

from collections.abc import Mapping
from dataclasses import dataclass
from decimal import Decimal
from typing import Any


@dataclass(frozen=True, kw_only=True)
class Approve:
    """A decision that approves a tool call, with some of its arguments changed.

    Example:
        ```python
        decisions = {result.pending[0].id: Approve(arguments={"amount": 80})}
        ```
    """

    arguments: Mapping[str, Any]
    """The new values, by name. The other arguments stay as the model gave them."""

    def __post_init__(self) -> None:
        if not isinstance(self.arguments, Mapping):
            raise TypeError(f"Approve takes a dict of arguments, not {self.arguments!r}")


@dataclass(frozen=True)
class Deny:
    """A decision that refuses a tool call, and tells the model why.

    Example:
        ```python
        decisions = {result.pending[0].id: Deny("The policy ended in March.")}
        ```
    """

    reason: str
    """What the model is told."""

    def __post_init__(self) -> None:
        if not isinstance(self.reason, str):
            raise TypeError(f"Deny takes its reason as a string, not {self.reason!r}")


Decision = bool | Approve | Deny


@dataclass(frozen=True, kw_only=True)
class Limits:
    """Hard limits of a run, checked before every model call and tool call. None means no limit.

    The run stops as `LIMIT`. With larger limits, `previous=result` goes on and repeats nothing.

    Example:
        ```python
        workflow = create_triage_handoff_workflow(factory, limits=Limits(seconds=60, tokens=50_000))
        ```
    """

    seconds: float | None = None
    """The time for each call of a run function. What is under way then is cancelled."""
    model_calls: int | None = None
    """The model calls of the whole run."""
    tool_calls: int | None = None
    """The tool calls of the whole run. Delegations count, and handoffs do not."""
    tokens: int | None = None
    """Once the run has used this many tokens, no model call or tool call starts."""
    cost: Decimal | float | None = None
    """The same for money, in the unit of the factory's `prices`. It is kept as a `Decimal`.

    After a call whose cost is not known, no other call starts.
    """

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if value is None or name == "cost":
                continue
            kinds, noun = ((int, float), "a number") if name == "seconds" else (int, "an integer")
            if not isinstance(value, kinds) or isinstance(value, bool):
                raise TypeError(f"Limits: {name} must be {noun} or None, not {value!r}")
            if not (0 < value < float("inf") if name == "seconds" else value >= 0):
                rule = "above zero, and finite" if name == "seconds" else "zero or more"
                raise ValueError(f"Limits: {name} must be {rule}, not {value!r}")
        if self.cost is not None:
            object.__setattr__(self, "cost", _amount(self.cost))


def _amount(cost: object) -> Decimal:
    if not isinstance(cost, Decimal | int | float) or isinstance(cost, bool):
        raise TypeError(f"Limits: cost must be a number or None, not {cost!r}")
    amount = Decimal(str(cost))  # So 0.1 is one tenth, and not the float that is nearest to it.
    if not amount.is_finite() or amount < 0:
        raise ValueError(f"Limits: cost must be zero or more, and finite, not {cost}")
    return amount


NO_LIMITS = Limits()

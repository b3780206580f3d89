"""Adds up the tokens of model calls, and prices each request on its own, as rates have tiers."""

import re
from collections.abc import Callable
from dataclasses import replace
from decimal import Decimal

from ...errors import NeedlrError
from ...records import NO_USAGE, UNKNOWN_COST, Usage

Prices = Callable[[str | None, Usage], Decimal | None]

_NOTHING_YET = Decimal(0)
# The errors, in any client's library, after which a provider may have done the work.
_LOST_REPLY = re.compile(
    "Timeout|Cancelled|ReadError|RemoteProtocol|ConnectionClosed|IncompleteReply|FinishReason"
)
_MAY_BE_BILLED = "needlr_may_be_billed"


class Meter:
    """Follows one request at a time: it is opened, its tokens are counted, and it is closed."""

    def __init__(self, prices: Prices | None) -> None:
        self._prices = prices
        self._counted = NO_USAGE
        self._open: Usage | None = None
        """The tokens of the request under way."""
        self._has_output = False

    @property
    def usage(self) -> Usage:
        """All that was counted. While a request is open, the cost is not known."""
        return self._counted + UNKNOWN_COST if self.awaits_price else self._counted

    @property
    def awaits_price(self) -> bool:
        return self._open is not None and self._prices is not None

    def add_usage(self, usage: Usage) -> None:
        self._counted += usage

    def add_price_error(self, error: NeedlrError) -> None:
        """Called if `prices` fails. It is not raised, because that would lose the reply."""

    def open_request(self) -> None:
        if self._has_output:  # Middleware has dropped a stream before its end.
            self.close_request(None)
        self._open, self._has_output = NO_USAGE, False

    async def before_sending(self) -> None:
        """Called when a request is open, and is about to be sent."""

    def count(self, usage: Usage) -> None:
        """Add tokens of the open request. Their cost follows when it is closed."""
        if self._prices and self._open is not None and usage is not NO_USAGE:
            self._open += usage
            usage = replace(usage, cost=_NOTHING_YET)
        self.add_usage(usage)

    def close_request(self, cost: Decimal | None) -> None:
        awaited_price, self._open = self.awaits_price, None
        if awaited_price:
            self.add_usage(UNKNOWN_COST if cost is None else Usage(cost=cost))

    def price_request(self, model: str | None) -> None:
        """Close the request at its price. With no token counts, that is not known."""
        if (usage := self._open) is not None:
            has_counts = usage.input_tokens or usage.output_tokens
            self.close_request(self._price(model, usage) if has_counts else None)

    def fail_request(self, error: BaseException) -> None:
        """Close a request that has no reply. It is free only if it was turned away."""
        if self._open is None:
            return
        if not self._has_output and is_rejection(error):
            self.close_request(_NOTHING_YET)
        else:  # With no prices too, because the run may be resumed with them.
            self._open = None
            self.add_usage(UNKNOWN_COST)

    def count_unseen(self, reported: Usage, model: str | None) -> None:
        """Add what was reported beyond the counted tokens, such as a reply from middleware."""
        if reported.total_tokens > self._counted._spent:
            self.open_request()
            self.count(reported - self._counted._tokens)
            self.price_request(model)

    def _price(self, model: str | None, usage: Usage) -> Decimal | None:
        assert self._prices is not None
        try:
            cost = self._prices(model, usage)
        except Exception as cause:
            error = NeedlrError(f"for the model {model!r}, it raised {cause!r}")
            error.__cause__ = cause
        else:
            if cost is None or (isinstance(cost, Decimal) and cost.is_finite() and cost >= 0):
                return cost
            error = NeedlrError(
                f"for the model {model!r}, it returned {cost!r}. "
                "It must return None, or a Decimal that is zero or more."
            )
        self.add_price_error(error)
        return None


def mark_as_maybe_billed(error: BaseException) -> None:
    """Note that the provider may have done some work, although the error does not show it."""
    vars(error)[_MAY_BE_BILLED] = True


def is_rejection(error: BaseException) -> bool:
    """Whether the call failed before the provider did any work, as with an HTTP error."""
    causes: list[BaseException] = []
    cause: BaseException | None = error
    while cause is not None and cause not in causes:
        causes.append(cause)
        cause = cause.__cause__
    return isinstance(error, Exception) and not any(
        _MAY_BE_BILLED in vars(cause) or _LOST_REPLY.search(type(cause).__name__)
        for cause in causes
    )

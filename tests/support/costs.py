"""A price list that is easy to work out by hand."""

from decimal import Decimal

from needlr_core import Usage
from needlr_core.testing import with_usage

# 30 new, 60 cached and 10 written tokens, then 10 of answer and 20 of reasoning.
TOKENS = Usage(
    input_tokens=100,
    cached_input_tokens=60,
    cache_write_tokens=10,
    output_tokens=30,
    reasoning_tokens=20,
)
ONE_CALL = Decimal("0.000706")  # 30 * 2 + 60 * 0.1 + 10 * 4 + 10 * 10 + 20 * 25, in millionths.


def prices(model, usage):
    if model != "m":
        return None
    new = usage.input_tokens - usage.cached_input_tokens - usage.cache_write_tokens
    millionths = (
        new * 2
        + usage.cached_input_tokens * Decimal("0.1")
        + usage.cache_write_tokens * 4
        + (usage.output_tokens - usage.reasoning_tokens) * 10
        + usage.reasoning_tokens * 25
    )
    return millionths.scaleb(-6)


def paid(reply, model="m"):
    """A scripted reply that costs `ONE_CALL`."""
    return with_usage(reply, TOKENS, model=model)

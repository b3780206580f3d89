"""The public prices of well-known models. Needs the `prices` extra."""

import re
from decimal import Decimal

import genai_prices

from .records import Usage

__all__ = ["public_prices"]

# Such as "amazon.nova-pro-v1:0" and "us.anthropic.claude-sonnet-4-5-20250929-v1:0".
_BEDROCK_NAME = re.compile(r"arn:aws|[a-z-]+\.[a-z]")
# Such as "deepseek-r1:8b" in Ollama. The price of the maker's own service does not hold for it.
_LOCAL_NAME = re.compile(r"(?!ft:).*:")


def public_prices(model: str | None, usage: Usage) -> Decimal | None:
    """Return the list price of one model call in US dollars, or None if it is not known.

    The prices are those in the installed release of genai-prices. It uses no network.

    Args:
        model: The name of the model.
        usage: The tokens of that one call.

    Example:
        ```python
        factory = WorkflowFactory(client, packages=["shop"], prices=public_prices)
        ```
    """
    if not model:
        return None
    provider = "aws" if _BEDROCK_NAME.match(model) else None
    if provider is None and _LOCAL_NAME.match(model):
        return None
    tokens = genai_prices.Usage(
        input_tokens=usage.input_tokens,
        cache_read_tokens=usage.cached_input_tokens,
        cache_write_tokens=usage.cache_write_tokens,
        output_tokens=usage.output_tokens,
        output_reasoning_tokens=usage.reasoning_tokens,
    )
    try:
        price = genai_prices.calc_price(tokens, model, provider_id=provider).total_price
    except (LookupError, ValueError):  # An unknown model, or counts that contradict each other.
        return None
    return price or None  # A model that is listed with no rate for tokens comes out as zero.

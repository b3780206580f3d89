"""The public prices."""

from decimal import Decimal

import pytest

from needlr_core import Usage
from needlr_core.prices import public_prices

CALL = Usage(input_tokens=1000, cached_input_tokens=600, cache_write_tokens=100, output_tokens=30)


def test_the_cache_has_its_own_rates():
    # For a million tokens: 3 for new input, 0.30 for cached, 3.75 for written, and 15 for output.
    assert public_prices("claude-sonnet-4-5-20250929", CALL) == Decimal("0.001905")


@pytest.mark.parametrize(
    "model",
    ["gpt-4.1", "gemini-2.5-pro", "mistral-large-latest", "us.amazon.nova-pro-v1:0"],
)
def test_each_provider_has_prices(model):
    assert public_prices(model, CALL) > 0


@pytest.mark.parametrize("model", [None, "", "our-own", "llama3.2", "deepseek-r1:8b"])
def test_an_unknown_or_local_model_has_no_price(model):
    assert public_prices(model, CALL) is None

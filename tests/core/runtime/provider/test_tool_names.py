"""A tool's name that the provider would refuse is refused when the workflow is built."""

import pytest
from agent_framework import tool

from needlr_core import run_workflow
from tests.core.runtime.provider.support import Billing, all_but, only
from tests.support.providers import Ollama, call, say


def größe() -> str:
    """The size."""
    return "L"


@all_but(Ollama)
@pytest.mark.parametrize(
    "declared", [größe, tool(größe, name="a size"), tool(größe, name="a" * 129)]
)
def test_a_name_that_the_provider_does_not_take_is_refused(service, declared):
    with pytest.raises(ValueError, match=r"provider of Billing.*@tool\(name="):
        service.alone(Billing, tools=[declared])


@only(Ollama)
async def test_a_provider_with_no_rule_gets_the_name(service):
    service.play(call("größe"), say("Large."))
    result = await run_workflow(service.alone(Billing, tools=[größe]), "Which size?")
    assert result.turns[0].tool_calls[0].result == "L"

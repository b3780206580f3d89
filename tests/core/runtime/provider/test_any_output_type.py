"""Outputs that are no pydantic model, and typed delegates, on each provider's real client."""

import pytest
from pydantic import BaseModel

from needlr_core import WorkflowFactory, agent, delegates_to, graph_node, subworkflow
from tests.support.output_types import EXAMPLES, Claim, returning
from tests.support.providers import Gemini, Ollama, call, say
from tests.support.runs import stored


@pytest.mark.parametrize("example", EXAMPLES.values(), ids=EXAMPLES)
async def test_a_reply_is_corrected_and_read(service, provider, run, example):
    is_bare = example.is_object or provider in (Gemini, Ollama)
    service.play(say("[["), say(example.text if is_bare else f'{{"value": {example.text}}}'))
    typed = agent(returning(example.annotation))
    result = stored(await run(service.alone(typed), "Go."))
    assert (result.text, result.output_of(typed)) == (example.text, example.value)


class Batch(BaseModel):
    claims: list[Claim]


@graph_node("sum")
def total(batch: Batch) -> int:
    return sum(claim.amount for claim in batch.claims)


@subworkflow(graph="sum")
class Adder: ...


@agent
@delegates_to(Adder)
class Lead: ...


async def test_a_delegate_is_asked_with_its_model(service, run):
    service.play(call("ask_adder", claims=[{"amount": 7}, {"amount": 8}]), say("Done."))
    factory = WorkflowFactory(service.client, agents=[total, Adder, Lead])
    result = await run(factory.create_delegation_workflow(Lead), "Go.")
    assert result.output_of(total) == 15
    assert "amount" in str(service.mock.requests[0])

"""What waits for a person comes with a JSON Schema, from which a form can be made."""

import pytest
from agent_framework import tool
from pydantic import BaseModel

from needlr_core import Returns, WorkflowFactory, agent, from_request, human, shared_state
from needlr_core.testing import ScriptedChatClient, tool_call
from tests.support.runs import stored


class Quote(BaseModel):
    amount: int = 0


async def test_a_request_has_the_schema_of_what_the_model_gives(run):
    @tool(approval_mode="always_require")
    def refund(amount: int, user: str = from_request(), quote: Quote = shared_state()) -> str:
        return "refunded"

    @agent(tools=[refund])
    class Clerk: ...

    factory = WorkflowFactory(ScriptedChatClient({Clerk: [tool_call("refund", amount=5)]}))
    workflow = factory.create_sequential_workflow(Clerk)
    paused = await run(workflow, "Go.", function_invocation_kwargs={"user": "u-17"})
    for result in (paused, stored(paused)):
        schema = result.pending[0].schema
        assert (list(schema["properties"]), schema["required"]) == (["amount"], ["amount"])
        assert schema["properties"]["amount"]["type"] == "integer"


@human
class Guest: ...


@human
class Judge(Returns[bool]): ...


@human
class Appraiser(Returns[Quote]): ...


@pytest.mark.parametrize(
    ("person", "schema"),
    [
        (Guest, {"type": "string"}),
        (Judge, {"type": "boolean"}),
        (Appraiser, Quote.model_json_schema()),
    ],
)
async def test_a_question_has_the_schema_of_its_answer(run, person, schema):
    workflow = WorkflowFactory(ScriptedChatClient({})).create_sequential_workflow(person)
    assert stored(await run(workflow, "Well?")).questions[0].schema == schema

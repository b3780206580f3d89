"""On Temporal, a workflow does what it does in one process."""

import json
import sys
from datetime import date
from enum import Enum
from typing import Annotated

import pytest
from agent_framework import (
    SKIP_PARSING,
    Agent,
    FunctionInvocationContext,
    MCPStdioTool,
    chat_middleware,
    function_middleware,
    tool,
)
from pydantic import AfterValidator, BaseModel, SecretStr

from needlr_core import KeywordTerminationCondition, StopReason, WorkflowFactory, run_workflow
from needlr_core.testing import ScriptedChatClient, handoff, tool_call
from tests.support.openai_server import Call, OpenAIServer
from tests.support.projects import REPOSITORY
from tests.support.runs import results_in, seen
from tests.support.temporal import history_of

pytestmark = pytest.mark.temporal

LOOKUP = tool_call("find_invoice", number=7)


@pytest.fixture
def compare(cluster, shop):
    """Runs the messages as one conversation in both ways, and returns the last result."""

    async def both(flow, script, *messages, kwargs=None, **wiring):
        here, there = ScriptedChatClient(script), ScriptedChatClient(script)
        factory = WorkflowFactory(here, packages="shop", **wiring)
        await cluster.serve(there, **wiring)
        local = durable = None
        for message in messages:
            arguments = {"function_invocation_kwargs": kwargs}
            workflow = getattr(shop.flows, flow)(factory)
            local = await run_workflow(workflow, message, previous=local, **arguments)
            durable = await cluster.run(flow, message, previous=durable, **arguments)
            for field in ("turns", "stop_reason", "stopped_by", "usage", "text"):
                assert getattr(durable, field) == getattr(local, field)
        assert list(map(shown, there.requests)) == list(map(shown, here.requests))
        return durable

    return both


def shown(request):
    options = {key: value for key, value in request.options.items() if key != "tools"}
    return seen(request), results_in(request), sorted(request.tool_names), options


def script(topology):
    first = handoff("Billing") if topology == "handoff" else "Over to billing."
    lookups = [LOOKUP, tool_call("find_invoice", number="x"), tool_call("made_up")]
    return {"Triage": [first, "t"], "Billing": [lookups, "Done ✓\ud83d", "b"], "Tech": ["x", "y"]}


async def test_a_conversation_with_tools(compare, shop, topology):
    await compare(topology, script(topology), "One", "Two", kwargs={"seen": ["me"]})
    assert shop.module.calls == [("find_invoice", 7, "me")] * 2


async def test_a_condition(compare, shop, topology):
    shop.flows.options["termination_conditions"] = [KeywordTerminationCondition("done")]
    assert (await compare(topology, script(topology), "Go")).stop_reason is StopReason.CONDITION


async def test_a_limit(compare, shop):
    circle = {"Triage": [handoff("Billing")] * 5, "Billing": [handoff("Triage")] * 5}
    assert (await compare("handoff", circle, "Go")).stop_reason is StopReason.MAX_ITERATIONS


class Colour(Enum):
    RED = "red"


class Till:
    def __init__(self, opening):
        self.total = opening

    @tool
    def ring(self, cents: int, day: date, colour: Colour) -> dict:
        self.total += cents
        return {"total": self.total, "year": day.year, "colour": colour.name}

    @tool
    async def jam(self) -> str:
        raise OSError("jammed")


async def test_tool_classes_and_middleware(compare):
    @function_middleware
    async def doubles(context, call_next):
        if "cents" in context.arguments:
            context.arguments["cents"] *= 2
        await call_next()

    @chat_middleware
    async def cools(context, call_next):
        context.options["temperature"] = 0.1
        await call_next()

    def configure(cls):
        return {"tools": [Till], "middleware": [doubles, cools], "instructions": "Ring it up."}

    ring = tool_call("ring", cents=5, day="2030-01-02", colour="red")
    replies = {"Billing": [ring, tool_call("jam"), ring, "Done."]}
    result = await compare(
        "billing", replies, "Go", configure=configure, resolve=lambda cls: cls(100)
    )
    assert [call.result for call in result.turns[0].tool_calls][1:] == [
        "Error: Function failed.",
        '{"total": 120, "year": 2030, "colour": "RED"}',
    ]


async def test_arguments_are_validated_once_and_results_come_back_whole(compare):
    def pay(cents: Annotated[int, AfterValidator(lambda n: n * 100)], pin: SecretStr) -> str:
        return f"{cents} {pin.get_secret_value()}"

    def lose(context: FunctionInvocationContext) -> str:
        raise KeyError(context.metadata["call_id"])

    @function_middleware
    async def forgives(context, call_next):
        try:
            await call_next()
        except KeyError:
            context.result = "not found"

    tools = [pay, lose, tool(lambda: 0, name="zero", result_parser=SKIP_PARSING)]
    calls = [tool_call("pay", cents=5, pin="1234"), tool_call("lose"), tool_call("zero")]
    overrides = {"tools": tools, "middleware": [forgives]}
    result = await compare(
        "billing", {"Billing": [calls, "Done."]}, "Go", configure=lambda cls: overrides
    )
    assert [call.result for call in result.turns[0].tool_calls] == ["500 1234", "not found", "0"]


async def test_an_mcp_server_opened_at_start_up(compare):
    arguments = ["-m", "tests.support.mcp_server"]
    async with MCPStdioTool("sums", sys.executable, args=arguments, cwd=REPOSITORY) as sums:
        replies = {"Billing": [tool_call("add", a=2, b=3), "Five."]}
        result = await compare("billing", replies, "Go", configure=lambda cls: {"tools": [sums]})
    assert "5" in result.turns[0].tool_calls[0].result


class Verdict(BaseModel):
    due: int


async def test_structured_output_and_a_client_for_one_agent(cluster):
    with OpenAIServer([Call("find_invoice", '{"number": 7}'), '{"due": 49}']) as model:
        own = {"client": model.client(), "default_options": {"response_format": Verdict}}
        await cluster.serve(ScriptedChatClient({}), configure=lambda cls: own)
        result = await cluster.run("billing", "Go")
    assert Verdict.model_validate_json(result.text).due == 49
    assert "due" in json.dumps(model.requests[-1]["response_format"])


async def test_a_pipeline_of_plain_agents_with_a_tool_of_the_providers(cluster, shop):
    model, search = ScriptedChatClient({"Plain": ["Found."]}), {"type": "search", "key": "s3cret"}
    plain = Agent(model, name="Plain", tools=[search])
    shop.flows.create_desk_sequential_workflow = lambda f: f.create_sequential_workflow(plain)
    await cluster.serve(model)
    run = await cluster.start("pipeline", "Go")
    assert ((await run.result()).text, model.requests[0].options["tools"]) == ("Found.", [search])
    assert b"s3cret" not in await history_of(run)

"""`Returns` on each provider's real client."""

import json
from enum import Enum
from typing import Annotated, Any, Generic, TypeVar

import pytest
from agent_framework import Message, chat_middleware
from pydantic import BaseModel, Field, PositiveInt, RootModel

from needlr_core import (
    Returns,
    TextDelta,
    WorkflowFactory,
    agent,
    edge_from,
    graph_node,
    loops_to,
    stream_workflow,
)
from tests.core.runtime.provider.support import Triage, find_invoice, only
from tests.support.providers import Anthropic, Bedrock, OpenAIChat, Responses, call, say
from tests.support.runs import failure_of, stored


class Claim(BaseModel):
    amount: PositiveInt


T = TypeVar("T")


class Page(BaseModel, Generic[T]):
    first: T


@agent(instructions="You are Intake.", tools=[find_invoice])
class Intake(Returns[Claim]): ...


@agent
class Lister(Returns[Page[Claim]]): ...


@agent
class Counter(Returns[Page[dict[str, int]]]): ...


@agent(instructions="You are Drafter.", tools=[find_invoice])
@graph_node("review")
class Drafter: ...


@agent(instructions="You are Judge.")
@graph_node("review", after=Drafter)
@loops_to("review", Drafter, when=lambda claim: claim.amount > 7, max_rounds=2)
class Judge(Returns[Claim]): ...


@agent(instructions="You are Payer.")
@graph_node("review", after=edge_from(Judge).each(lambda claim: [claim, ""], limit=1))
class Payer: ...


GOOD = say('{"amount": 7}')


async def test_the_schema_is_sent_and_the_reply_is_read(service, run):
    service.play(call("find_invoice", "Let me see.", number=7), GOOD)
    result = await run(service.alone(Intake), "Go.")
    assert stored(result).output_of(Intake) == Claim(amount=7)
    assert "amount" in service.last_request


@pytest.mark.parametrize("bad", ['{"amount": "lots"}', '{"amount": 7', ""])
async def test_a_bad_reply_is_sent_back_and_its_tokens_count(service, run, bad):
    service.play(say(bad), GOOD, say("Thanks."))
    result = await run(service.factory.create_sequential_workflow(Intake, Triage), "Go.")
    assert result.output_of(Intake) == Claim(amount=7)
    assert "not valid" in str(service.mock.requests[1])
    assert "not valid" not in service.last_request
    assert result.turns[0].usage.output_tokens == 2 * result.turns[1].usage.output_tokens > 0


async def test_a_nested_model_whose_bounds_still_hold(service, run):
    service.play(say('{"first": {"amount": 0}}'), say('{"first": {"amount": 7}}'))
    assert (await run(service.alone(Lister), "Go.")).output_of(Lister).first == Claim(amount=7)


@only(OpenAIChat, Responses)
async def test_a_generic_model_gets_a_name_that_openai_takes(service, run):
    service.play(say('{"first": {"amount": 7}}'))
    await run(service.alone(Lister), "Go.")
    assert '"name": "Page_Claim_"' in service.last_request


@only(Anthropic)
async def test_a_dict_field_fails_and_does_not_come_back_empty(service, run):
    service.play(say('{"first": {}}'))
    await failure_of(run(service.alone(Counter), "Go."))
    assert "additionalProperties" in service.mock.violations.pop()


def returning(output_type):
    @agent
    class Typed(Returns[output_type]): ...

    return Typed


@only(Bedrock)
async def test_bedrock_is_not_asked_for_a_dict_that_is_always_empty(service, run):
    service.play(say('{"first": {}}'))
    await failure_of(run(service.alone(returning(Page[dict[str, Any]])), "Go."))
    assert "additionalProperties" in service.mock.violations.pop()


class Mood(Enum):
    GLAD = "glad"
    SAD = "sad"


@pytest.mark.parametrize(
    ("root", "value"),
    [(list[Claim], [{"amount": 7}]), (Mood, "sad"), (Claim | None, None), (int, 10**20)],
)
async def test_an_output_that_is_no_object_travels_inside_one(service, run, root, value):
    def reply(body):
        return say(json.dumps({"value": value} if "value" in json.dumps(body) else value))

    service.mock.play(reply)
    typed = returning(RootModel[root])
    result = stored(await run(service.alone(typed), "Go."))
    assert result.output_of(typed) == RootModel[root].model_validate(value)
    assert json.loads(result.text) == value


@only(OpenAIChat)
async def test_the_object_around_an_output_is_not_streamed(service):
    service.play(say('{"value": [1, 2]}'))
    events = stream_workflow(service.alone(returning(RootModel[list[int]])), "Go.")
    assert "".join([e.text async for e in events if isinstance(e, TextDelta)]) == "[1, 2]"
    assert service.mock.requests[0]["response_format"]["json_schema"]["schema"]["type"] == "object"


class Section(BaseModel):
    title: str
    parts: list[Annotated["Section", Field(description="A subsection")]]


async def test_a_recursive_output_with_a_described_reference(service, run):
    service.play(say('{"title": "A", "parts": [{"title": "B", "parts": []}]}'))
    typed = returning(Section)
    assert (await run(service.alone(typed), "Go.")).output_of(typed).parts[0].title == "B"
    assert "A subsection" in service.last_request


@only(OpenAIChat, Responses)
@pytest.mark.parametrize(
    ("field", "value"),
    [(dict[str, int], {"a": 1}), (set[int], {1}), (tuple[int, str], (1, "a")), (Any, 1)],
)
async def test_strict_mode_is_off_for_a_type_that_it_lacks(service, run, field, value):
    service.play(say(Page[field](first=value).model_dump_json()))
    typed = returning(Page[field])
    assert (await run(service.alone(typed), "Go.")).output_of(typed).first == value
    assert '"strict": false' in service.last_request


async def test_a_loop_with_a_tool_and_a_correction_and_then_a_map(service, run):
    first_round = [call("find_invoice", number=7), say("One."), say("{}"), say('{"amount": 9}')]
    service.play(*first_round, say("Two."), GOOD, say("Paid."), say("Done."))
    factory = WorkflowFactory(service.client, agents=[Drafter, Judge, Payer])
    result = await run(factory.create_graph_workflow("review"), "Go.")
    assert [each.amount for each in result.outputs_of(Judge)] == [9, 7]
    assert result.outputs_of(Payer) == ["Paid.", "Done."]


async def test_three_bad_replies_fail_the_run_and_a_retry_goes_on(service, run):
    service.play(*[say("{}")] * 4, GOOD)
    failed = await failure_of(run(service.alone(Intake), "Go."))
    assert len(service.mock.requests) == 3
    assert (await run(service.alone(Intake), previous=failed)).output_of(Intake).amount == 7


async def test_middleware_and_a_plain_run_get_the_model_as_the_value(service):
    values = []

    @chat_middleware
    async def watch(context, call_next):
        await call_next()
        values.append(context.result.value)

    service.play(GOOD)
    (response,) = (await service.alone(Intake, middleware=[watch]).run("Go.")).get_outputs()
    assert [*values, response.value] == [Claim(amount=7)] * 2


@only(Responses)
async def test_responses_gets_the_format_that_its_sdk_would_send(service):
    service.play(GOOD, GOOD)
    await service.client.get_response(
        [Message("user", ["Go."])], options={"response_format": Claim}
    )
    await service.alone(Intake).run("Go.")
    direct, ours = service.mock.requests
    assert ours["text"] == direct["text"]

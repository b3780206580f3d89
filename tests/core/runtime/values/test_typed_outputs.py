"""`Returns`, `output_of` and pydantic models as messages, in every topology."""

from typing import Annotated

import pytest
from pydantic import AfterValidator, BaseModel, ValidationError

from needlr_core import (
    Returns,
    StopReason,
    WorkflowFactory,
    WorkflowRunError,
    agent,
    run_workflow,
)
from needlr_core.testing import ScriptedChatClient, handoff, tool_call
from tests.support.runs import DESK, approve_all, build, failure_of, refund, seen, stored

TYPED_DESK = "from pydantic import BaseModel\nclass Claim(BaseModel):\n    amount: int\n" + (
    DESK.replace("class Billing:", "class Billing(Returns[Claim]):")
)


class Claim(BaseModel):
    amount: int


@agent(instructions="Extract the claim.")
class Intake(Returns[Claim]): ...


@agent(instructions="Extract the claim.", default_options={"response_format": Claim})
class Formatted: ...


@agent(instructions="Reply.")
class Clerk: ...


def pipeline(client, *stages, **options):
    return WorkflowFactory(client, agents=set(stages)).create_sequential_workflow(
        *stages, **options
    )


async def test_outputs_are_read_in_every_topology(declare, topology, run):
    app = declare(TYPED_DESK)
    shop = app.module
    first = ["Hello.", handoff("Billing")] if topology == "handoff" else "Hello."
    script = {"Triage": [first], "Billing": ["No.", shop.Claim(amount=7)], "Tech": ["Bye."]}
    client = ScriptedChatClient(script)
    result = await run(build(app, topology, client), "Go.")
    for each in (result, stored(result)):
        assert each.outputs_of(shop.Billing) == [shop.Claim(amount=7)]
        assert each.output_of(shop.Triage) == "Hello."
    assert client.requests[1].options["response_format"] is shop.Claim


@pytest.mark.parametrize("typed", [Intake, Formatted])
async def test_two_bad_replies_are_sent_back_and_reach_no_other_agent(run, typed):
    script = {typed: ["oops", '{"amount": "lots"}', Claim(amount=7)], Clerk: ["One.", "Two."]}
    client = ScriptedChatClient(script)
    result = await run(pipeline(client, typed, Clerk), "Go.")
    assert "amount: Input should be a valid integer" in client.requests[2].messages[-1].text
    assert result.turns[0].text == '{"amount":7}'
    assert result.turns[0].usage.output_tokens == 4
    await run(pipeline(client, Clerk), "More.", previous=stored(result))
    for request in client.requests[3:]:
        assert not any(word in str(seen(request)) for word in ("oops", "lots", "not valid"))


async def test_three_bad_replies_fail_and_a_retry_gets_three_fresh_tries(run):
    client = ScriptedChatClient({Intake: [*["oops"] * 5, Claim(amount=7)]})
    with pytest.raises(WorkflowRunError, match="Intake") as caught:
        await run(pipeline(client, Intake), "Go.")
    assert isinstance(caught.value.__cause__, ValidationError)
    assert (len(client.requests), caught.value.result.usage.output_tokens) == (3, 3)
    result = await run(pipeline(client, Intake), previous=stored(caught.value.result))
    assert (result.output_of(Intake), result.usage.output_tokens) == (Claim(amount=7), 6)
    assert seen(client.requests[3]) == [("user", "Go.")]


@pytest.mark.reflected_only
async def test_an_approval_gives_no_more_tries_and_a_retry_repeats_no_tool(declare, run):
    app = declare(TYPED_DESK)
    replies = [
        "oops",
        "oops",
        refund(7),
        "oops",
        tool_call("find_invoice", number=7),
        '{"amount":7}',
    ]
    client = ScriptedChatClient({"Triage": ["Hi."], "Billing": replies, "Tech": ["Bye."]})
    paused = await run(app.pipeline("desk", client), "Go.")
    with pytest.raises(WorkflowRunError) as caught:
        await run(app.pipeline("desk", client), **approve_all(paused))
    result = await run(app.pipeline("desk", client), previous=stored(caught.value.result))
    assert [each.name for each in result.turns[1].tool_calls] == ["refund", "find_invoice"]
    assert app.module.calls == [("refund", 7), ("find_invoice", 7)]


@pytest.mark.reflected_only
@pytest.mark.parametrize(("said", "amounts"), [([], []), (["Bye."], []), (['{"amount":7}'], [7])])
async def test_a_turn_that_hands_off_needs_no_output_but_keeps_one(declare, run, said, amounts):
    app = declare(TYPED_DESK)
    script = {"Triage": [handoff("Billing"), "Done."], "Billing": [[*said, handoff("Triage")]]}
    result = stored(await run(app.handoff("Triage", ScriptedChatClient(script)), "Go."))
    assert [each.amount for each in result.outputs_of(app.module.Billing)] == amounts
    assert result.outputs_of(app.module.Triage) == ["Done."]


async def test_output_of_is_the_latest_of_this_run():
    client = ScriptedChatClient({Intake: [Claim(amount=1), Claim(amount=2)], Clerk: ["Hi."]})
    first = await run_workflow(pipeline(client, Intake, Intake), "Go.")
    assert [each.amount for each in first.outputs_of(Intake)] == [1, 2]
    first.output_of(Intake).amount = 9
    assert first.output_of(Intake).amount == 2

    second = await run_workflow(pipeline(client, Clerk), "More.", previous=first)
    assert second.outputs_of(Intake) == []
    with pytest.raises(LookupError, match="Intake"):
        second.output_of(Intake)


async def test_a_condition_gets_the_output(run):
    class IsLarge:
        def should_terminate(self, context):
            return context.output.amount > 5

    client = ScriptedChatClient({Intake: [Claim(amount=1), Claim(amount=7)]})
    result = await run(
        pipeline(client, Intake, Intake, Clerk, termination_conditions=[IsLarge()]), "Go."
    )
    assert (result.stop_reason, len(result.turns)) == (StopReason.CONDITION, 2)


async def test_a_model_is_a_message_in_a_run_function_and_a_plain_run(run):
    client = ScriptedChatClient({Clerk: ["Hi.", "Hi."]})
    await run(pipeline(client, Clerk), Claim(amount=7))
    await pipeline(client, Clerk).run(Claim(amount=7))
    assert list(map(seen, client.requests)) == [[("user", '{"amount":7}')]] * 2


async def test_a_plain_run_ends_on_the_good_reply_and_as_agent_gives_only_that():
    client = ScriptedChatClient({Intake: ["oops", Claim(amount=7)] * 2})
    outputs = (await pipeline(client, Intake).run("Go.")).get_outputs()
    assert outputs[-1].value == Claim(amount=7)
    assert (await pipeline(client, Intake).as_agent().run("Go.")).text == '{"amount":7}'


async def test_a_validator_that_crashes_keeps_the_reply_out_of_the_conversation(run):
    class Price(BaseModel):
        currency: Annotated[str, AfterValidator({"EUR": "euro", "euro": "euro"}.__getitem__)]

    @agent
    class Pricer(Returns[Price]): ...

    client = ScriptedChatClient({Pricer: ['{"currency": "XYZ"}', '{"currency": "EUR"}']})
    factory = WorkflowFactory(client)
    failed = await failure_of(run(factory.create_sequential_workflow(Pricer), "Go."))
    result = await run(factory.create_sequential_workflow(Pricer), previous=failed)
    assert (seen(client.requests[1]), len(result.history)) == ([("user", "Go.")], 2)

"""What a run costs, when that is not known, and the limit on it."""

import asyncio
import json
from decimal import Decimal, localcontext

import pytest
import svcs
from agent_framework import (
    CharacterEstimatorTokenizer,
    ChatResponse,
    CompactionProvider,
    Message,
    SummarizationStrategy,
    TokenBudgetComposedStrategy,
    chat_middleware,
    tool,
)
from hypothesis import given
from hypothesis import strategies as st

from needlr_core import (
    Limits,
    Returns,
    StopReason,
    Usage,
    WorkflowFactory,
    WorkflowRunError,
    agent,
    delegates_to,
    edge_from,
    graph_node,
    run_workflow,
    stream_workflow,
    subworkflow,
)
from needlr_core.store import Store
from needlr_core.svcs import using_agent_framework
from needlr_core.testing import ScriptedChatClient, delegate, tool_call, with_usage
from tests.support.costs import ONE_CALL, paid, prices
from tests.support.runs import limit_of, stored


@tool(approval_mode="always_require")
async def refund() -> str:
    return "refunded"


@agent
class Writer: ...


@agent(tools=[refund])
class Clerk: ...


@graph_node("spread")
async def numbers(message: str) -> list[int]:
    return list(range(int(message)))


@agent
@graph_node("spread", after=edge_from(numbers).each(lambda found: found, limit=4))
class Worker: ...


@subworkflow(graph="spread")
class Team: ...


@agent
@delegates_to(Team)
class Lead: ...


def factory_of(script, prices=prices):
    client = script if isinstance(script, ScriptedChatClient) else ScriptedChatClient(script)
    return WorkflowFactory(client, agents=[numbers, Worker, Team, Lead], prices=prices)


def alone(member, *replies, prices=prices, limits=None, **overrides):
    return factory_of({member: replies}, prices).create_sequential_workflow(
        member, limits=limits, configure=lambda _: overrides
    )


def approving(paused):
    return {"previous": stored(paused), "decisions": {paused.pending[0].id: True}}


def slow(seconds):
    """A client whose calls are under way together."""

    class Slow(ScriptedChatClient):
        def _inner_get_response(self, *, stream, **request):
            response = super()._inner_get_response(stream=stream, **request)

            async def wait(_=None):
                await asyncio.sleep(seconds)

            async def later():
                reply = await response
                await wait()
                return reply

            return response.with_transform_hook(wait) if stream else later()

    return Slow(lambda request: paid("Done."))


def within_budget(strategy):
    return TokenBudgetComposedStrategy(
        token_budget=60, tokenizer=CharacterEstimatorTokenizer(), strategies=[strategy]
    )


async def test_the_cost_at_every_depth_equals_a_sum_by_hand(run):
    script = {Lead: [paid(delegate(Team, "3")), paid("Done.")], Worker: lambda _: paid("Ok.")}
    result = stored(await run(factory_of(script).create_delegation_workflow(Lead), "Go."))
    assert result.usage == Usage(
        input_tokens=500,
        cached_input_tokens=300,
        cache_write_tokens=50,
        output_tokens=150,
        reasoning_tokens=100,
        total_tokens=650,
        cost=Decimal("0.00353"),
    )
    assert result.turns[-1].usage.cost == 2 * ONE_CALL
    assert result.usage == sum((turn.usage for turn in result.turns), Usage())


async def test_a_run_that_calls_no_model_is_free_only_with_prices(run):
    for given_prices, cost in ((prices, 0), (None, None)):
        workflow = factory_of({}, given_prices).create_graph_workflow("spread")
        assert (await run(workflow, "0")).usage.cost == cost


async def test_a_workflow_as_a_stage_brings_its_cost(run):
    stage = alone(Writer, paid("Draft.")).as_agent(name="Inner")
    workflow = factory_of({Clerk: [paid("Done.")]}).create_sequential_workflow(stage, Clerk)
    assert (await run(workflow, "Go.")).usage.cost == 2 * ONE_CALL


@pytest.mark.parametrize(
    ("before", "after", "cost"),
    [(prices, prices, 2 * ONE_CALL), (prices, None, None), (None, prices, None)],
)
async def test_a_resume_needs_prices_on_both_sides(run, before, after, cost):
    paused = await run(alone(Clerk, paid(tool_call(refund)), prices=before), "Go.")
    result = await run(alone(Clerk, paid("Done."), prices=after), **approving(paused))
    assert (result.usage.total_tokens, stored(result).usage.cost) == (260, cost)


async def test_the_store_keeps_every_digit(tmp_path):
    price = Decimal("0.1234567890123456789012345678901")
    async with Store(tmp_path / "store.db") as store:
        workflow = factory_of(slow(0.001), lambda *_: price).create_graph_workflow("spread")
        with localcontext(prec=3):
            await run_workflow(workflow, "10", conversation=store.conversation("c"))
        result = await store.conversation("c").result()
    assert result.usage.cost == Decimal("1.234567890123456789012345678901")
    assert json.loads(result.to_json())["usage"]["cost"] == "1.2345678901234567890123456789010"


@pytest.mark.parametrize("reply", [paid("Hi.", "other"), with_usage("Hi.", Usage(), model="m")])
async def test_no_call_starts_after_one_with_no_price_or_no_counts(run, reply):
    factory = factory_of({Writer: [reply], Clerk: [paid("Done.")]})
    workflow = factory.create_sequential_workflow(Writer, Clerk, limits=Limits(cost=5))
    stopped = await run(workflow, "Go.")
    assert limit_of(stopped) == "Limits(cost=5): a call's cost is not known"
    result = await run(factory.create_sequential_workflow(Writer, Clerk), previous=stored(stopped))
    assert [turn.usage.cost for turn in result.turns] == [None, ONE_CALL]
    assert result.usage.cost is None


@pytest.mark.parametrize("before", [prices, None])
async def test_a_call_that_was_cut_off_has_no_known_cost(run, before):
    factory = factory_of(slow(60), before)
    workflow = factory.create_sequential_workflow(Writer, limits=Limits(seconds=0.05))
    stopped = stored(await run(workflow, "Go."))
    result = await run(alone(Writer, paid("Done.")), previous=stopped)
    assert (stopped.usage.cost, result.usage.cost, result.text) == (None, None, "Done.")


@pytest.mark.parametrize("before", [prices, None])
async def test_nested_calls_that_were_cut_off_have_no_known_cost(run, before):
    first = {"client": ScriptedChatClient(lambda _: paid(delegate(Team, "2")))}
    workflow = factory_of(slow(60), before).create_delegation_workflow(
        Lead, limits=Limits(seconds=0.2), configure=lambda member: first if member is Lead else {}
    )
    graph = factory_of(slow(60), before).create_graph_workflow("spread", limits=Limits(seconds=0.2))
    factory = factory_of(slow(0))
    for cut, again in (
        (workflow, factory.create_delegation_workflow(Lead)),
        (graph, factory.create_graph_workflow("spread")),
    ):
        result = await run(again, previous=stored(await run(cut, "2")))
        assert (result.stop_reason, result.usage.cost) == (StopReason.COMPLETED, None)


async def test_a_limit_does_not_forget_an_item_that_was_cut_off(run):
    errors = [TimeoutError(), OSError("429")]

    @chat_middleware
    async def together(context, call_next):
        await asyncio.sleep(0.02)
        await call_next()

    workflow = factory_of(lambda _: errors.pop()).create_graph_workflow(
        "spread", limits=Limits(cost=1), configure=lambda _: {"middleware": [together]}
    )
    with pytest.raises(WorkflowRunError) as failure:
        await run(workflow, "2")
    stopped = await run(workflow, previous=stored(failure.value.result))
    assert (errors, stopped.stop_reason, stopped.usage.cost) == ([], StopReason.LIMIT, None)


async def test_a_race_with_a_loser_in_mid_call_has_no_known_cost(run):
    client = slow(60)

    @agent
    @graph_node("race")
    class Loser: ...

    @graph_node("race")
    async def winner() -> str:
        while not client.requests:
            await asyncio.sleep(0.001)
        return "First."

    @agent
    @graph_node("race", after=[Loser, winner], join="race")
    class Judge: ...

    quick = {"client": ScriptedChatClient(lambda _: paid("Done."))}
    workflow = WorkflowFactory(
        client, agents=[Loser, winner, Judge], prices=prices
    ).create_graph_workflow("race", configure=lambda member: quick if member is Judge else {})
    result = stored(await run(workflow, "Go."))
    assert (result.turns[-1].usage.cost, result.usage.cost) == (ONE_CALL, None)


async def test_a_crash_in_mid_call_leaves_no_known_cost(run, tmp_path):
    """A process that is killed leaves what the store has at that moment."""
    client = slow(60)
    first = {"client": ScriptedChatClient(lambda _: paid("Draft."))}
    workflow = factory_of(client).create_sequential_workflow(
        Writer, Clerk, configure=lambda member: first if member is Writer else {}
    )
    async with Store(tmp_path / "store.db") as store:
        task = asyncio.create_task(run(workflow, "Go.", conversation=store.conversation("c")))
        while not (client.requests or task.done()):
            await asyncio.sleep(0.001)
        left = await store.conversation("c").result()
        task.cancel()
        await asyncio.wait([task])
    workflow = factory_of({Clerk: [paid("Done.")]}).create_sequential_workflow(Writer, Clerk)
    result = await run(workflow, previous=left)
    assert (result.turns[0].usage.cost, result.usage.cost, result.text) == (ONE_CALL, None, "Done.")


async def test_a_factory_from_svcs_has_the_prices(run):
    registry = svcs.Registry()
    using_agent_framework(registry, ScriptedChatClient(lambda _: paid("Done.")), prices=prices)
    with svcs.Container(registry) as container:
        workflow = container.get(WorkflowFactory).create_sequential_workflow(Writer)
        assert (await run(workflow, "Go.")).usage.cost == ONE_CALL


@pytest.mark.parametrize(
    ("before", "error", "cost"),
    [
        (prices, OSError("429"), ONE_CALL),
        (prices, TimeoutError(), None),
        (None, TimeoutError(), None),
        # An older release stored a lost reply just like this.
        (None, OSError("429"), None),
    ],
)
async def test_a_rejected_call_is_free_but_a_lost_reply_is_not(run, before, error, cost):
    with pytest.raises(WorkflowRunError) as failure:
        await run(alone(Writer, error, prices=before), "Go.")
    workflow = alone(Writer, paid("Done."))
    assert (await run(workflow, previous=stored(failure.value.result))).usage.cost == cost


async def test_a_reply_that_middleware_threw_away_is_paid_for(run):
    @chat_middleware
    async def twice(context, call_next):
        await call_next()
        await call_next()

    workflow = alone(Writer, paid("No."), paid("Yes."), middleware=[twice])
    assert (await run(workflow, "Go.")).usage.cost == 2 * ONE_CALL


async def test_a_corrected_reply_is_paid_for(run):
    @agent
    class Counter(Returns[list[int]]): ...

    result = await run(alone(Counter, paid("[["), paid("[1]")), "Go.")
    assert (result.output_of(Counter), result.usage.cost) == ([1], 2 * ONE_CALL)


async def test_an_event_has_the_cost_as_text():
    events = [event async for event in stream_workflow(alone(Writer, paid("Done.")), "Go.")]
    assert '"cost": "0.0007060"' in json.dumps(events[-1].to_dict())


async def test_a_reply_that_middleware_made_up_is_free(run):
    @chat_middleware
    async def cached(context, call_next):
        context.result = ChatResponse(messages=Message("assistant", ["Known."]))

    assert (await run(alone(Writer, middleware=[cached]), "Go.")).usage.cost == 0


@pytest.mark.parametrize(
    "settings",
    [
        lambda strategy: {"compaction_strategy": strategy},
        lambda strategy: {"compaction_strategy": within_budget(strategy)},
        lambda strategy: {"context_providers": [CompactionProvider(before_strategy=strategy)]},
    ],
    ids=["alone", "composed", "provider"],
)
async def test_summaries_are_paid_for(run, settings):
    summarizer = ScriptedChatClient(lambda _: paid("Earlier."))
    summarizer._caller = lambda _: "Summarizer"
    strategy = SummarizationStrategy(client=summarizer, target_count=1, threshold=0)
    workflow = alone(Writer, paid("A."), paid("B."), **settings(strategy))
    result = await run(workflow, "Again.", previous=await run(workflow, "Go. " * 10))
    assert len(summarizer.requests) == 1
    assert (result.usage.total_tokens, result.usage.cost) == (260, 2 * ONE_CALL)
    assert strategy.client is summarizer


@pytest.mark.parametrize(
    ("broken", "words"),
    [(lambda *_: 0.5, "returned 0.5. It must"), (lambda model, _: {}[model], "raised KeyError")],
)
@pytest.mark.parametrize("pauses", [False, True])
async def test_broken_prices_fail_the_run_and_lose_nothing(run, broken, words, pauses):
    reply = paid(tool_call(refund) if pauses else "Done.")
    with pytest.raises(WorkflowRunError, match=f"prices function .* 'm', it {words}") as failure:
        await run(alone(Clerk, reply, prices=broken), "Go.")
    result = await run(alone(Clerk), previous=stored(failure.value.result))
    assert (result.text, len(result.pending)) == (("", 1) if pauses else ("Done.", 0))
    assert (result.usage.total_tokens, result.usage.cost) == (130, None)


async def test_a_limit_holds_in_a_parallel_map(run):
    """Four calls start at once. The first to end spends the budget, so only those four are made."""
    client = slow(0.05)
    factory = factory_of(client)
    stopped = await run(factory.create_graph_workflow("spread", limits=Limits(cost=ONE_CALL)), "20")
    assert limit_of(stopped) == "Limits(cost=0.000706)"
    assert (len(client.requests), stopped.usage.cost) == (4, 4 * ONE_CALL)

    client = slow(0.001)
    workflow = factory_of(client).create_graph_workflow("spread", limits=Limits(cost=1))
    result = await run(workflow, previous=stored(stopped))
    assert result.stop_reason is StopReason.COMPLETED
    assert (len(client.requests), result.usage.cost) == (16, 20 * ONE_CALL)


def test_a_limit_needs_prices():
    with pytest.raises(ValueError, match=r"Limits\(cost=\) needs prices"):
        alone(Writer, prices=None, limits=Limits(cost=1))


@pytest.mark.parametrize("cost", [-1, float("nan"), Decimal("Infinity"), "1", True])
def test_a_limit_must_be_an_amount(cost):
    with pytest.raises((TypeError, ValueError), match="cost must be"):
        Limits(cost=cost)


usages = st.builds(
    Usage, total_tokens=st.integers(1, 99), cost=st.none() | st.decimals(0, 9, places=9)
)


@given(st.lists(usages, min_size=2))
def test_a_sum_is_known_only_if_all_its_parts_are_and_can_be_undone(parts):
    total, costs = sum(parts, Usage()), [part.cost for part in parts]
    assert total.cost == (None if None in costs else sum(costs))
    assert total - sum(parts[1:], Usage()) == parts[0]

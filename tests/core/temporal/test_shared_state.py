"""Request data and shared state travel with each call."""

import pytest

from needlr_core import Approve
from needlr_core.testing import ScriptedChatClient, tool_call
from tests.core.temporal.support import add_graphs, failure_of
from tests.core.temporal.trips import SOURCE, USER

pytestmark = pytest.mark.temporal


@pytest.fixture
def trips(cluster, project):
    return add_graphs(project, SOURCE)


async def test_50_parallel_calls_lose_no_update_and_the_state_lasts(cluster, trips):
    calls = [tool_call("take_seat", seat=str(number), user="forged") for number in range(50)]
    model = ScriptedChatClient({"Steward": [calls, "Done.", "Again."]})
    await cluster.serve(model, workflows=[trips.trip])
    result = await cluster.run(trips.trip, "Go", function_invocation_kwargs=USER)
    expected = {f"{seat} for u-17" for seat in ("0A", *range(50))}
    assert (result.text, set(result.state_of(trips.Seats).taken)) == ("51", expected)
    later = await cluster.run(trips.trip, "More", previous=result, function_invocation_kwargs=USER)
    assert (later.text, model.requests[-1].instructions) == ("52", "Seat u-17. Taken: 52.")


async def test_an_edited_call_gets_both_and_a_failed_one_shows_no_secret(cluster, trips):
    replies = [tool_call("break_seat"), tool_call("buy_seat", seat="1A"), "Done."]
    await cluster.serve(ScriptedChatClient({"Steward": replies}), workflows=[trips.trip])
    data = {**USER, "api_key": "hunter2-hunter2"}
    run = await cluster.start(trips.trip, "Go", function_invocation_kwargs=data)
    (request,) = await run.pending()
    assert request.arguments == {"seat": "1A"}
    await run.decide({request.id: Approve(arguments={"seat": "2B"})})
    assert (await run.result()).state_of(trips.Seats).taken == ["0A for u-17", "2B for u-17"]
    events = (await run.handle.fetch_history()).events
    failures = [event.activity_task_failed_event_attributes.failure.message for event in events]
    assert list(filter(None, failures)) == ["Refused ***"]


async def test_a_key_that_only_a_tool_needs_is_missed_before_any_call(cluster, trips):
    def needy(region: str = trips.from_request()) -> str: ...

    model = ScriptedChatClient({})
    await cluster.serve(model, workflows=[trips.trip], configure=lambda _: {"tools": [needy]})
    running = cluster.run(trips.trip, "Go", function_invocation_kwargs=USER)
    await failure_of(running, "ValueError: The tool needy of Steward needs 'region'")
    assert not model.requests

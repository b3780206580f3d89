"""Random conversations, with pauses, failures and odd replies, break no provider's rules."""

import asyncio

from hypothesis import given, settings
from hypothesis import strategies as st

from needlr_core import WorkflowRunError, run_workflow
from tests.core.runtime.provider.support import ODD_RESULTS
from tests.support.providers import Reply, say
from tests.support.runs import TOPOLOGIES, run_streamed, stored

CALLS = st.sampled_from(
    [
        ("handoff_to_billing", {}),
        ("refund", {"number": 7}),
        ("handoff_to_triage", {}),
        ("find_invoice", {"number": 7}),
        ("find_invoice", {"number": "seven"}),
        ("made.up", {}),
    ]
) | st.sampled_from([("refund", {"number": 8}), ("find_invoice", '{"number": ')])
ODD_CALLS = st.sampled_from([("odd_result", {"kind": kind}) for kind in ODD_RESULTS])
TEXTS = st.sampled_from(["Fine.", "", " \n", "<think>Hm</think>", "Billing: ", "Half \ud83d"])
REPLIES = st.builds(
    Reply,
    text=TEXTS,
    calls=st.lists(CALLS, max_size=2).map(tuple) | st.tuples(CALLS, ODD_CALLS),
    think=st.booleans(),
    finish=st.sampled_from(["stop"] * 8 + ["length", "filter"]),
    cut=st.sampled_from([False] * 9 + [True]),
    status=st.sampled_from([200] * 7 + [500]),
)
# What the user does next. With nothing to approve or to retry, it is always a new message.
STEPS = st.tuples(
    st.sampled_from(["approve", "deny", "write"]), st.sampled_from([run_workflow, run_streamed])
)


async def converse(service, topology, steps):
    result, failed = None, False
    for action, run in steps:
        arguments = {"message": "Go on."}
        if action != "write" and result and result.pending:
            arguments = {"decisions": {each.id: action == "approve" for each in result.pending}}
        elif action != "write" and failed:
            arguments = {}
        try:
            workflow = service.workflow(topology, **service.stateless)
            result, failed = stored(await run(workflow, previous=result, **arguments)), False
        except WorkflowRunError as error:
            result, failed = stored(error.result), True
    return result


# A seventh of the usual number, as the test runs for each of seven providers.
@settings(max_examples=settings().max_examples // 7)
@given(
    topology=st.sampled_from(TOPOLOGIES),
    replies=st.lists(REPLIES, min_size=4, max_size=8),
    steps=st.lists(STEPS, min_size=2, max_size=4),
)
def test_every_request_is_accepted(service, topology, replies, steps):
    script = iter(replies)
    service.mock.play(lambda _: next(script, say("Fine.")))
    result = asyncio.run(converse(service, topology, steps))

    # A client may refuse a conversation before it sends anything, which no mock would see.
    script = iter(())
    workflow = service.workflow(topology, **service.stateless)
    assert asyncio.run(run_workflow(workflow, "And now?", previous=result)).text == "Fine."
    assert service.mock.violations == []
    service.assert_requests_only_grow()

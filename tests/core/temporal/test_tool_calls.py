"""Tool calls have the same records, keys and threads on Temporal as in one process."""

import asyncio
import threading
from datetime import timedelta

import pytest

from needlr_core import WorkflowFactory, graph_node, idempotency_key
from needlr_core.temporal import CallPolicy
from needlr_core.testing import ScriptedChatClient, tool_call
from tests.core.temporal.support import NO_GRACE, failure_of, with_tools

pytestmark = pytest.mark.temporal


async def test_asking_again_for_an_interrupted_call_gives_its_key_after_a_replay(cluster):
    keys = []

    async def pay() -> str:
        keys.append(idempotency_key())
        if len(keys) == 1:
            await asyncio.Event().wait()
        return "Paid."

    model = ScriptedChatClient({"Billing": [*[tool_call("pay")] * 3, "Done."]})
    brief = CallPolicy(timeout=timedelta(seconds=3))
    options = {"tool_calls": brief, "max_cached_workflows": 0, **NO_GRACE}
    await cluster.serve(model, configure=with_tools(pay), **options)
    calls = (await cluster.run("billing", "Go")).turns[0].tool_calls
    assert [call.failed for call in calls] == [True, False, False]
    assert keys[0] == keys[1] != keys[2]
    assert len({call.id for call in calls}) == 3


async def test_sync_tools_have_threads_of_their_own(cluster):
    everyone = threading.Barrier(33, timeout=60)

    def find() -> str:
        everyone.wait()
        return next(iter(()))

    model = ScriptedChatClient({"Billing": [[tool_call("find")] * 33, "Nothing."]})
    await cluster.serve(model, configure=with_tools(find))
    calls = (await cluster.run("billing", "Go")).turns[0].tool_calls
    assert ([call.failed for call in calls], everyone.broken) == ([True] * 33, False)


keys = []


@graph_node("pay")
def charge() -> str:
    keys.append(idempotency_key())
    if len(keys) == 1:
        raise ConnectionError("down")
    return "Paid."


def payment(factory):
    return WorkflowFactory(ScriptedChatClient({}), agents=[charge]).create_graph_workflow("pay")


async def test_a_function_node_keeps_its_key_when_its_run_is_retried(cluster):
    await cluster.serve(ScriptedChatClient({}), workflows=[payment], max_cached_workflows=0)
    failed = await failure_of(cluster.run(payment, "Go"), "down")
    await cluster.run(payment, previous=failed)
    await cluster.run(payment, "Go")
    assert keys[0] == keys[1] != keys[2]

"""The workflow also runs without Temporal, so its test needs no server."""

import asyncio

from durable.agents import BillingAgent, TriageAgent
from durable.needlr_generated import create_triage_handoff_workflow

from needlr_core import WorkflowFactory, run_workflow
from needlr_core.testing import ScriptedChatClient, handoff, tool_call


def test_a_refund_waits_for_approval():
    script = {TriageAgent: [handoff(BillingAgent)], BillingAgent: [tool_call("refund", number=7)]}
    factory = WorkflowFactory(ScriptedChatClient(script), packages=["durable"])
    workflow = create_triage_handoff_workflow(factory)

    result = asyncio.run(
        run_workflow(workflow, "Refund 7.", function_invocation_kwargs={"customer": "c-1"})
    )

    assert [request.arguments for request in result.pending] == [{"number": 7}]

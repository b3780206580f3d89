"""Run with `python -m durable.worker`, on as many machines as you like."""

import asyncio
import os
from typing import Any

from agent_framework import SupportsChatGetResponse

from needlr_core import WorkflowFactory
from needlr_core.temporal import create_worker
from needlr_core.testing import Reply, ScriptedChatClient, handoff, tool_call

from .agents import BillingAgent, TriageAgent
from .cluster import TASK_QUEUE, connect
from .needlr_generated import create_triage_handoff_workflow

SCRIPT: dict[type, list[Reply]] = {
    TriageAgent: [handoff(BillingAgent)],
    BillingAgent: [tool_call("refund", number=7), "The money is on its way back to you."],
}


def choose_client() -> SupportsChatGetResponse[Any]:
    if all(map(os.getenv, ["OPENAI_BASE_URL", "OPENAI_API_KEY", "OPENAI_MODEL"])):
        from agent_framework.openai import OpenAIChatCompletionClient

        return OpenAIChatCompletionClient(base_url=os.environ["OPENAI_BASE_URL"])
    print("On the scripted client, which plays one refund. No model is called.", flush=True)
    return ScriptedChatClient(SCRIPT)


async def main() -> None:
    factory = WorkflowFactory(choose_client(), packages=["durable"])
    workflows = [create_triage_handoff_workflow]
    await create_worker(await connect(), factory, task_queue=TASK_QUEUE, workflows=workflows).run()


if __name__ == "__main__":
    asyncio.run(main())

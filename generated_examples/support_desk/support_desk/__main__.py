"""Run with `python -m support_desk [MESSAGE]`."""

import asyncio
import os
import sys
from typing import Any

from agent_framework import SupportsChatGetResponse

from needlr_core import (
    HandedOff,
    RunFinished,
    TextDelta,
    ToolCalled,
    TurnCompleted,
    TurnStarted,
    WorkflowFactory,
    stream_workflow,
)
from needlr_core.testing import Reply, ScriptedChatClient, handoff, tool_call

from .agents import BillingAgent, TechAgent, TriageAgent, find_invoice
from .needlr_generated import create_triage_handoff_workflow

MESSAGE = "I was charged twice for invoice 7, and I cannot log in."
SCRIPT: dict[type, list[Reply]] = {
    TriageAgent: [handoff(BillingAgent), handoff(TechAgent)],
    BillingAgent: [
        tool_call(find_invoice, number=7),
        ["The second charge is on its way back to you.", handoff(TriageAgent)],
    ],
    TechAgent: ["Use the reset link on the login page."],
}


def choose_client() -> SupportsChatGetResponse[Any]:
    if all(map(os.getenv, ["OPENAI_BASE_URL", "OPENAI_API_KEY", "OPENAI_MODEL"])):
        from agent_framework.openai import OpenAIChatCompletionClient

        print(f"== Support desk: a handoff, on the model {os.environ['OPENAI_MODEL']}")
        return OpenAIChatCompletionClient(base_url=os.environ["OPENAI_BASE_URL"])
    print("== Support desk: a handoff, on the scripted client (no model is called)")
    return ScriptedChatClient(SCRIPT)


async def main(message: str) -> None:
    factory = WorkflowFactory(choose_client(), packages=["support_desk"])
    print(f"User: {message}")
    async for event in stream_workflow(create_triage_handoff_workflow(factory), message):
        match event:
            case TurnStarted():
                print(f"{event.agent_id}: ", end="")
            case TextDelta():
                print(event.text, end="", flush=True)
            case ToolCalled(tool_call=call):
                print(f"[{call.name}({call.arguments}) -> {call.result}] ", end="")
            case HandedOff():
                print(f"[hands off to {event.target}]", end="")
            case TurnCompleted():
                print()
            case RunFinished():
                print(f"Stopped: {event.result.stop_reason}\n")


if __name__ == "__main__":
    asyncio.run(main(" ".join(sys.argv[1:]) or MESSAGE))

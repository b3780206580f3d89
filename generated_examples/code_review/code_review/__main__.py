"""Run with `python -m code_review [MESSAGE]`."""

import asyncio
import os
import sys
from typing import Any

from agent_framework import SupportsChatGetResponse

from needlr_core import WorkflowFactory, run_workflow
from needlr_core.testing import ScriptedChatClient

from .needlr_generated import create_code_review_group_chat_workflow

MESSAGE = "Write a Python function that averages a list."
SCRIPT = {
    "AuthorAgent": [
        "def mean(xs): return sum(xs) / len(xs)",
        "def mean(xs): return sum(xs) / len(xs) if xs else None",
    ],
    "ReviewerAgent": [
        "NOT APPROVED: an empty list divides by zero.",
        "That covers it.\n**APPROVED**",
    ],
}


def choose_client() -> SupportsChatGetResponse[Any]:
    if all(map(os.getenv, ["OPENAI_BASE_URL", "OPENAI_API_KEY", "OPENAI_MODEL"])):
        from agent_framework.openai import OpenAIChatCompletionClient

        print(f"== Code review: a group chat, on the model {os.environ['OPENAI_MODEL']}")
        return OpenAIChatCompletionClient(base_url=os.environ["OPENAI_BASE_URL"])
    print("== Code review: a group chat, on the scripted client (no model is called)")
    return ScriptedChatClient(SCRIPT)


async def main(message: str) -> None:
    factory = WorkflowFactory(choose_client(), packages=["code_review"])
    result = await run_workflow(
        create_code_review_group_chat_workflow(factory, max_iterations=6), message
    )
    print(f"User: {message}")
    for turn in result.turns:
        print(f"{turn.agent_id}: {turn.text}")
    cause = f", {by.condition} on {by.agent_id}" if (by := result.stopped_by) else ""
    print(f"Stopped: {result.stop_reason}{cause}\n")


if __name__ == "__main__":
    asyncio.run(main(" ".join(sys.argv[1:]) or MESSAGE))

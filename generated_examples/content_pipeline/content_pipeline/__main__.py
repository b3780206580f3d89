"""Run with `python -m content_pipeline [MESSAGE]`."""

import asyncio
import os
import sys
from typing import Any

from agent_framework import SupportsChatGetResponse

from needlr_core import StopReason, WorkflowFactory, run_workflow
from needlr_core.testing import ScriptedChatClient

from .needlr_generated import create_content_pipeline_sequential_workflow

MESSAGE = "Write about the Great Wall of China."
SCRIPT = {
    "WriterAgent": ["The Great Wall is long. You can see it from the Moon."],
    "FactCheckerAgent": ["It cannot be seen from the Moon.\nREJECTED"],
}


def choose_client() -> SupportsChatGetResponse[Any]:
    if all(map(os.getenv, ["OPENAI_BASE_URL", "OPENAI_API_KEY", "OPENAI_MODEL"])):
        from agent_framework.openai import OpenAIChatCompletionClient

        print(f"== Content: a pipeline, on the model {os.environ['OPENAI_MODEL']}")
        return OpenAIChatCompletionClient(base_url=os.environ["OPENAI_BASE_URL"])
    print("== Content: a pipeline, on the scripted client (no model is called)")
    return ScriptedChatClient(SCRIPT)


async def main(message: str) -> None:
    factory = WorkflowFactory(choose_client(), packages=["content_pipeline"])
    result = await run_workflow(create_content_pipeline_sequential_workflow(factory), message)
    print(f"User: {message}")
    for turn in result.turns:
        print(f"{turn.agent_id}: {turn.text}")
    if result.stop_reason is StopReason.COMPLETED:
        print(f"Answer: {result.answer}")
    cause = f", {by.condition} on {by.agent_id}" if (by := result.stopped_by) else ""
    print(f"Stopped: {result.stop_reason}{cause}\n")


if __name__ == "__main__":
    asyncio.run(main(" ".join(sys.argv[1:]) or MESSAGE))

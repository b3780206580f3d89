"""Run with `python -m research [MESSAGE]`."""

import asyncio
import os
import sys
from typing import Any

from agent_framework import SupportsChatGetResponse

from needlr_core import StopReason, WorkflowFactory, run_workflow
from needlr_core.testing import ScriptedChatClient

from .agents import Plan, Verdict
from .needlr_generated import create_research_graph_workflow

MESSAGE = "How do honey bees survive the winter?"


def choose_client() -> SupportsChatGetResponse[Any]:
    if all(map(os.getenv, ["OPENAI_BASE_URL", "OPENAI_API_KEY", "OPENAI_MODEL"])):
        from agent_framework.openai import OpenAIChatCompletionClient

        print(f"== Research: a graph, on the model {os.environ['OPENAI_MODEL']}")
        return OpenAIChatCompletionClient(base_url=os.environ["OPENAI_BASE_URL"])
    print("== Research: a graph, on the scripted client (no model is called)")
    return ScriptedChatClient(
        {
            "PlannerAgent": [Plan(questions=["How do bees keep warm?", "What do they eat?"])],
            "ResearcherAgent": ["They form a cluster and shiver.", "They eat stored honey."],
            "WriterAgent": [
                "Bees sleep until spring.",
                "Bees shiver in a cluster, and live on their honey.",
            ],
            "CriticAgent": [
                Verdict(approved=False, advice="The research does not say that they sleep."),
                Verdict(approved=True, advice="None."),
            ],
        }
    )


async def main(message: str) -> None:
    factory = WorkflowFactory(choose_client(), packages=["research"])
    result = await run_workflow(create_research_graph_workflow(factory), message)
    print(f"User: {message}")
    for turn in result.turns:
        item = "" if turn.item is None else f" (item {turn.item})"
        again = "" if turn.round == 1 else f" (round {turn.round})"
        print(f"{turn.agent_id}{item}{again}: {turn.text}")
    if result.stop_reason is StopReason.COMPLETED:
        print(f"Answer: {result.answer}")
    print(f"Stopped: {result.stop_reason}\n")


if __name__ == "__main__":
    asyncio.run(main(" ".join(sys.argv[1:]) or MESSAGE))

"""Run with `python -m planner [PORT]`, and open the address that it prints."""

import os
import sys
from typing import Any

import uvicorn
from agent_framework import SupportsChatGetResponse

from needlr_core import WorkflowFactory
from needlr_core.testing import Reply, ScriptedChatClient

from .agents import DispatcherAgent, StrategistAgent
from .app import create_app
from .flow import Mission, Robot, create_flow

SCRIPT: dict[type, list[Reply]] = {
    StrategistAgent: ["Take the parcel to the lab.", "The radio dropped out, so try again."],
    DispatcherAgent: ["Lab <b>2</b>", "Lab <b>2</b>"],
}


def choose_client() -> SupportsChatGetResponse[Any]:
    if all(map(os.getenv, ["OPENAI_BASE_URL", "OPENAI_API_KEY", "OPENAI_MODEL"])):
        from agent_framework.openai import OpenAIChatCompletionClient

        return OpenAIChatCompletionClient(base_url=os.environ["OPENAI_BASE_URL"])
    print("On the scripted client. No model is called.")
    return ScriptedChatClient(SCRIPT)


if __name__ == "__main__":
    graph = create_flow(WorkflowFactory(choose_client(), packages=["planner"]), Robot())
    app = create_app(graph, Mission("Deliver the parcel to the lab."))
    uvicorn.run(app, host="127.0.0.1", port=int(sys.argv[1]) if sys.argv[1:] else 8000)

"""Run with `python -m support_api [PORT]`. The tokens are `token-1` and `token-2`."""

import os
import sys
from pathlib import Path
from typing import Any

import uvicorn
from agent_framework import SupportsChatGetResponse

from needlr_core.testing import Reply, ScriptedChatClient, handoff, tool_call

from .agents import BillingAgent, TriageAgent
from .app import create_app

USERS = {"token-1": "customer-1", "token-2": "customer-2"}
SCRIPT: dict[type, list[Reply]] = {
    TriageAgent: [handoff(BillingAgent)],
    BillingAgent: [
        tool_call("find_invoice", number=7),
        ["I can refund that.", tool_call("refund", number=7)],
        "That is settled.",
    ],
}


def choose_client() -> SupportsChatGetResponse[Any]:
    if all(map(os.getenv, ["OPENAI_BASE_URL", "OPENAI_API_KEY", "OPENAI_MODEL"])):
        from agent_framework.openai import OpenAIChatCompletionClient
        from openai import AsyncOpenAI

        # Set the timeout on the client: a run that fails this way keeps its finished turns.
        sdk = AsyncOpenAI(base_url=os.environ["OPENAI_BASE_URL"], timeout=30, max_retries=2)
        return OpenAIChatCompletionClient(async_client=sdk)
    print("On the scripted client, which plays one refund of invoice 7. No model is called.")
    return ScriptedChatClient(SCRIPT)


if __name__ == "__main__":
    app = create_app(choose_client(), Path("support.db"), USERS)
    uvicorn.run(app, host="127.0.0.1", port=int(sys.argv[1]) if sys.argv[1:] else 8000)

"""Run with `python -m support_api [PORT]`. The names and passwords are in `CALLERS`."""

import os
import sys
from pathlib import Path
from typing import Any

import uvicorn
from agent_framework import SupportsChatGetResponse

from needlr_core.testing import Reply, ScriptedChatClient, delegate, handoff, tool_call
from needlr_core.web import Caller

from .agents import ClaimsAgent, Customer, TriageAgent
from .app import create_desk
from .claims import Assessment, Claim, DamageAssessor, Estimate, Intake, PolicyAssessor
from .tools import ClaimTools

CALLERS = {
    ("customer-1", "demo"): Caller("customer-1"),
    ("customer-2", "demo"): Caller("customer-2"),
    ("reviewer", "demo"): Caller("reviewer", is_reviewer=True),
}
SCRIPT: dict[type, list[Reply]] = {
    TriageAgent: [handoff(ClaimsAgent)],
    ClaimsAgent: [
        delegate(Customer, "Which invoice is it, and how much do you claim?"),
        delegate(Assessment, "The lamp on invoice 7 came broken. The claim is 4900 cents."),
        ["We can offer 3000 cents.", tool_call(ClaimTools.pay_claim, invoice=7, cents=3000)],
        "That is settled.",
    ],
    Intake: [Claim(invoice=7, damage="The lamp came broken.", cents=4900)],
    DamageAssessor: [Estimate(cents=3000, reason="It needs a new shade.")],
    PolicyAssessor: [Estimate(cents=4900, reason="Damage in delivery is covered.")],
}


def choose_client() -> SupportsChatGetResponse[Any]:
    if all(map(os.getenv, ["OPENAI_BASE_URL", "OPENAI_API_KEY", "OPENAI_MODEL"])):
        from agent_framework.openai import OpenAIChatCompletionClient
        from openai import AsyncOpenAI

        sdk = AsyncOpenAI(base_url=os.environ["OPENAI_BASE_URL"], timeout=30, max_retries=2)
        return OpenAIChatCompletionClient(async_client=sdk)
    print("On the scripted client, which plays one claim on invoice 7. No model is called.")
    return ScriptedChatClient(SCRIPT)


if __name__ == "__main__":
    app = create_desk(choose_client(), Path(), CALLERS)
    uvicorn.run(app, host="127.0.0.1", port=int(sys.argv[1]) if sys.argv[1:] else 8000)

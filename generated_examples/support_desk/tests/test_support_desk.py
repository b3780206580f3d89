import asyncio

from support_desk.agents import BillingAgent, TechAgent, TriageAgent, find_invoice
from support_desk.needlr_generated import create_triage_handoff_workflow

from needlr_core import WorkflowFactory, run_workflow
from needlr_core.testing import ScriptedChatClient, handoff, tool_call


def ask(message, script):
    factory = WorkflowFactory(ScriptedChatClient(script), packages=["support_desk"])
    return asyncio.run(run_workflow(create_triage_handoff_workflow(factory), message))


def test_billing_looks_up_the_invoice():
    script = {
        TriageAgent: [handoff(BillingAgent)],
        BillingAgent: [tool_call(find_invoice, number=7), "We will pay it back."],
    }
    result = ask("I was charged twice.", script)
    assert "charged twice on 3 May" in result.turns[1].tool_calls[0].result


def test_a_login_problem_goes_to_tech():
    script = {TriageAgent: [handoff(TechAgent)], TechAgent: ["Use the reset link."]}
    assert ask("I cannot log in.", script).answer == "Use the reset link."


def test_billing_hands_back_what_is_not_billing():
    script = {
        TriageAgent: [handoff(BillingAgent), "We open at nine."],
        BillingAgent: [handoff(TriageAgent)],
    }
    assert ask("When can I pay in the shop?", script).answer == "We open at nine."

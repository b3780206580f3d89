import asyncio

import pytest
from support_api.agents import BillingAgent, ClaimsAgent, Customer, TriageAgent
from support_api.claims import Assessment, Claim, DamageAssessor, Estimate, Intake, PolicyAssessor
from support_api.ledger import Ledger
from support_api.needlr_generated import create_triage_handoff_workflow

from needlr_core import WorkflowFactory, run_workflow
from needlr_core.testing import ScriptedChatClient, delegate, handoff


@pytest.fixture
def ask(tmp_path):
    def ask(message, script):
        ledger = Ledger(tmp_path / "support.db")
        factory = WorkflowFactory(
            ScriptedChatClient(script), packages=["support_api"], resolve=lambda cls: cls(ledger)
        )
        workflow, data = create_triage_handoff_workflow(factory), {"user": "customer-1"}
        return asyncio.run(run_workflow(workflow, message, function_invocation_kwargs=data))

    return ask


@pytest.mark.parametrize("colleague", [BillingAgent, ClaimsAgent])
def test_a_colleague_hands_back_what_is_not_theirs(ask, colleague):
    script = {TriageAgent: [handoff(colleague), "At nine."], colleague: [handoff(TriageAgent)]}
    assert ask("When do you open?", script).answer == "At nine."


def test_the_customer_is_asked_for_what_is_missing(ask):
    script = {TriageAgent: [handoff(ClaimsAgent)], ClaimsAgent: [delegate(Customer, "Which one?")]}
    (question,) = ask("My lamp came broken.", script).questions
    assert question.text == "Which one?"


@pytest.mark.parametrize(("claimed", "offered"), [(4900, 3000), (1000, 1000)])
def test_the_offer_is_the_lowest_of_the_claim_and_the_estimates(ask, claimed, offered):
    script = {
        TriageAgent: [handoff(ClaimsAgent)],
        ClaimsAgent: [delegate(Assessment, "The lamp on invoice 7."), "Here is our offer."],
        Intake: [Claim(invoice=7, damage="The lamp came broken.", cents=claimed)],
        DamageAssessor: [Estimate(cents=3000, reason="It needs a new shade.")],
        PolicyAssessor: [Estimate(cents=4900, reason="It is covered.")],
    }
    (call,) = ask("My lamp came broken.", script).turns[-1].tool_calls
    assert Estimate.model_validate_json(call.result).cents == offered

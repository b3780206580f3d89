import asyncio

from code_review.agents import AuthorAgent, ReviewerAgent
from code_review.needlr_generated import create_code_review_group_chat_workflow

from needlr_core import StopReason, WorkflowFactory, run_workflow
from needlr_core.testing import ScriptedChatClient


def review(verdict):
    client = ScriptedChatClient({AuthorAgent: ["Code."] * 2, ReviewerAgent: [verdict] * 2})
    factory = WorkflowFactory(client, packages=["code_review"])
    workflow = create_code_review_group_chat_workflow(factory, max_iterations=4)
    return asyncio.run(run_workflow(workflow, "Average a list."))


def test_an_approval_ends_the_chat():
    result = review("That is right.\nAPPROVED")
    assert (result.stop_reason, len(result.turns)) == (StopReason.CONDITION, 2)


def test_a_refusal_goes_back_to_the_author():
    result = review("NOT APPROVED")
    assert (result.stop_reason, len(result.turns)) == (StopReason.MAX_ITERATIONS, 4)

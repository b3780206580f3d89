import asyncio

from content_pipeline.agents import FactCheckerAgent, PublisherAgent, WriterAgent
from content_pipeline.needlr_generated import create_content_pipeline_sequential_workflow

from needlr_core import StopReason, WorkflowFactory, run_workflow
from needlr_core.testing import ScriptedChatClient


def write(check):
    script = {WriterAgent: ["A draft."], FactCheckerAgent: [check], PublisherAgent: ["A headline."]}
    factory = WorkflowFactory(ScriptedChatClient(script), packages=["content_pipeline"])
    return asyncio.run(run_workflow(create_content_pipeline_sequential_workflow(factory), "Bees"))


def test_a_true_draft_is_published():
    assert write("It is true.").answer == "A headline."


def test_a_false_draft_is_not_published():
    result = write("It is false.\nREJECTED")
    assert result.stop_reason is StopReason.CONDITION
    assert result.turns[-1].agent_id == "FactCheckerAgent"

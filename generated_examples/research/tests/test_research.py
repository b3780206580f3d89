import asyncio

from research.agents import CriticAgent, Plan, PlannerAgent, ResearcherAgent, Verdict, WriterAgent
from research.needlr_generated import create_research_graph_workflow

from needlr_core import StopReason, WorkflowFactory, run_workflow
from needlr_core.testing import ScriptedChatClient


def research(*, approved):
    script = {
        PlannerAgent: [Plan(questions=["Why?", "How?"])],
        ResearcherAgent: ["Because.", "Like so."],
        WriterAgent: ["Draft 1.", "Draft 2.", "Draft 3."],
        CriticAgent: [Verdict(approved=approved, advice="Be brief.")] * 3,
    }
    factory = WorkflowFactory(ScriptedChatClient(script), packages=["research"])
    return asyncio.run(run_workflow(create_research_graph_workflow(factory), "Bees"))


def test_an_approved_report_is_published():
    assert research(approved=True).answer == "Published: Draft 1."


def test_a_refused_report_is_written_again_and_never_published():
    result = research(approved=False)
    assert result.stop_reason is StopReason.MAX_ITERATIONS
    assert [turn.round for turn in result.turns if turn.agent_id == "WriterAgent"] == [1, 2, 3]
    assert "publish" not in [turn.agent_id for turn in result.turns]

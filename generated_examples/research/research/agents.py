from pydantic import BaseModel

from needlr_core import Returns, agent, edge_from, graph_node, loops_to, output_of

GRAPH = "research"


class Plan(BaseModel):
    questions: list[str]


class Verdict(BaseModel):
    approved: bool
    advice: str


@agent(instructions="Split the topic into at most three short questions.")
@graph_node(GRAPH)
class PlannerAgent(Returns[Plan]): ...


@agent(instructions="Answer the question in one sentence.")
@graph_node(GRAPH, after=edge_from(PlannerAgent).each(lambda plan: plan.questions, limit=3))
class ResearcherAgent: ...


@agent(instructions="Write a short report from the research. Follow the critic's advice.")
@graph_node(GRAPH, after=ResearcherAgent)
class WriterAgent: ...


@agent(instructions="Approve the report only if it agrees with the research. Give brief advice.")
@graph_node(GRAPH, after=WriterAgent, sees=[ResearcherAgent])
@loops_to(GRAPH, WriterAgent, when=lambda verdict: not verdict.approved, max_rounds=3)
class CriticAgent(Returns[Verdict]): ...


# If the critic still refuses in the last round, nothing is published.
@graph_node(GRAPH, after=edge_from(CriticAgent).when(lambda verdict: verdict.approved))
def publish(report: str = output_of(WriterAgent)) -> str:
    return f"Published: {report}"

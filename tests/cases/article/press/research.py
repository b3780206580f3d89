from needlr_core import Returns, agent, edge_from, graph_node

from .models import Note, Plan


@agent(instructions="Plan the article.")
@graph_node("article")
class Planner(Returns[Plan]): ...


@agent(instructions="Research one topic.")
@graph_node("article", after=edge_from(Planner).each(lambda plan: plan.topics, limit=4))
class Researcher(Returns[Note]): ...


@agent(instructions="Check the law.")
@graph_node("article", after=edge_from(Planner).when(lambda plan: plan.risky), optional=True)
class Lawyer: ...


FINDINGS = [Researcher, Lawyer]

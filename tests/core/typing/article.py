"""Input for the type checkers. They must report each line that ends in `# wrong`, and no other."""

from typing import assert_type

from pydantic import BaseModel

from needlr_core import (
    Returns,
    WorkflowResult,
    agent,
    edge_from,
    graph_node,
    loops_to,
    output_of,
    outputs_of,
    sent_back,
)


class Plan(BaseModel):
    topics: list[str]
    risky: bool


class Note(BaseModel):
    fact: str


class Verdict(BaseModel):
    approved: bool


@agent(instructions="Plan the article.")
@graph_node("article")
class Planner(Returns[Plan]): ...


@agent(instructions="Research one topic.")
@graph_node("article", after=edge_from(Planner).each(lambda plan: plan.topics, limit=4))
class Researcher(Returns[Note]): ...


@agent(instructions="Check the law.")
@graph_node("article", after=edge_from(Planner).when(lambda plan: plan.risky), optional=True)
class Lawyer: ...


EXPERTS = [Researcher, Lawyer]


@graph_node("article", after=EXPERTS)
def brief(
    notes: list[Note] = outputs_of(Researcher), advice: list[str] = outputs_of(Lawyer)
) -> str:
    return "+".join([*(note.fact for note in notes), *advice])


@agent(instructions="Write it.")
@graph_node("article", after=brief)
class Writer: ...


@agent(instructions="Judge it.")
@graph_node("article", after=Writer)
@loops_to("article", Writer, when=lambda verdict: not verdict.approved, max_rounds=3)
class Critic(Returns[Verdict]): ...


@graph_node("article", after=edge_from(Critic).when(lambda verdict: verdict.approved))
async def publish(draft: str = output_of(Writer), *, user: str) -> str:
    return f"{draft} by {user}"


# The rest is only for the type checkers. The graph above also runs, in test_article.py.
SOURCES = [Planner, brief, edge_from(Critic).otherwise()]


@graph_node("article", after=SOURCES, sees=[Planner, brief])
async def judge(earlier: list[Verdict] = sent_back(), plan: Plan = output_of(Planner)) -> Verdict:
    return Verdict(approved=plan.risky or not earlier)


class Collector(Returns[list[Note]]): ...


def takes_lists(
    notes: list[Note] = output_of(Collector), batches: list[list[Note]] = outputs_of(Collector)
) -> None: ...


async def the_decorators_keep_the_types() -> None:
    assert_type(brief([], []), str)
    assert_type(await publish("text", user="me"), str)
    assert_type(Planner(), Planner)


def the_result_knows_the_types(result: WorkflowResult) -> None:
    assert_type(result.output_of(Planner), Plan)
    assert_type(result.output_of(Writer), str)
    assert_type(result.output_of(brief), str)
    assert_type(result.output_of(judge), Verdict)
    assert_type(result.outputs_of(Researcher), list[Note])
    assert_type(result.output_of(Collector), list[Note])
    assert_type(result.outputs_of(Collector), list[list[Note]])
    print(result.output_of(Planner).riskey)  # wrong
    _texts: list[str] = result.outputs_of(Collector)  # wrong


edge_from(Planner).when(lambda plan: plan.riskey)  # wrong
edge_from(Planner).each(lambda plan: plan.topcis)  # wrong
edge_from(Planner).each(lambda plan: plan.risky)  # wrong
edge_from(Writer).when(lambda text: text.approved)  # wrong
edge_from(brief).when(lambda text: text.approved)  # wrong
edge_from(judge).when(lambda verdict: verdict.aproved)  # wrong
graph_node("article", after=edge_from(Planner).when(lambda plan: plan.riskey))  # wrong
graph_node("article", after=[Writer, edge_from(Planner).when(lambda plan: plan.riskey)])  # wrong
graph_node("article", after=edge_from(Planner))  # wrong
graph_node("article", join="any")  # wrong
loops_to("article", "Writer", when=bool, max_rounds=3)  # wrong


def wrong_parameters(
    of_a_model: Note = output_of(Planner),  # wrong
    of_text: Plan = output_of(Writer),  # wrong
    of_a_function: int = output_of(brief),  # wrong
    of_an_async_function: str = output_of(judge),  # wrong
    text_of_a_model: str = output_of(Planner),  # wrong
    not_a_list: Note = outputs_of(Researcher),  # wrong
    of_other_items: list[Plan] = outputs_of(Researcher),  # wrong
    texts_of_models: list[str] = outputs_of(Researcher),  # wrong
    one_of_a_list: Note = output_of(Collector),  # wrong
    texts_of_a_list: list[str] = output_of(Collector),  # wrong
    flattened: list[Note] = outputs_of(Collector),  # wrong
    texts_of_lists: list[str] = outputs_of(Collector),  # wrong
    not_the_history: Verdict = sent_back(),  # wrong
) -> None: ...

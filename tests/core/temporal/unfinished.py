"""Graphs whose work is never approved. Tests write them to `shop/graphs.py`, after `graphs`."""

SOURCE = """
@graph_node("refused")
def draft() -> str:
    return "A bad draft."

@graph_node("refused", after=draft)
@loops_to("refused", draft, when=lambda approved: not approved, max_rounds=2)
def judge() -> bool:
    return False

@graph_node("refused", after=judge, answer=True)
def publish(text: str = output_of(draft)) -> str:
    agents.calls.append(("publish", text))
    return text

@graph_node("refused", after=draft)
def file_away(text: str) -> None:
    agents.calls.append(("file_away", text))

@agent(instructions="Author.")
@group_chat_member("revise", 1)
class Author: ...

@agent(instructions="Reviewer.")
@group_chat_member("revise", 2)
@agent_termination_condition(KeywordTerminationCondition, "APPROVED")
class Reviewer: ...

@subworkflow(group_chat="revise", max_iterations=2, output_from=Author)
@graph_node("unfinished")
class Revision: ...

@graph_node("unfinished", after=edge_from(Revision).when(lambda text: "draft" in text))
def post(text: str) -> str:
    agents.calls.append(("post", text))
    return text

def refused(factory):
    return factory.create_graph_workflow("refused")

def unfinished(factory):
    return factory.create_graph_workflow("unfinished")
"""
NAMES = ("refused", "unfinished")


def reply_to(body):
    return "A bad draft." if body["messages"][0]["content"].startswith("Author") else "Rejected."

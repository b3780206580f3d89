"""A graph with a subworkflow, a moderator, delegates and people. Tests add it to `shop.graphs`."""

import json

from needlr_core import Approve, Deny
from tests.support.openai_server import Call

SOURCE = """
from pydantic import BaseModel, Field
from needlr_core import *
from . import agents

class Consent(BaseModel):
    percent: int = Field(le=100)

@human
class Customer: ...

@human
@graph_node("case")
class Manager(Returns[Consent]): ...

@agent(instructions="Payer.", tools=[agents.find_invoice, agents.refund])
class Payer: ...

@agent(instructions="Clerk.")
@delegates_to(Payer)
@delegates_to(Customer)
@group_chat_member("office", 1)
class Clerk: ...

@agent(instructions="Intern.")
@group_chat_member("office", 2)
class Intern: ...

@agent(instructions="Chair.")
@group_chat_moderator("office")
class Chair: ...

@subworkflow(group_chat="office", output_from=Clerk)
@graph_node("case")
class Office: ...

@graph_node("case", after=[Office, Manager])
def close(report: str = output_of(Office), consent: Consent = output_of(Manager)) -> str:
    agents.calls.append(("close", consent.percent))
    return report

def case(factory):
    return factory.create_graph_workflow("case")
"""


def reply_to(body):
    """The model of `case`. A reply depends on its request alone, so timing cannot change it."""
    instructions, *messages = body["messages"]
    results = [each["content"] for each in messages if each["role"] == "tool"]
    match instructions["content"].split(".")[0], len(results):
        case "Chair", _:
            return "Closed." if "Clerk:" in json.dumps(messages) else Call("handoff_to_clerk")
        case "Clerk", 0:
            tasks = [("payer", "7"), ("payer", "8"), ("customer", "Which card?")]
            return [Call(f"ask_{name}", json.dumps({"task": task})) for name, task in tasks]
        case "Payer", 0 | 1:
            name = "refund" if results else "find_invoice"
            return Call(name, json.dumps({"number": int(messages[0]["content"])}))
        case "Payer", _:
            return results[-1]
    return " | ".join(results)


def responses(requests, questions):
    """What the people say to the one pause of `case`."""
    seven, eight = requests
    said = {"Customer": "Visa", "Manager": {"percent": 50}}
    return {
        "decisions": {seven.id: Approve(arguments={"number": 70}), eight.id: Deny("Too old.")},
        "answers": {each.id: said[each.agent_id] for each in questions},
    }

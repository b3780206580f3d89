"""A graph with a map, a race, a loop and approvals. Tests write it to `shop/graphs.py`."""

import json

from tests.support.openai_server import Call

SOURCE = """
import asyncio
from pydantic import BaseModel
from needlr_core import *
from . import agents

class Order(BaseModel):
    customer: str

class Invoice(BaseModel):
    number: int

class Plan(BaseModel):
    invoices: list[Invoice]

class Verdict(BaseModel):
    approved: bool

@graph_node("claims")
def intake(order: Order) -> str:
    agents.calls.append(("intake", order.customer))
    return order.customer

@agent(instructions="Planner.")
@graph_node("claims", after=intake)
class Planner(Returns[Plan]): ...

@agent(instructions="Refunder.", tools=[agents.refund])
@graph_node("claims", after=edge_from(Planner).each(lambda plan: plan.invoices))
class Refunder: ...

@graph_node("claims", after=edge_from(Planner).each(lambda plan: plan.invoices))
async def price(invoice: Invoice) -> int:
    agents.calls.append(("price", invoice.number))
    return invoice.number * 10

@graph_node("claims", after=price)
async def cache(prices: list[int]) -> int:
    return sum(prices)

@graph_node("claims", after=price)
async def archive() -> int:
    await asyncio.Event().wait()

@graph_node("claims", after=[cache, archive], join="race")
def total(first: int) -> int:
    agents.calls.append(("total", first))
    return first

@agent(instructions="Writer.")
@graph_node("claims", after=[Refunder, total])
class Writer: ...

@agent(instructions="Critic.")
@graph_node("claims", after=Writer)
@loops_to("claims", Writer, when=lambda verdict: not verdict.approved, max_rounds=3)
class Critic(Returns[Verdict]): ...

@graph_node("claims", after=edge_from(Critic).when(lambda verdict: verdict.approved))
def send(draft: str = output_of(Writer), *, user: str) -> str:
    agents.calls.append(("send", user))
    return f"{draft}, from {user}"

def claims(factory):
    return factory.create_graph_workflow("claims")
"""
USER = {"user": "support"}
ORDER = '{"customer":"c-1"}'


def reply_to(body):
    """The model of `claims`. A reply depends on its request alone, so timing cannot change it."""
    instructions, *messages = body["messages"]
    last = messages[-1]
    number = 1 + sum(each["role"] == "assistant" for each in messages)
    match instructions["content"].split(".")[0]:
        case "Planner":
            return '{"invoices": [{"number": 7}, {"number": 8}]}' if number > 1 else "Not JSON"
        case "Refunder":
            return last["content"] if last["role"] == "tool" else Call("refund", last["content"])
        case "Writer":
            return f"Draft {number}"
    return json.dumps({"approved": number > 1})

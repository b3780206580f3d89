"""Stored runs with a graph whose root takes a model were made with this cast, so keep its names."""

from pydantic import BaseModel

from needlr_core import WorkflowFactory, agent, delegates_to, graph_node, human, subworkflow
from needlr_core.testing import ScriptedChatClient


class Order(BaseModel):
    count: int


@graph_node("price")
async def price(order: Order) -> int:
    return order.count * 30


@human
@graph_node("price", after=price)
class Boss: ...


@subworkflow(graph="price")
class Pricing: ...


@agent
@delegates_to(Pricing)
class Seller: ...


def factory_with(*replies):
    client = ScriptedChatClient({Seller: replies})
    return WorkflowFactory(client, agents=[price, Boss, Pricing, Seller])

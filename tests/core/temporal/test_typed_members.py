"""Outputs of any type, typed delegates, and subworkflows as the members of a conversation."""

import asyncio
import inspect

import pytest

from needlr_core.testing import ScriptedChatClient, delegate, handoff
from tests.core.temporal.support import add_graphs, replay, save_history
from tests.support import pricing
from tests.support.projects import REPOSITORY
from tests.support.runs import nesting

SOURCE = """
from typing import Literal
from pydantic import BaseModel
from needlr_core import *
from .agents import calls

class Order(BaseModel):
    count: int

@graph_node("price")
def price(order: Order) -> int:
    calls.append(("price", idempotency_key()))
    return order.count * 2

@subworkflow(graph="price")
@sequence_member("sale", 2)
class Pricing(Returns[int]): ...

@agent
@delegates_to(Pricing)
@sequence_member("sale", 1)
class Seller(Returns[Order]): ...

@human
@sequence_member("sale", 3)
class Boss(Returns[Literal["yes", "no"]]): ...

@agent
@sequence_member("sale", 4)
class Packer(Returns[list[Order]]): ...

@subworkflow(pipeline="sale")
class Sale(Returns[list[Order]]): ...

@agent
@handoffs_to(Sale)
class Door: ...

def case(factory):
    return factory.create_handoff_workflow(Door)
"""


@pytest.mark.temporal
async def test_a_handoff_to_a_pipeline_with_typed_members(cluster, shop, project):
    sale = add_graphs(project, SOURCE)
    script = {
        "Door": [handoff("Sale")],
        "Seller": [delegate("Pricing", sale.Order(count=1)), sale.Order(count=4)],
        "Packer": ["[[", '[{"count": 4}]'],
    }
    await cluster.serve(ScriptedChatClient(script), workflows=[sale.case])
    run = await cluster.start(sale.case, "Lamps, please.")
    (question,) = await run.questions()
    await run.decide(answers={question.id: "yes"})
    result = await asyncio.wait_for(run.result(), 120)

    assert (result.outputs_of(sale.Pricing), result.output_of(sale.Boss)) == ([2, 8], "yes")
    assert result.answer == result.output_of(sale.Sale) == [sale.Order(count=4)]
    assert nesting(result)[-2:] == [("Packer", "Sale"), ("Sale", None)]
    assert len(set(shop.module.calls)) == len(shop.module.calls) == 2
    saved = await save_history(run, project)
    outcome = await asyncio.to_thread(replay, project, saved, seed=1)
    assert outcome == {"history_v2/run": "NoneType", "calls": "0"}


def test_a_history_of_format_2_that_gives_a_task_to_a_typed_delegate_replays(shop, project):
    """Its first task is the model's JSON. Its second is prose, which fails the run."""
    helper = "def case(factory):\n    return factory.create_delegation_workflow(Seller)\n"
    add_graphs(project, inspect.getsource(pricing) + helper)
    outcome = replay(project, REPOSITORY / "tests/fixtures/typed_delegate", seed=1)
    assert outcome == {"history_v2/run": "NoneType", "calls": "0"}

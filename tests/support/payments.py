"""A clerk who pays, in each kind of place where an agent can work."""

import asyncio
from dataclasses import dataclass, field
from typing import Annotated

from agent_framework import tool
from pydantic import Field

from needlr_core import (
    WorkflowFactory,
    agent,
    delegates_to,
    graph_node,
    sequence_member,
    subworkflow,
)
from needlr_core.testing import ScriptedChatClient, delegate, tool_call
from tests.support.graphs import forever
from tests.support.runs import results_in

PLACES = ["pipeline", "graph", "delegate", "subworkflow"]


def pay(amount=100):
    return tool_call("pay", amount=amount, to="Ann")


def look(number=1):
    return tool_call("look", number=number)


def let_an_hour_pass():
    """Move the event loop's clock, so that no test depends on the machine's speed."""
    loop = asyncio.get_running_loop()
    clock = loop.time
    loop.time = lambda: clock() + 3600


async def hang_for_an_hour():
    let_an_hour_pass()
    await forever()


@dataclass
class Office:
    """Clerk works in `place`. As a delegate, it is asked by Boss, who then says "Done."."""

    place: str
    ran: list = field(default_factory=list)

    def play(self, *replies):
        boss = [delegate("Clerk", "Pay Ann."), "Done."]
        self.client = ScriptedChatClient({"Clerk": replies, "Boss": boss})

    @property
    def overhead(self):
        """The model calls, and the tool calls, that come before Clerk's turn."""
        return int(self.place == "delegate")

    @property
    def requests(self):
        return [each for each in self.client.requests if each.agent_id == "Clerk"]

    @property
    def told(self):
        """The tool results in Clerk's last request."""
        return results_in(self.requests[-1])

    def workflow(self, middleware=(), **options):
        @tool(approval_mode="always_require")
        async def pay(amount: Annotated[int, Field(gt=0)], to: str) -> str:
            self.ran.append(("pay", amount, to))
            return f"paid {amount}"

        async def look(number: int) -> str:
            self.ran.append(("look", number))
            return f"found {number}"

        async def hang() -> str:
            self.ran.append(("hang",))
            return await hang_for_an_hour()

        @agent(instructions="Pay.", tools=[pay, look, hang], middleware=list(middleware))
        @sequence_member("payment", 1)
        @graph_node("graph")
        class Clerk: ...

        @agent(instructions="Lead.")
        @delegates_to(Clerk)
        class Boss: ...

        @subworkflow(pipeline="payment")
        @graph_node("subworkflow")
        class Payment: ...

        factory = WorkflowFactory(self.client, agents=[Clerk, Boss, Payment])
        if self.place == "pipeline":
            return factory.create_sequential_workflow("payment", **options)
        if self.place == "delegate":
            return factory.create_delegation_workflow(Boss, **options)
        return factory.create_graph_workflow(self.place, **options)


def calls_of_clerk(result):
    (turn,) = [each for each in result.turns if each.agent_id == "Clerk"]
    return [(call.name, call.arguments) for call in turn.tool_calls]

"""The stored runs of format 3 were made with this cast, so keep its names and edges."""

from agent_framework import ContextProvider, tool

from needlr_core import (
    Returns,
    WorkflowFactory,
    agent,
    delegates_to,
    edge_from,
    graph_node,
    handoffs_to,
    human,
    idempotency_key,
    loops_to,
    sequence_member,
)
from needlr_core.testing import ScriptedChatClient

calls = []
closed = set()
"""The names of the functions that fail."""
route = ["Oslo", "Rome"]


def called(name, *arguments):
    if name in closed:
        raise OSError(f"{name} is closed")
    calls.append((name, *arguments))
    return "Done."


async def track(town: str) -> str:
    return called("track", town)


@tool(approval_mode="always_require")
async def ship(parcels: int) -> str:
    return called("ship", parcels)


class CountsTurns(ContextProvider):
    async def before_run(self, *, context, state, **_):
        state["turns"] = state.get("turns", 0) + 1
        called("turn", state["turns"])


@human(is_user=True)
class Sender: ...


@agent(tools=[track, ship], context_providers=[CountsTurns("count")])
@delegates_to(Sender)
@sequence_member("post", 1)
class Packer: ...


@graph_node("tour")
async def towns() -> list[str]:
    return ["Oslo", "Rome"]


@agent(tools=[track, ship])
@graph_node("tour", after=edge_from(towns).each(lambda found: sorted(found, key=route.index)))
@sequence_member("post", 2)
class Driver: ...


@graph_node("customs")
async def form() -> str:
    return "A bad form."


@graph_node("customs", after=form)
@loops_to("customs", form, when=lambda is_valid: not is_valid, max_rounds=2)
async def inspect() -> bool:
    return False


@graph_node("customs", after=inspect)
async def release() -> str:
    return called("release")


@graph_node("customs", after=inspect)
async def archive() -> None:
    """No stored run has this node."""


@graph_node("bill")
async def amount() -> str:
    return "7 euros."


@graph_node("bill")
async def charge() -> str:
    if "charge" in closed:
        raise OSError(f"no answer for {idempotency_key()}")
    return called("charge", idempotency_key())


@graph_node("customs", after=edge_from(inspect).when(lambda is_valid: not is_valid))
async def complain() -> str:
    return called("complain")


@agent
@handoffs_to(Packer)
class Scales(Returns[list[int]]): ...


CAST = [Sender, Packer, towns, Driver, form, inspect, release, amount, charge, complain]


def scripted(*more, **script):
    client = ScriptedChatClient(script)
    return client, WorkflowFactory(client, agents=[*CAST, *more])

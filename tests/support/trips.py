"""An agent and a graph with request data, shared state and an instructions function."""

from agent_framework import tool
from pydantic import BaseModel

from needlr_core import WorkflowFactory, agent, from_request, graph_node, shared_state
from needlr_core.testing import ScriptedChatClient

USER = {"function_invocation_kwargs": {"user": "u-17"}}


class Trip(BaseModel):
    seats: list[str] = []
    note: str = "not for models"


def choose(seat: str, trip: Trip = shared_state(), user: str = from_request()) -> str:
    trip.seats.append(f"{seat} for {user}")
    return "Chosen."


@tool(approval_mode="always_require")
async def upgrade(seat: str, trip: Trip = shared_state(), user: str = from_request()) -> str:
    return choose(seat, trip, user)


def brief(trip: Trip = shared_state(), *, language: str = "en") -> str:
    return f"Speak {language}. Seats so far: {len(trip.seats)}."


@graph_node("booking")
def reserve(trip: Trip = shared_state(), user: str = from_request()) -> str:
    return choose("0A", trip, user)


@agent(instructions=brief, tools=[choose, upgrade])
@graph_node("booking", after=reserve)
class Booker: ...


def booking(*replies, **options):
    """A client with the replies of Booker, and its factory."""
    client = ScriptedChatClient({Booker: replies})
    return client, WorkflowFactory(client, agents=[reserve, Booker], **options)

"""A graph with request data and shared state. Tests write it to `shop/graphs.py`."""

from tests.support.providers import call, say

SOURCE = """
from agent_framework import tool
from pydantic import BaseModel
from needlr_core import agent, from_request, graph_node, shared_state

class Seats(BaseModel):
    taken: list[str] = []

def take_seat(seat: str, seats: Seats = shared_state(), user: str = from_request()) -> str:
    seats.taken.append(f"{seat} for {user}")
    return "Taken."

@tool(approval_mode="always_require")
async def buy_seat(seat: str, seats: Seats = shared_state(), user: str = from_request()) -> str:
    return take_seat(seat, seats, user)

def break_seat(seats: Seats = shared_state(), api_key: str = from_request(default="")) -> str:
    seats.taken.clear()
    raise OSError(f"Refused {api_key}")

def count_seats(seats: Seats = shared_state(), *, user: str) -> str:
    return f"Seat {user}. Taken: {len(seats.taken)}."

@graph_node("trip")
def first_seat(seats: Seats = shared_state(), user: str = from_request()) -> str:
    return take_seat("0A", seats, user)

@agent(instructions=count_seats, tools=[take_seat, buy_seat, break_seat])
@graph_node("trip", after=first_seat)
class Steward: ...

@graph_node("trip", after=Steward)
def all_seats(seats: Seats = shared_state()) -> int:
    return len(seats.taken)

def trip(factory):
    return factory.create_graph_workflow("trip")
"""
REPLIES = [call("take_seat", seat="1A"), say("Seated.")]
USER = {"user": "u-17"}

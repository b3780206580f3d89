"""The rules about lambdas, and about the parameters that a run fills."""

from .rule import Rule

_PLAN = """\
from pydantic import BaseModel

class Plan(BaseModel):
    risky: bool

@agent
@graph_node("news")
class Planner(Returns[Plan]): ...

@agent
@graph_node("news", after=edge_from(Planner).when(lambda plan: plan.risky))
class Lawyer: ...
"""
_TRIP = """\
from pydantic import BaseModel

class Trip(BaseModel):
    seat: str = ""

def choose_seat(seat: str, trip: Trip = shared_state()) -> str: ...

@agent(tools=[choose_seat])
@sequence_member("travel", 1)
class Booker: ...
"""
_TWO_TRIPS = (
    _TRIP.replace("\n\n", "\nfrom shop.hotels import choose_room\n\n", 1).replace(
        "[choose_seat]", "[choose_seat, choose_room]"
    )
    + """\
# shop/hotels.py
from pydantic import BaseModel

class {0}(BaseModel):
    room: int = 0

def choose_room(room: int, stay: {0} = shared_state()) -> str: ...
# main.py
factory.create_sequential_workflow("travel")
"""
)
_BRIEF = """\
def brief(language: str = from_request()) -> str: ...

@agent(instructions=brief)
@sequence_member("travel", 1)
class Booker: ...
"""

# Agent Framework uses these names, so request data cannot have them.
RESERVED_KEYS = ("session", "conversation_id", "middleware")

UNKNOWN_FIELD = Rule(
    "NDL153",
    "A lambda reads a field that the output does not have",
    "the lambda reads `{field}`, but {source} gives {output}, which has no such field",
    "correct the name, or add the field to the output's type",
    wrong=_PLAN.replace("plan.risky", "plan.riksy"),
    right=_PLAN,
    about=("when",),
)
LAMBDA_PARAMETERS = Rule(
    "NDL154",
    "A lambda has the wrong number of parameters",
    "the lambda cannot be called with one argument, the output of {source}",
    "give it one parameter, as in `lambda output: ...`",
    wrong=_PLAN.replace("lambda plan:", "lambda plan, user:"),
    right=_PLAN,
    about=("when",),
)
STATE_IS_NO_MODEL = Rule(
    "NDL155",
    "A `shared_state()` parameter is not annotated with a model",
    "{parameter} of {function} is shared_state(), but is not annotated with a pydantic model",
    "annotate it with one model, which must be there at run time",
    wrong=_TRIP.replace("trip: Trip", "trip: dict"),
    right=_TRIP,
)
STATE_WITHOUT_DEFAULT = Rule(
    "NDL156",
    "A field of a shared state has no default",
    "{model} is the shared state of {function}, but its field `{field}` has no default",
    "give it one; a conversation starts with the model's defaults",
    wrong=_TRIP.replace(' = ""', ""),
    right=_TRIP,
)
REPEATED_STATE = Rule(
    "NDL157",
    "Two shared states of a workflow have the same class name",
    "{model} and {other} are both shared states of one workflow",
    "rename one; a result stores each state under the name of its class",
    wrong=_TWO_TRIPS.format("Trip"),
    right=_TWO_TRIPS.format("Stay"),
)
RESERVED_KEY = Rule(
    "NDL158",
    "`from_request()` is on a reserved key",
    "{parameter} of {function} is from_request(), but request data cannot have that key",
    f"rename the parameter; Agent Framework uses the keys {', '.join(RESERVED_KEYS)}",
    wrong=_BRIEF.replace("language", "session"),
    right=_BRIEF.replace("language", "session_id"),
)
ASYNC_INSTRUCTIONS = Rule(
    "NDL159",
    "An instructions function is async",
    "the instructions function {function} is async",
    "make it sync; do the waiting before the run, and pass its result as request data",
    wrong=f"async {_BRIEF}",
    right=_BRIEF,
)
UNFILLED_INSTRUCTIONS = Rule(
    "NDL160",
    "Nothing fills a parameter of an instructions function",
    "nothing fills the parameter {parameter} of the instructions function {function}",
    "give it the default from_request() or shared_state(), or make it keyword-only",
    wrong=_BRIEF.replace(" = from_request()", ""),
    right=_BRIEF,
)

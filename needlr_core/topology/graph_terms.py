"""The choices that a graph's nodes, edges and parameters have."""

from enum import StrEnum


class EdgeKind(StrEnum):
    """When an edge is taken."""

    ALWAYS = "always"
    WHEN = "when"
    OTHERWISE = "otherwise"
    EACH = "each"
    # From a `@loops_to` node back to the head of its loop.
    LOOP = "loop"


class Join(StrEnum):
    """When a node with several edges starts."""

    SETTLED = "settled"
    ALL = "all"
    RACE = "race"


class Route(StrEnum):
    """Which of a node's true `when` edges are taken."""

    ALL = "all"
    FIRST = "first"
    ONE = "one"


class FilledBy(StrEnum):
    """Where the value of a function node's parameter comes from."""

    # The first positional parameter: the item, the run's message or the outputs on the edges.
    INPUT = "input"
    OUTPUT_OF = "output_of"
    OUTPUTS_OF = "outputs_of"
    SENT_BACK = "sent_back"
    # `from_request()` or a keyword-only parameter, from `function_invocation_kwargs`.
    REQUEST_DATA = "request_data"
    SHARED_STATE = "shared_state"
    # Its own default. `*args` and `**kwargs` stay empty.
    DEFAULT = "default"
    NOTHING = "nothing"

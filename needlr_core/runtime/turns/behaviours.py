"""What a run does differently if it began on an earlier release.

Temporal replays a run from its history, so the run must schedule the same calls until it ends.
"""

from typing import NamedTuple


class Behaviours(NamedTuple):
    """The behaviours of one format of Temporal history. Each is on in the newest format."""

    checks_replies: bool = True
    """A reply that is filtered, cut short, malformed or of the wrong type is not passed on."""
    answers_only_the_user: bool = True
    """A plain message does not answer a person who lacks `is_user=True`."""
    keeps_sessions: bool = True
    """The state of a context provider lasts from turn to turn."""
    holds_back_unfinished_work: bool = True
    """A loop out of rounds, an unfinished subworkflow or an awaitable test passes nothing on.

    A graph's answer comes from its answer nodes, and not from its last turn.
    """
    guards_effects: bool = True
    """A graph starts nothing after a limit, and refuses a map whose items have changed.

    The tool calls of a cancelled turn stay among the turns, where stop conditions see them.
    """
    unwraps_json: bool = True
    """JSON in a code fence is an output. JSON with too many levels is sent back."""
    any_middleware_refuses: bool = True
    """Chat and function middleware can refuse a run, as agent middleware can."""
    checks_tool_calls: bool = True
    """A reply's calls have limits, and a stop condition can tell that a call failed."""
    sends_idempotency_keys: bool = True
    """The request of a call holds its key. Its size decides when the next call may start."""
    needs_normal_end: bool = True
    """A refusal fails the run, and so does a finish reason that is not known to be normal."""
    estimates_tokens: bool = True
    """A budget counts an estimate for a model call that has no token counts."""
    waits_for_room: bool = True
    """A call waits while too many calls or bytes are under way. Otherwise the run fails."""
    stops_calls_when_full: bool = True
    """No call starts once a reply did not fit in the run's result."""
    lets_cancellation_in: bool = True
    """A run does not end in the step in which it took an answer, so a cancellation can win."""
    gives_models_to_subworkflows: bool = True
    """A subworkflow whose root takes a model is given only that model, and no `task`."""


NEWEST = Behaviours()

# A behaviour that changes what a run schedules is turned off in the formats from before it.
_FORMAT_2 = Behaviours(
    needs_normal_end=False,
    estimates_tokens=False,
    any_middleware_refuses=False,
    answers_only_the_user=False,
    keeps_sessions=False,
    unwraps_json=False,
    checks_tool_calls=False,
    sends_idempotency_keys=False,
    holds_back_unfinished_work=False,
    guards_effects=False,
    gives_models_to_subworkflows=False,
)
_FORMAT_1 = _FORMAT_2._replace(
    checks_replies=False,
    waits_for_room=False,
    stops_calls_when_full=False,
    lets_cancellation_in=False,
)


def behaviours_of(history_format: int) -> Behaviours:
    return {1: _FORMAT_1, 2: _FORMAT_2}.get(history_format, NEWEST)

"""The shape of each payload in a Temporal history.

Old histories must replay, so no key is ever renamed.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NotRequired, TypeAlias, TypedDict

# An object in the JSON form that its own class writes, such as `Message.to_dict()`.
Serialized: TypeAlias = dict[str, Any]


class OptionDiff(TypedDict):
    """How the options of one call differ from those that the agent declares."""

    kept: list[str]
    """The keys that have their declared value."""
    set: dict[str, Any]
    """The keys that are new or changed, with their values."""
    inner: dict[str, "OptionDiff"]
    """The differences inside values that are mappings on both sides."""


class Header(TypedDict):
    """What a run's request sets for all the payloads of that run. `wire.pack` copies it."""

    format: NotRequired[int]
    """A run keeps the format that it began with, which decides its `Behaviours`."""
    growth: NotRequired[float]
    """How many times larger the payload codec makes a payload. Format 1 has none, which means 1."""


class RunRequest(Header):
    """The input of the Temporal workflow: the arguments of `run_workflow`."""

    workflow: str
    """The module and name of the workflow function."""
    messages: list[Serialized]
    """The new messages. Empty when the run only goes on from `previous`."""
    previous: Serialized | None
    decisions: dict[str, Any] | None
    """As `store_decisions` writes them."""
    answers: NotRequired[dict[str, Any] | None]
    kwargs: dict[str, Any]
    """The `function_invocation_kwargs`."""


class RunReply(TypedDict):
    """The output of the Temporal workflow, or the detail of its failure."""

    result: Serialized
    incomplete_reply: NotRequired[str]
    """The text of the `IncompleteReplyError` that failed the run."""


class Verdict(TypedDict):
    """In the memo: what the run made of an answer that only a worker can judge."""

    refusal: str | None
    """Why the answer is not valid. None if the run took it."""
    by_guard: NotRequired[bool]
    """Whether an input guard refused it."""


class CallRequest(Header):
    """What any worker needs to find the real agent or function node."""

    workflow: str
    agent_id: str
    path: NotRequired[str]
    """The subworkflows around it. Format 1 does not have it."""
    idempotency_key: NotRequired[str | None]
    """Of a tool or a function node. In formats 1 and 2 it comes from the activity's id."""


class ModelRequest(CallRequest):
    """The input of the model activity."""

    messages: list[Serialized]
    options: OptionDiff
    tools: list[str | int]
    """A function tool by its name; a tool that the provider runs by its position among those."""
    calls_left: NotRequired[int]
    """How many more model calls the run's limit allows, if it has one."""


class ModelReply(TypedDict):
    """The output of the model activity."""

    response: Serialized
    pauses: NotRequired[int]
    """How often the provider paused the reply, so that it needed one more request."""
    cost: NotRequired[str]
    """What the call cost, if that is known."""
    price_error: NotRequired[str]
    """Why the factory's `prices` failed."""
    refusal: NotRequired[str]
    """Why the client's own middleware refused. The response is then empty."""


class ToolRequest(CallRequest):
    """The input of the tool activity."""

    name: str
    call_id: NotRequired[str | None]
    """The provider's id for the call, for its span. Format 1 does not have it."""
    arguments: Mapping[str, Any]
    kwargs: OptionDiff
    """The keywords in the tool's context."""
    metadata: dict[str, Any]
    """The entries of the context's metadata that are JSON."""
    states: NotRequired[dict[str, str]]
    """The stored shared states that the tool takes, as JSON."""


class ToolReply(TypedDict):
    """The output of the tool activity."""

    contents: list[Serialized]
    states: NotRequired[dict[str, str]]
    """What the tool made of them."""


class FunctionRequest(CallRequest):
    """The input of the function activity. Each mapping has parameter names as its keys."""

    outputs: Mapping[str, Sequence[str]]
    """The id of a node, and its output as JSON."""
    output_lists: Mapping[str, Sequence[Sequence[str]]]
    values: Mapping[str, str]
    """The item of a map, or the run's message, as JSON."""
    kwargs: Mapping[str, Any]
    """The entries of `function_invocation_kwargs` that the function takes."""
    states: NotRequired[dict[str, str]]
    """The stored shared states that the function takes, as JSON."""


class FunctionReply(TypedDict):
    """The output of the function activity."""

    output: str
    """The function's return value as JSON."""
    states: NotRequired[dict[str, str]]
    """What the function made of them."""


class GuardRequest(CallRequest):
    """The input of the guard activity. Its `agent_id` is "input" or "output"."""

    text: str
    kwargs: Mapping[str, Any]


class GuardReply(TypedDict):
    """The output of the guard activity."""

    text: str
    """What may pass, or else the reason for the refusal."""
    is_refused: bool

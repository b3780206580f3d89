"""What a script is made of, and how a ready-made reply is given whole or as a stream."""

import json
import re
from collections.abc import (
    AsyncIterator,
    Awaitable,
    Callable,
    Iterator,
    Mapping,
    Sequence,
)
from dataclasses import dataclass
from typing import Any

from agent_framework import (
    ChatResponse,
    ChatResponseUpdate,
    Content,
    FinishReasonLiteral,
    Message,
    ResponseStream,
)
from pydantic import BaseModel

from ..decorators.marks import agent_id_of
from ..errors import NeedlrError
from ..records import Usage
from ..runtime.agent.handoffs import DELEGATE_PROPERTY, HANDOFF_PROPERTY, is_wrapped
from ..runtime.provider.error_text import ShowsPrompt
from ..runtime.values.value_type import text_of_model
from .tool_calls import ScriptedCall


class ScriptError(NeedlrError, ShowsPrompt):
    """A script or a recording has no usable reply for a model call.

    For example, the agent's replies ran out. In a run, this error is the `__cause__` of the
    `WorkflowRunError`.
    """


@dataclass(frozen=True)
class TargetCall:
    """A handoff or a delegation. The tool is found by the property that names its target."""

    tool_property: str
    target: str
    arguments: Mapping[str, Any]


Part = str | BaseModel | TargetCall | ScriptedCall


@dataclass(frozen=True)
class Stopped:
    reply: Part | Sequence[Part]
    finish_reason: FinishReasonLiteral


@dataclass(frozen=True)
class Counted:
    reply: Part | Sequence[Part] | Stopped
    usage: Usage
    model: str | None


FixedReply = Part | Sequence[Part] | Stopped | Counted | BaseException
ReplyFunction = Callable[["ScriptedRequest"], "Reply"]

Reply = FixedReply | ReplyFunction
"""One answer: text, a pydantic model, `handoff()`, `delegate()`, `tool_call()`, a list of those,
`cut_off()`, `filtered()`, `with_usage()`, an exception, or a function from the `ScriptedRequest` to
any of them."""


def handoff(target: type | str, note: str | None = None) -> TargetCall:
    """Make a scripted reply that passes the conversation to another agent.

    Args:
        target: The class or the id of that agent. The speaker must have a handoff to it, or the
            run fails with a `ScriptError` as its cause.
        note: The note, for a handoff with `with_note=True`.
    """
    return TargetCall(HANDOFF_PROPERTY, id_of(target), {} if note is None else {"note": note})


def delegate(target: type | str, task: str | BaseModel) -> TargetCall:
    """Make a scripted reply that gives a task to a delegate.

    Args:
        target: The class or the id of the delegate. The speaker must have `@delegates_to` it.
        task: All that the delegate sees. For a graph whose root takes a model, that model.
    """
    arguments: Any = {"task": task}
    if isinstance(task, BaseModel):
        data = json.loads(text_of_model(task))
        arguments = {"value": data} if is_wrapped(type(task)) else data
    return TargetCall(DELEGATE_PROPERTY, id_of(target), arguments)


def cut_off(reply: Part | Sequence[Part] = "") -> Stopped:
    """Make a scripted reply that reaches the token limit.

    Args:
        reply: What the model wrote until then. Text alone makes the run `INCOMPLETE`. With no
            text, or with a tool call, the run fails.
    """
    return Stopped(reply, "length")


def filtered(reply: Part | Sequence[Part] = "") -> Stopped:
    """Make a scripted reply that a content filter stops. The run fails.

    Args:
        reply: What the model wrote until then.
    """
    return Stopped(reply, "content_filter")


def with_usage(
    reply: Part | Sequence[Part] | Stopped, usage: Usage, *, model: str | None = None
) -> Counted:
    """Make a scripted reply that reports these token counts, in place of its counted words.

    Args:
        reply: What the model answers.
        usage: The counts. The total is the input and the output, unless it is given. The cost
            comes from the factory's `prices`.
        model: The name of the model that answers.
    """
    if not isinstance(usage, Usage):
        raise TypeError(f"with_usage needs a Usage, not {usage!r}")
    return Counted(reply, usage, model)


@dataclass(frozen=True, kw_only=True)
class ScriptedRequest:
    """One call that a `ScriptedChatClient` received."""

    agent_id: str
    """The id of the agent that made the call."""
    messages: tuple[Message, ...]
    """The conversation, as this agent's model saw it."""
    instructions: str | None
    """The instructions that were sent, or None."""
    tool_names: tuple[str, ...]
    """The names of the function tools that were offered, with handoffs and delegations."""
    options: Mapping[str, Any]
    """The chat options of the call, such as `temperature`."""


def id_of(agent: type | str) -> str:
    return agent if isinstance(agent, str) else agent_id_of(agent)


Response = Awaitable[ChatResponse] | ResponseStream[ChatResponseUpdate, ChatResponse]


def as_response(make_reply: Callable[[], ChatResponse], *, stream: bool) -> Response:
    """Give a reply whole or word by word. `make_reply` runs only when the response is read."""

    async def respond() -> ChatResponse:
        return make_reply()

    async def updates() -> AsyncIterator[ChatResponseUpdate]:
        reply = make_reply()
        for piece in _pieces(reply):
            yield ChatResponseUpdate(role="assistant", contents=[piece])
        # In a stream, a finish reason with no content means an empty message, not a missing one.
        reason = reply.finish_reason if reply.messages else None
        yield ChatResponseUpdate(finish_reason=reason, model=reply.model)

    return ResponseStream(updates(), finalizer=ChatResponse.from_updates) if stream else respond()


def _pieces(reply: ChatResponse) -> Iterator[Content]:
    for message in reply.messages:
        for content in message.contents:
            if content.type == "text":
                yield from map(Content.from_text, re.findall(r"\S+\s*|\s+", content.text or ""))
            else:
                yield content
    if reply.usage_details:
        yield Content.from_usage(reply.usage_details)

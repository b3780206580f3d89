"""A chat client that replies from a script, for testing workflows without a model."""

import json
import re
from collections.abc import (
    AsyncIterator,
    Awaitable,
    Callable,
    Iterable,
    Iterator,
    Mapping,
    Sequence,
)
from dataclasses import dataclass
from itertools import count, repeat
from typing import Any

from agent_framework import (
    BaseChatClient,
    ChatMiddlewareLayer,
    ChatResponse,
    ChatResponseUpdate,
    Content,
    FinishReasonLiteral,
    FunctionInvocationLayer,
    FunctionTool,
    Message,
    ResponseStream,
    UsageDetails,
)
from pydantic import BaseModel

from .errors import NeedlrError
from .marks import agent_id_of
from .runtime.agent.build import AGENT_OPTION, AgentAwareClient
from .runtime.agent.handoffs import DELEGATE_PROPERTY, HANDOFF_PROPERTY
from .runtime.provider.fitting import TakesSeparateMessages

__all__ = [
    "Reply",
    "ScriptError",
    "ScriptedChatClient",
    "ScriptedRequest",
    "cut_off",
    "delegate",
    "filtered",
    "handoff",
    "tool_call",
]


class ScriptError(NeedlrError):
    """The script has no usable reply for a model call.

    For example, the agent's replies ran out. In a run, this error is the `__cause__` of the
    `WorkflowRunError`.
    """


@dataclass(frozen=True)
class _TargetCall:
    """A handoff or a delegation. The tool is found by the property that names its target."""

    tool_property: str
    target: str
    arguments: Mapping[str, str]


@dataclass(frozen=True)
class _ToolCall:
    name: str
    arguments: Mapping[str, Any]


_Part = str | BaseModel | _TargetCall | _ToolCall


@dataclass(frozen=True)
class _Stopped:
    reply: _Part | Sequence[_Part]
    finish_reason: FinishReasonLiteral


_FixedReply = _Part | Sequence[_Part] | _Stopped | BaseException
_ReplyFunction = Callable[["ScriptedRequest"], _FixedReply]

Reply = _FixedReply | _ReplyFunction
"""One answer: text, a pydantic model, `handoff()`, `delegate()`, `tool_call()`, a list of those,
`cut_off()`, `filtered()`, an exception, or a function from the `ScriptedRequest` to any of them."""


def handoff(target: type | str, note: str | None = None) -> _TargetCall:
    """Make a scripted reply that passes the conversation to another agent.

    Args:
        target: The class or the id of that agent. The speaker must have a handoff to it, or the
            run fails with a `ScriptError` as its cause.
        note: The note, for a handoff with `with_note=True`.
    """
    return _TargetCall(HANDOFF_PROPERTY, _id_of(target), {} if note is None else {"note": note})


def delegate(target: type | str, task: str) -> _TargetCall:
    """Make a scripted reply that gives a task to a delegate.

    Args:
        target: The class or the id of the delegate. The speaker must have `@delegates_to` it.
        task: All that the delegate sees.
    """
    return _TargetCall(DELEGATE_PROPERTY, _id_of(target), {"task": task})


def tool_call(name: str, /, **arguments: Any) -> _ToolCall:
    """Make a scripted reply that calls a tool. The real tool runs.

    Args:
        name: The name of the tool.
        **arguments: The arguments for the tool. They must be JSON values.
    """
    return _ToolCall(name, arguments)


def cut_off(reply: _Part | Sequence[_Part] = "") -> _Stopped:
    """Make a scripted reply that reaches the token limit.

    Args:
        reply: What the model wrote until then. Text alone makes the run `INCOMPLETE`. With no
            text, or with a tool call, the run fails.
    """
    return _Stopped(reply, "length")


def filtered(reply: _Part | Sequence[_Part] = "") -> _Stopped:
    """Make a scripted reply that a content filter stops. The run fails.

    Args:
        reply: What the model wrote until then.
    """
    return _Stopped(reply, "content_filter")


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


class ScriptedChatClient(
    AgentAwareClient,
    TakesSeparateMessages,
    FunctionInvocationLayer[Any],
    ChatMiddlewareLayer[Any],
    BaseChatClient[Any],
):
    """A chat client for tests. It gives each agent its replies from a script, in order.

    The workflow, the tools and the conditions are real. The client streams word by word, and
    counts each word as one token.

    Args:
        script: The list of replies for each agent. A key is an agent's class or id. Each model
            call takes one `Reply`, and a reply that is an exception is raised. In place of a
            list, or of the whole script, a function may give each reply from the request.

    Raises:
        TypeError: An agent's replies are one string instead of a list.
        ValueError: Two keys name the same agent.

    Example:
        ```python
        client = ScriptedChatClient({
            TriageAgent: [handoff(BillingAgent)],
            BillingAgent: [tool_call("find_invoice", number=7), "Refunded."],
        })
        factory = WorkflowFactory(client, packages=["shop"])
        ```
    """

    def __init__(
        self, script: Mapping[Any, Iterable[Reply] | _ReplyFunction] | _ReplyFunction
    ) -> None:
        super().__init__()
        self.requests: list[ScriptedRequest] = []
        """Every call that the client received, in order."""
        self._replies: dict[str, Iterator[Reply]] = {}
        self._for_everyone = None if isinstance(script, Mapping) else script
        if not (isinstance(script, Mapping) or callable(script)):
            raise TypeError(f"The script must be a dict or a function, not {script!r}")
        self._call_numbers = count(1)
        for key, replies in script.items() if isinstance(script, Mapping) else ():
            agent_id = _id_of(key)
            if isinstance(replies, str):
                raise TypeError(f"The script for {agent_id} must be a list of replies")
            if agent_id in self._replies:
                raise ValueError(f"There are two scripts for {agent_id}")
            self._replies[agent_id] = repeat(replies) if callable(replies) else iter(list(replies))

    def _inner_get_response(
        self,
        *,
        messages: Sequence[Message],
        stream: bool,
        options: Mapping[str, Any],
        **kwargs: Any,
    ) -> Awaitable[ChatResponse] | ResponseStream[ChatResponseUpdate, ChatResponse]:
        async def respond() -> ChatResponse:
            contents, usage, reason = self._reply(messages, options)
            return ChatResponse(
                messages=Message("assistant", contents), usage_details=usage, finish_reason=reason
            )

        async def updates() -> AsyncIterator[ChatResponseUpdate]:
            contents, usage, reason = self._reply(messages, options)
            for piece in [*_word_by_word(contents), Content.from_usage(usage)]:
                yield ChatResponseUpdate(role="assistant", contents=[piece])
            yield ChatResponseUpdate(finish_reason=reason)

        return (
            ResponseStream(updates(), finalizer=ChatResponse.from_updates) if stream else respond()
        )

    def _reply(
        self, messages: Sequence[Message], options: Mapping[str, Any]
    ) -> tuple[list[Content], UsageDetails, FinishReasonLiteral]:
        agent_id = self._caller(options)
        tools = [each for each in options.get("tools") or () if isinstance(each, FunctionTool)]
        request = ScriptedRequest(
            agent_id=agent_id,
            messages=tuple(messages),
            instructions=options.get("instructions"),
            tool_names=tuple(each.name for each in tools),
            options={key: value for key, value in options.items() if key != AGENT_OPTION},
        )
        self.requests.append(request)
        reply = self._next_reply(request)
        if isinstance(reply, BaseException):
            raise reply
        reason = reply.finish_reason if isinstance(reply, _Stopped) else None
        reply = reply.reply if isinstance(reply, _Stopped) else reply
        parts = [reply] if isinstance(reply, str) or not isinstance(reply, Sequence) else reply
        parts = [
            each.model_dump_json(by_alias=True, round_trip=True)
            if isinstance(each, BaseModel)
            else each
            for each in parts
        ]
        contents = [self._content(part, agent_id, tools) for part in parts]
        read = sum(len(message.text.split()) for message in messages)
        written = sum(len(part.split()) if isinstance(part, str) else 1 for part in parts)
        usage = UsageDetails(
            input_token_count=read, output_token_count=written, total_token_count=read + written
        )
        is_text = all(isinstance(part, str) for part in parts)
        return contents, usage, reason or ("stop" if is_text else "tool_calls")

    def _next_reply(self, request: ScriptedRequest) -> _FixedReply:
        agent_id = request.agent_id
        if self._for_everyone:
            return self._for_everyone(request)
        if agent_id not in self._replies:
            raise ScriptError(f"There is no script for {agent_id}, only for {list(self._replies)}.")
        for reply in self._replies[agent_id]:
            return reply(request) if callable(reply) else reply
        calls = sum(each.agent_id == agent_id for each in self.requests)
        raise ScriptError(f"The script for {agent_id} ran out: it has no reply {calls}.")

    def _caller(self, options: Mapping[str, Any]) -> str:
        if AGENT_OPTION in options:
            return str(options[AGENT_OPTION])
        if self._for_everyone:
            return ""
        if len(self._replies) == 1:
            return next(iter(self._replies))
        raise ScriptError(
            "Cannot tell which agent is calling. Build it with a WorkflowFactory, "
            "or give the client a single script."
        )

    def _content(self, part: _Part, agent_id: str, tools: Sequence[FunctionTool]) -> Content:
        if isinstance(part, str):
            return Content.from_text(part)
        if isinstance(part, _TargetCall):
            part = _ToolCall(_tool_name(part, agent_id, tools), part.arguments)
        if not isinstance(part, _ToolCall):
            raise ScriptError(f"{part!r} in the script for {agent_id} is not a reply.")
        call_id = f"call_{next(self._call_numbers)}"
        return Content.from_function_call(call_id, part.name, arguments=json.dumps(part.arguments))


def _tool_name(call: _TargetCall, agent_id: str, tools: Sequence[FunctionTool]) -> str:
    target, key = call.target, call.tool_property
    verb = "hand off" if key == HANDOFF_PROPERTY else "delegate"
    names = {(each.additional_properties or {}).get(key): each.name for each in tools}
    if target not in names:
        offered = [name for name in names if name is not None]
        raise ScriptError(f"{agent_id} cannot {verb} to {target}; its targets here are {offered}.")
    return names[target]


def _word_by_word(contents: Iterable[Content]) -> Iterable[Content]:
    for content in contents:
        if content.type == "text":
            yield from map(Content.from_text, re.findall(r"\S+\s*|\s+", content.text or ""))
        else:
            yield content


def _id_of(agent: type | str) -> str:
    return agent if isinstance(agent, str) else agent_id_of(agent)

"""A chat client that replies from a script, for testing workflows without a model."""

import json
import re
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any

from agent_framework import (
    BaseChatClient,
    ChatMiddlewareLayer,
    ChatResponse,
    ChatResponseUpdate,
    Content,
    FunctionInvocationLayer,
    FunctionTool,
    Message,
    ResponseStream,
    UsageDetails,
)

from .errors import NeedlrError
from .marks import agent_id_of
from .runtime.agent.build import AGENT_OPTION, AgentAwareClient
from .runtime.agent.handoffs import TARGET_PROPERTY

__all__ = ["Reply", "ScriptError", "ScriptedChatClient", "ScriptedRequest", "handoff", "tool_call"]


class ScriptError(NeedlrError):
    """The workflow asked for something that the script does not provide."""


@dataclass(frozen=True)
class _Handoff:
    target: str


@dataclass(frozen=True)
class _ToolCall:
    name: str
    arguments: Mapping[str, Any]


_Part = str | _Handoff | _ToolCall
# One answer of the model: a part, several parts at once, or an exception to raise.
Reply = _Part | Sequence[_Part] | BaseException


def handoff(target: type | str) -> _Handoff:
    """A reply that passes the conversation to an agent, given by class or id."""
    return _Handoff(_id_of(target))


def tool_call(name: str, /, **arguments: Any) -> _ToolCall:
    """A reply that calls a tool."""
    return _ToolCall(name, arguments)


@dataclass(frozen=True, kw_only=True)
class ScriptedRequest:
    """What the model was sent."""

    agent_id: str
    messages: tuple[Message, ...]
    instructions: str | None
    tool_names: tuple[str, ...]
    options: Mapping[str, Any]


class ScriptedChatClient(
    AgentAwareClient, FunctionInvocationLayer[Any], ChatMiddlewareLayer[Any], BaseChatClient[Any]
):
    """Gives each agent, by class or id, its replies in order. It counts words as tokens."""

    def __init__(self, script: Mapping[Any, Iterable[Reply]]) -> None:
        super().__init__()
        self.requests: list[ScriptedRequest] = []
        self._replies: dict[str, deque[Reply]] = {}
        self._call_numbers = count(1)
        for key, replies in script.items():
            agent_id = _id_of(key)
            if isinstance(replies, str):
                raise TypeError(f"The script for {agent_id} must be a list of replies")
            if agent_id in self._replies:
                raise ValueError(f"There are two scripts for {agent_id}")
            self._replies[agent_id] = deque(replies)

    def _inner_get_response(
        self,
        *,
        messages: Sequence[Message],
        stream: bool,
        options: Mapping[str, Any],
        **kwargs: Any,
    ) -> Awaitable[ChatResponse] | ResponseStream[ChatResponseUpdate, ChatResponse]:
        async def respond() -> ChatResponse:
            contents, usage = self._reply(messages, options)
            return ChatResponse(messages=Message("assistant", contents), usage_details=usage)

        async def updates() -> AsyncIterator[ChatResponseUpdate]:
            contents, usage = self._reply(messages, options)
            for piece in [*_word_by_word(contents), Content.from_usage(usage)]:
                yield ChatResponseUpdate(role="assistant", contents=[piece])

        return (
            ResponseStream(updates(), finalizer=ChatResponse.from_updates) if stream else respond()
        )

    def _reply(
        self, messages: Sequence[Message], options: Mapping[str, Any]
    ) -> tuple[list[Content], UsageDetails]:
        agent_id = self._caller(options)
        tools = [each for each in options.get("tools") or () if isinstance(each, FunctionTool)]
        self.requests.append(
            ScriptedRequest(
                agent_id=agent_id,
                messages=tuple(messages),
                instructions=options.get("instructions"),
                tool_names=tuple(each.name for each in tools),
                options={key: value for key, value in options.items() if key != AGENT_OPTION},
            )
        )
        if agent_id not in self._replies:
            raise ScriptError(f"There is no script for {agent_id}, only for {list(self._replies)}.")
        if not self._replies[agent_id]:
            calls = sum(request.agent_id == agent_id for request in self.requests)
            raise ScriptError(f"The script for {agent_id} ran out: it has no reply {calls}.")
        reply = self._replies[agent_id].popleft()
        if isinstance(reply, BaseException):
            raise reply
        parts = [reply] if isinstance(reply, str) or not isinstance(reply, Sequence) else reply
        contents = [self._content(part, agent_id, tools) for part in parts]
        read = sum(len(message.text.split()) for message in messages)
        written = sum(len(part.split()) if isinstance(part, str) else 1 for part in parts)
        return contents, UsageDetails(
            input_token_count=read, output_token_count=written, total_token_count=read + written
        )

    def _caller(self, options: Mapping[str, Any]) -> str:
        if AGENT_OPTION in options:
            return str(options[AGENT_OPTION])
        if len(self._replies) == 1:
            return next(iter(self._replies))
        raise ScriptError(
            "Cannot tell which agent is calling. Build it with a WorkflowFactory, "
            "or give the client a single script."
        )

    def _content(self, part: _Part, agent_id: str, tools: Sequence[FunctionTool]) -> Content:
        if isinstance(part, str):
            return Content.from_text(part)
        if isinstance(part, _Handoff):
            part = _ToolCall(_handoff_tool_name(part.target, agent_id, tools), {})
        if not isinstance(part, _ToolCall):
            raise ScriptError(f"{part!r} in the script for {agent_id} is not a reply.")
        call_id = f"call_{next(self._call_numbers)}"
        return Content.from_function_call(call_id, part.name, arguments=json.dumps(part.arguments))


def _handoff_tool_name(target: str, agent_id: str, tools: Sequence[FunctionTool]) -> str:
    names = {(each.additional_properties or {}).get(TARGET_PROPERTY): each.name for each in tools}
    if target not in names:
        offered = [name for name in names if name is not None]
        raise ScriptError(
            f"{agent_id} cannot hand off to {target}; its targets here are {offered}."
        )
    return names[target]


def _word_by_word(contents: Iterable[Content]) -> Iterable[Content]:
    for content in contents:
        if content.type == "text":
            yield from map(Content.from_text, re.findall(r"\S+\s*|\s+", content.text or ""))
        else:
            yield content


def _id_of(agent: type | str) -> str:
    return agent if isinstance(agent, str) else agent_id_of(agent)

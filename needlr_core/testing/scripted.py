"""A chat client that replies from a script, for testing workflows without a model."""

import json
from collections.abc import (
    Awaitable,
    Iterable,
    Iterator,
    Mapping,
    Sequence,
)
from itertools import count, repeat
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
from pydantic import BaseModel

from ..runtime.agent.handoffs import HANDOFF_PROPERTY
from ..runtime.provider.clients import AGENT_OPTION, AgentAwareClient
from ..runtime.provider.fitting import TakesSeparateMessages
from ..runtime.state.messages import details_of
from .replies import (
    Counted,
    Part,
    Reply,
    ReplyFunction,
    ScriptedRequest,
    ScriptError,
    Stopped,
    TargetCall,
    as_response,
    id_of,
)
from .tool_calls import ScriptedCall, misfit_of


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
        TypeError: An agent has one reply in place of a list.
        ValueError: Two keys name the same agent.

    Example:
        ```python
        client = ScriptedChatClient({
            TriageAgent: [handoff(BillingAgent)],
            BillingAgent: [tool_call(find_invoice, number=7), "Refunded."],
        })
        factory = WorkflowFactory(client, packages=["shop"])
        ```
    """

    def __init__(
        self, script: Mapping[Any, Iterable[Reply] | ReplyFunction] | ReplyFunction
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
            agent_id = id_of(key)
            # A pydantic model can be iterated, and would give its fields as replies.
            if isinstance(replies, Part | Stopped | Counted | BaseException):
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
        return as_response(lambda: self._reply(messages, options), stream=stream)

    def _reply(self, messages: Sequence[Message], options: Mapping[str, Any]) -> ChatResponse:
        agent_id = self._caller(options)
        tools = [tool for tool in options.get("tools") or () if isinstance(tool, FunctionTool)]
        request = ScriptedRequest(
            agent_id=agent_id,
            messages=tuple(messages),
            instructions=options.get("instructions"),
            tool_names=tuple(tool.name for tool in tools),
            options={key: value for key, value in options.items() if key != AGENT_OPTION},
        )
        self.requests.append(request)
        reply = self._next_reply(request)
        while callable(reply):
            reply = reply(request)
        if isinstance(reply, BaseException):
            raise reply
        counted = reply if isinstance(reply, Counted) else None
        reply = reply.reply if isinstance(reply, Counted) else reply
        reason = reply.finish_reason if isinstance(reply, Stopped) else None
        reply = reply.reply if isinstance(reply, Stopped) else reply
        parts = [reply] if isinstance(reply, str) or not isinstance(reply, Sequence) else reply
        parts = [
            part.model_dump_json(by_alias=True, round_trip=True)
            if isinstance(part, BaseModel)
            else part
            for part in parts
        ]
        contents = [self._content(part, agent_id, tools) for part in parts]
        read = sum(len(message.text.split()) for message in messages)
        written = sum(len(part.split()) if isinstance(part, str) else 1 for part in parts)
        usage = UsageDetails(
            input_token_count=read, output_token_count=written, total_token_count=read + written
        )
        is_text = all(isinstance(part, str) for part in parts)
        return ChatResponse(
            messages=Message("assistant", contents),
            usage_details=details_of(counted.usage) if counted else usage,
            model=counted.model if counted else None,
            finish_reason=reason or ("stop" if is_text else "tool_calls"),
        )

    def _next_reply(self, request: ScriptedRequest) -> Reply:
        agent_id = request.agent_id
        if self._for_everyone:
            return self._for_everyone
        if agent_id not in self._replies:
            raise ScriptError(f"There is no script for {agent_id}, only for {list(self._replies)}.")
        for reply in self._replies[agent_id]:
            return reply
        calls = sum(request.agent_id == agent_id for request in self.requests)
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

    def _content(self, part: Part, agent_id: str, tools: Sequence[FunctionTool]) -> Content:
        if isinstance(part, str):
            return Content.from_text(part)
        if isinstance(part, TargetCall):
            part = ScriptedCall(_tool_name(part, agent_id, tools), part.arguments)
        if not isinstance(part, ScriptedCall):
            raise ScriptError(f"{part!r} in the script for {agent_id} is not a reply.")
        if part.is_checked and (misfit := misfit_of(part, tools)):
            raise ScriptError(f"{agent_id} cannot call {part.name}: {misfit}")
        call_id = f"call_{next(self._call_numbers)}"
        return Content.from_function_call(call_id, part.name, arguments=json.dumps(part.arguments))


def _tool_name(call: TargetCall, agent_id: str, tools: Sequence[FunctionTool]) -> str:
    target, key = call.target, call.tool_property
    verb = "hand off" if key == HANDOFF_PROPERTY else "delegate"
    names = {(tool.additional_properties or {}).get(key): tool.name for tool in tools}
    if target not in names:
        offered = [name for name in names if name is not None]
        raise ScriptError(f"{agent_id} cannot {verb} to {target}; its targets here are {offered}.")
    return names[target]

"""Agents as they run inside a Temporal workflow: the real ones, but each call is an activity."""

from collections.abc import Awaitable, Mapping, Sequence
from copy import copy
from typing import Any

from agent_framework import (
    Agent,
    BaseChatClient,
    ChatMiddlewareLayer,
    ChatResponse,
    Content,
    FunctionInvocationContext,
    FunctionInvocationLayer,
    FunctionTool,
    Message,
    MiddlewareFailure,
)
from agent_framework.exceptions import ChatClientException
from pydantic_core import to_jsonable_python

from ..runtime.journal import INTERRUPTED
from ..runtime.turn import Speaker
from .dispatch import CallFailed, Dispatcher
from .hosting import durable_agent, tools_of
from .wire import DurabilityError, is_json


def stand_in_for(agent_id: str, speaker: Speaker, dispatcher: Dispatcher) -> Speaker:
    real = durable_agent(agent_id, speaker.agent)
    tools = [
        _activity_tool(agent_id, real, each, dispatcher) if isinstance(each, FunctionTool) else each
        for each in tools_of(agent_id, real)
    ]
    agent = copy(real)
    agent.client = _ActivityClient(agent_id, real, [*tools, *speaker.handoffs.tools], dispatcher)
    agent.default_options = {**real.default_options, "tools": tools}
    agent.context_providers = list(real.context_providers)
    agent.mcp_tools = []
    return Speaker(agent, speaker.handoffs)


def _activity_tool(
    agent_id: str, agent: Agent[Any], tool: FunctionTool, dispatcher: Dispatcher
) -> FunctionTool:
    """A copy, so that its schema, its argument checks and its need of approval all still hold."""
    declared = agent.default_options.get("additional_function_arguments", {})

    async def call(*instance: object, **given: Any) -> list[Content] | str:
        arguments, kwargs = {}, {}
        for name, value in given.items():
            if isinstance(value, FunctionInvocationContext):
                kwargs = {k: v for k, v in value.kwargs.items() if k not in declared and is_json(v)}
            else:
                arguments[name] = to_jsonable_python(value)
        request = {"name": tool.name, "arguments": arguments, "kwargs": kwargs}
        try:
            reply = await dispatcher.call_tool(agent_id, request)
        except TimeoutError:
            return INTERRUPTED
        except DurabilityError as error:  # Any other error would only be shown to the model.
            raise MiddlewareFailure(str(error)) from error
        return list(map(Content.from_dict, reply["contents"]))

    stand_in = copy(tool)
    stand_in.func = call
    stand_in.result_parser = None  # The activity has applied it.
    stand_in.invocation_count = stand_in.invocation_exception_count = 0  # As on every replay.
    return stand_in


class _ActivityClient(FunctionInvocationLayer[Any], ChatMiddlewareLayer[Any], BaseChatClient[Any]):
    """Runs the real client's tool loop here, and asks the model through an activity."""

    def __init__(
        self, agent_id: str, real: Agent[Any], tools: Sequence[Any], dispatcher: Dispatcher
    ) -> None:
        client = real.client
        loop: Any = getattr(client, "function_invocation_configuration", {"enabled": False})
        super().__init__(
            middleware=getattr(client, "function_middleware", None),
            function_invocation_configuration=loop,
        )
        for name in ("STORES_BY_DEFAULT", "SERVICE_CONTINUATION_OPTION_NAMES"):
            setattr(self, name, getattr(client, name, getattr(self, name)))
        self._agent_id = agent_id
        self._declared = real.default_options
        self._tools = tools
        self._dispatcher = dispatcher

    def _inner_get_response(
        self, *, messages: Sequence[Message], stream: bool, options: Mapping[str, Any], **_: Any
    ) -> Awaitable[ChatResponse[Any]]:
        return self._ask(messages, options)

    async def _ask(
        self, messages: Sequence[Message], options: Mapping[str, Any]
    ) -> ChatResponse[Any]:
        # What is declared is named, not sent: it may be a class, or hold a key.
        settings = {key: value for key, value in options.items() if key != "tools"}
        changed = {
            key: value for key, value in settings.items() if value != self._declared.get(key)
        }
        if not is_json(changed):
            raise DurabilityError(
                f"The options {sorted(changed)} of {self._agent_id} were set during the run, "
                "so they must be JSON. Declare any other in default_options."
            )
        request = {
            "messages": [message.to_dict() for message in messages],
            "declared_options": [key for key in settings if key not in changed],
            "options": changed,
            "tools": list(map(self._key_of, options.get("tools") or ())),
        }
        try:
            reply = await self._dispatcher.call_model(self._agent_id, request)
        except CallFailed as failure:
            raise ChatClientException(f"{failure.kind}: {failure}", log_level=None) from None
        return ChatResponse.from_dict(reply["response"])

    def _key_of(self, tool: object) -> str | int:
        if isinstance(tool, FunctionTool):
            if any(tool is each for each in self._tools):
                return tool.name
        elif tool in (hosted := [t for t in self._tools if not isinstance(t, FunctionTool)]):
            return hosted.index(tool)
        raise DurabilityError(
            f"{self._agent_id} was given the tool {getattr(tool, 'name', type(tool).__name__)!r} "
            "during the run, where no activity can find it. List it in the agent's tools."
        )

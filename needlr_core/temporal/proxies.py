"""Agents as they run inside a Temporal workflow: the real ones, but each call is an activity."""

import builtins
from collections.abc import Awaitable, Iterable, Mapping, Sequence
from contextlib import suppress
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
    MiddlewareTermination,
)
from agent_framework.exceptions import ChatClientException
from pydantic_core import to_jsonable_python

from ..runtime.agent.recorder import INTERRUPTED
from ..runtime.agent.turn import Participant
from ..runtime.messages import arguments_of
from .dispatch import CallFailed, Dispatcher
from .hosting import durable_agent, tools_of
from .patches import patch_between
from .wire import Data, DurabilityError, is_json


def stand_in_for(agent_id: str, speaker: Participant, dispatcher: Dispatcher) -> Participant:
    real = durable_agent(agent_id, speaker.agent)
    client = _ActivityClient(agent_id, real, speaker.handoffs.tools, dispatcher)
    agent = copy(real)
    agent.client = client
    agent.default_options = {**real.default_options, "tools": client.tools}
    agent.context_providers = list(real.context_providers)
    agent.mcp_tools = []
    return Participant(agent, speaker.handoffs)


class _ActivityClient(FunctionInvocationLayer[Any], ChatMiddlewareLayer[Any], BaseChatClient[Any]):
    """Runs the real client's tool loop here, and reaches the model and the tools by activities."""

    def __init__(
        self,
        agent_id: str,
        real: Agent[Any],
        handoff_tools: Sequence[FunctionTool],
        dispatcher: Dispatcher,
    ) -> None:
        loop: Any = getattr(real.client, "function_invocation_configuration", {"enabled": False})
        if loop.get("max_duration_seconds") is not None:
            raise DurabilityError(
                f"The client of {agent_id} has max_duration_seconds, which reads a clock that a "
                "replay cannot. Use CallPolicy's timeout."
            )
        super().__init__(
            middleware=getattr(real.client, "function_middleware", None),
            function_invocation_configuration=loop,
        )
        for name in ("STORES_BY_DEFAULT", "SERVICE_CONTINUATION_OPTION_NAMES"):
            setattr(self, name, getattr(real.client, name, getattr(self, name)))
        self._agent_id = agent_id
        self._declared = real.default_options
        self._handoff_tools = handoff_tools
        self._dispatcher = dispatcher
        self._latest_calls: list[Content] = []
        self.tools = [
            self._stand_in(each) if isinstance(each, FunctionTool) else each
            for each in tools_of(agent_id, real)
        ]

    def get_response(self, messages: Sequence[Message], **arguments: Any) -> Any:
        self._latest_calls = _calls_in(messages[-2:])  # Those that waited for approval.
        return super().get_response(messages, **arguments)

    def _inner_get_response(
        self, *, messages: Sequence[Message], stream: bool, options: Mapping[str, Any], **_: Any
    ) -> Awaitable[ChatResponse[Any]]:
        return self._call_model(messages, options)

    async def _call_model(self, messages: Sequence[Message], options: Data) -> ChatResponse[Any]:
        settings = {key: value for key, value in options.items() if key != "tools"}
        request = {
            "messages": [message.to_dict() for message in messages],
            "options": self._as_json(patch_between(self._declared, settings), "An option"),
            "tools": list(map(self._key_of, options.get("tools") or ())),
        }
        try:
            reply = await self._dispatcher.call_model(self._agent_id, request)
        except CallFailed as failure:
            raise ChatClientException(f"{failure.kind}: {failure}", log_level=None) from None
        response: ChatResponse[Any] = ChatResponse.from_dict(reply["response"])
        self._latest_calls = _calls_in(response.messages)
        return response

    def _key_of(self, tool: object) -> str | int:
        if isinstance(tool, FunctionTool):
            if any(tool is each for each in (*self.tools, *self._handoff_tools)):
                return tool.name
        elif tool in (hosted := [t for t in self.tools if not isinstance(t, FunctionTool)]):
            return hosted.index(tool)
        raise DurabilityError(
            f"{self._agent_id} was given the tool {getattr(tool, 'name', type(tool).__name__)!r} "
            "during the run, where no activity can find it. List it in the agent's tools."
        )

    def _stand_in(self, tool: FunctionTool) -> FunctionTool:
        """A copy, so that its schema, its argument checks and its need of approval still hold."""

        async def call(*instance: object, **given: Any) -> list[Content] | str:
            try:
                request = self._tool_request(tool, given)
                reply = await self._dispatcher.call_tool(self._agent_id, request)
            except TimeoutError:
                return INTERRUPTED
            except DurabilityError as error:  # Any other error would only be shown to the model.
                raise MiddlewareFailure(str(error)) from error
            except CallFailed as failure:
                raise _as_raised(failure) from None
            return list(map(Content.from_dict, reply["contents"]))

        stand_in = copy(tool)
        stand_in.func = call
        stand_in.result_parser = None  # The activity has applied it.
        stand_in.invocation_count = stand_in.invocation_exception_count = 0  # As on every replay.
        return stand_in

    def _tool_request(self, tool: FunctionTool, given: Data) -> Data:
        arguments, kwargs, metadata = {}, {}, {}
        for name, value in given.items():
            if isinstance(value, FunctionInvocationContext):
                kwargs = {key: each for key, each in value.kwargs.items() if key != "session"}
                metadata = {key: each for key, each in value.metadata.items() if is_json(each)}
            else:
                arguments[name] = value
        declared = self._declared.get("additional_function_arguments", {})
        return {
            "name": tool.name,
            "arguments": self._as_sent(tool, arguments),
            "kwargs": self._as_json(patch_between(declared, kwargs), "A tool's keyword"),
            "metadata": metadata,
        }

    def _as_sent(self, tool: FunctionTool, validated: Data) -> object:
        """The model's own arguments, unless middleware changed them: validators may convert."""
        for call in self._latest_calls:
            if call.name == tool.name and tool.input_model is not None:
                with suppress(ValueError):
                    model = tool.input_model.model_validate(sent := arguments_of(call))
                    if model.model_dump(exclude_unset=True) == validated:
                        return sent
        return to_jsonable_python(validated)

    def _as_json(self, patch: Data, what: str) -> Data:
        if not is_json(patch):
            raise DurabilityError(
                f"{what} of {self._agent_id} among {[*patch['set'], *patch['inner']]} was set "
                "during the run, so it must be JSON. Declare any other in default_options."
            )
        return patch


def _calls_in(messages: Iterable[Message]) -> list[Content]:
    contents = (each.function_call or each for message in messages for each in message.contents)
    return [content for content in contents if content.type == "function_call"]


def _as_raised(failure: CallFailed) -> Exception:
    """A built-in exception keeps its type, so that middleware can catch it."""
    kinds = {**vars(builtins), MiddlewareTermination.__name__: MiddlewareTermination}
    kind = kinds.get(failure.kind or "")
    if isinstance(kind, type) and issubclass(kind, Exception):
        with suppress(TypeError):  # A few take more than a message.
            return kind(str(failure))
    return failure

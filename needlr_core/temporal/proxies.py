"""Proxies: copies of agents, tools and functions that make each call as a Temporal activity."""

import builtins
from collections.abc import Awaitable, Iterable, Mapping, Sequence
from contextlib import suppress
from contextvars import ContextVar
from functools import cache
from itertools import count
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
from temporalio import workflow

from ..errors import IncompleteReplyError, RefusedError
from ..runtime import maf_internals
from ..runtime.agent.injected_tools import injected_of, supplies_for
from ..runtime.agent.turn import AgentParticipant
from ..runtime.graph.functions import Caller, FunctionCall, FunctionStep, LostCallError
from ..runtime.guards import GuardChain
from ..runtime.hosting import Key
from ..runtime.provider.fitting import TakesSeparateMessages
from ..runtime.provider.meter import mark_as_maybe_billed
from ..runtime.provider.single_call import COST, PAUSES, PRICE_ERROR, CallsElsewhere
from ..runtime.state.messages import INTERRUPTED, arguments_of
from ..runtime.stop import Stop, StopSignal
from ..runtime.turns.behaviours import behaviours_of
from ..runtime.turns.context import Host, current_visit
from ..runtime.turns.idempotency import key_from
from .call_arguments import diff_options, to_request
from .dispatch import CallFailedError, Dispatcher
from .payloads import GuardReply, GuardRequest, ModelRequest, OptionDiff, ToolRequest
from .tracing import spans_dropped
from .wire import LOST, DurabilityError, is_json
from .worker_setup import require_chat_agent, tools_of

# The provider's id for the tool call that this task is making.
_call_id: ContextVar[str | None] = ContextVar("call_id", default=None)


class ProxyWrapper:
    """The `CallWrapper` that replaces each agent and function of a workflow with its proxy."""

    def __init__(self, dispatcher: Dispatcher, run_format: int) -> None:
        self._dispatcher = dispatcher
        self.behaviours = behaviours_of(run_format)
        self.host = Host(
            workflow.now, self.behaviours, lambda: dispatcher.is_full, hides_cancellations=True
        )
        self.edits: list[dict[str, Any]] = []
        """The arguments of the tool calls that people have edited."""
        self._graph_runs = count()

    def new_run_id(self) -> str:
        # Not from `workflow.uuid4`, which would change the ids of an older run's requests.
        return key_from(workflow.info().run_id, next(self._graph_runs))

    def wrap_function(self, key: Key, step: FunctionStep, /) -> Caller:
        async def call(arguments: FunctionCall) -> str:
            request = to_request(self._dispatcher.workflow_name, key.path, step, arguments)
            try:
                reply = await self._dispatcher.call_function(request)
            except CallFailedError as failure:
                # The node's error names the exception's class, as it does in one process.
                kind = failure.kind or "Exception"
                cause = LostCallError("The function has run.") if kind.startswith(LOST) else None
                raise _error_class_named(kind.removeprefix(LOST))(str(failure)) from cause
            except TimeoutError as error:  # The activity timed out, or its worker died.
                raise error from LostCallError("The function may have taken effect.")
            arguments.states.update(reply.get("states", {}))
            return reply["output"]

        return call

    def wrap_guards(self, side: str, guards: GuardChain, /) -> GuardChain:
        return _ProxyGuards(side, guards, self._dispatcher) if guards else guards

    def wrap_agent(self, key: Key, participant: AgentParticipant, /) -> AgentParticipant:
        real = require_chat_agent(key.id, participant.agent)
        is_typed = participant.output_type is not None and self.behaviours.checks_replies
        client = _ProxyClient(
            key, real, participant.added_tools, self._dispatcher, self.edits, is_typed=is_typed
        )
        agent = maf_internals.agent_with_client(real, client, client.tools)
        return participant._replace(agent=agent)


class _ProxyGuards(GuardChain):
    """Runs guards as an activity, so that they may use I/O."""

    def __init__(self, side: str, real: GuardChain, dispatcher: Dispatcher) -> None:
        super().__init__(real.guards)
        self._side = side
        self._dispatcher = dispatcher
        # An answer is checked when it arrives, and is given again to the run that goes on.
        self._replies: dict[str, GuardReply] = {}

    async def apply(self, text: str, request_data: Mapping[str, Any]) -> str:
        if text not in self._replies:
            request = GuardRequest(
                workflow=self._dispatcher.workflow_name,
                agent_id=self._side,
                text=text,
                kwargs=request_data,
            )
            try:
                self._replies[text] = await self._dispatcher.call_guards(request)
            except CallFailedError as failure:
                raise _error_class_named(failure.kind or "Exception")(str(failure)) from None
        reply = self._replies[text]
        if reply["is_refused"]:
            raise RefusedError(reply["text"])
        return reply["text"]


class _CallWatcher(ChatMiddlewareLayer[Any]):
    """Sees each reply as the tool loop does, also one that middleware gives with no model call."""

    # By visit, because several visits of one agent may be under way at once.
    _latest_calls: dict[str, dict[str | None, list[Content]]]

    def get_response(self, messages: Sequence[Message], **arguments: Any) -> Any:
        return self._watch(super().get_response(messages, **arguments))

    async def _watch(self, reply: Awaitable[ChatResponse[Any]]) -> ChatResponse[Any]:
        response = await reply
        self._latest_calls[current_visit.get()] = _calls_in(response.messages)
        return response


class _ProxyClient(
    CallsElsewhere,
    TakesSeparateMessages,
    FunctionInvocationLayer[Any],
    _CallWatcher,
    BaseChatClient[Any],
):
    """Runs the tool loop in the workflow, with the real client's settings. Calls are activities."""

    def __init__(
        self,
        key: Key,
        real: Agent[Any],
        added_tools: Sequence[FunctionTool],
        dispatcher: Dispatcher,
        edits: Sequence[dict[str, Any]],
        *,
        is_typed: bool,
    ) -> None:
        loop = maf_internals.tool_loop_arguments(real.client)
        if loop["function_invocation_configuration"].get("max_duration_seconds") is not None:
            raise DurabilityError(
                f"The client of {key.id} has max_duration_seconds, which reads the clock, so a "
                "replay could take another path. Use CallPolicy's timeout instead."
            )
        super().__init__(**loop)
        maf_internals.copy_storage_settings(real.client, self)
        self._path, self._agent_id = key
        self._declared_options = real.default_options
        self._declared_strategy = real.compaction_strategy
        self._declared_keywords = maf_internals.declared_tool_keywords(real)
        self._added_tools = added_tools
        self._dispatcher = dispatcher
        self._is_typed = is_typed
        self._edits = edits
        self._latest_calls = {}
        self.tools = [
            self._proxy_tool(tool) if isinstance(tool, FunctionTool) else tool
            for tool in tools_of(key.id, real)
        ]

    def get_response(self, messages: Sequence[Message], **arguments: Any) -> Any:
        # After an approval, the tool calls that are about to run are in the last two messages.
        self._latest_calls[current_visit.get()] = _calls_in(messages[-2:])
        if arguments.get("compaction_strategy") is self._declared_strategy:
            arguments["compaction_strategy"] = None  # It may call a model, so the activity runs it.
        return super().get_response(messages, **arguments)

    def _inner_get_response(
        self,
        *,
        messages: Sequence[Message],
        stream: bool,
        options: Mapping[str, Any],
        **keywords: Any,
    ) -> Awaitable[ChatResponse[Any]]:
        return self._call_model(messages, options, keywords.get("calls_left"))

    async def _call_model(
        self, messages: Sequence[Message], options: Mapping[str, Any], calls_left: int | None
    ) -> ChatResponse[Any]:
        settings = {key: value for key, value in options.items() if key != "tools"}
        request = ModelRequest(
            workflow=self._dispatcher.workflow_name,
            agent_id=self._agent_id,
            path=self._path,
            messages=[message.to_dict() for message in messages],
            options=self._require_json(diff_options(self._declared_options, settings), "An option"),
            tools=list(map(self._key_of, options.get("tools") or ())),
        )
        if calls_left is not None:
            request["calls_left"] = calls_left
        try:
            reply = await self._dispatcher.call_model(request, is_typed=self._is_typed)
        except CallFailedError as failure:
            if failure.kind == IncompleteReplyError.__name__:
                raise IncompleteReplyError(str(failure)) from None
            error = ChatClientException(f"{failure.kind}: {failure}", log_level=None)
            if failure.may_be_billed:
                mark_as_maybe_billed(error)
            raise error from None
        if "refusal" in reply:
            raise StopSignal(Stop.refused(self._agent_id, RefusedError(reply["refusal"])))
        response: ChatResponse[Any] = ChatResponse.from_dict(reply["response"])
        response.additional_properties[PAUSES] = reply.get("pauses", 0)
        response.additional_properties[COST] = reply.get("cost")
        response.additional_properties[PRICE_ERROR] = reply.get("price_error")
        return response

    def _key_of(self, tool: object) -> str | int:
        """The key by which an activity finds this tool among those that the agent declares."""
        if isinstance(tool, FunctionTool):
            if any(tool is known for known in (*self.tools, *self._added_tools)):
                return tool.name
        elif tool in (hosted := [t for t in self.tools if not isinstance(t, FunctionTool)]):
            return hosted.index(tool)
        raise DurabilityError(
            f"{self._agent_id} was given the tool {getattr(tool, 'name', type(tool).__name__)!r} "
            "during the run, but an activity finds only declared tools. List it in the "
            "agent's tools."
        )

    def _proxy_tool(self, tool: FunctionTool) -> FunctionTool:
        """A copy that calls an activity, with the same schema, argument checks and approval."""

        async def call(*instance: object, **given: Any) -> list[Content] | str:
            injected = injected_of(tool)
            states = await supplies_for(tool).take_states() if injected.models else {}
            try:
                request = self._tool_request(tool, given)
                if taken := injected.states_in(states):
                    request["states"] = taken
                reply = await self._dispatcher.call_tool(request)
            except TimeoutError:
                return INTERRUPTED
            except DurabilityError as error:  # Only a MiddlewareFailure stops the tool loop.
                raise MiddlewareFailure(str(error)) from error
            except CallFailedError as failure:
                raise _rebuild_exception(failure) from None
            states.update(reply.get("states", {}))
            return list(map(Content.from_dict, reply["contents"]))

        proxy = maf_internals.proxy_tool(tool, call)
        tool_class: type = type(tool)
        proxy.__class__ = _without_span(tool_class)
        return proxy

    def _tool_request(self, tool: FunctionTool, given: Mapping[str, Any]) -> ToolRequest:
        arguments, kwargs, metadata = {}, {}, {}
        if injected := injected_of(tool):
            kwargs = injected.data_in(supplies_for(tool).request_data)
        for name, value in given.items():
            if isinstance(value, FunctionInvocationContext):
                kwargs = maf_internals.tool_keywords_of(value)
                metadata = {key: entry for key, entry in value.metadata.items() if is_json(entry)}
            else:
                arguments[name] = value
        keywords = diff_options(self._declared_keywords, kwargs)
        return ToolRequest(
            workflow=self._dispatcher.workflow_name,
            agent_id=self._agent_id,
            path=self._path,
            name=tool.name,
            call_id=_call_id.get(),
            arguments=self._arguments_to_send(tool, arguments),
            kwargs=self._require_json(keywords, "A tool's keyword"),
            metadata=metadata,
        )

    def _arguments_to_send(self, tool: FunctionTool, validated: Mapping[str, Any]) -> Any:
        """The arguments as the model or a person wrote them, unless middleware has changed them.

        The activity validates them again, and a validator that converts a value must not be
        applied to its own output.
        """
        calls = self._latest_calls.get(current_visit.get(), {}).get(_call_id.get(), ())
        written = [arguments_of(call) for call in calls if call.name == tool.name]
        if tool.input_model is not None:
            for arguments in (*written, *self._edits):
                with suppress(ValueError):
                    model = tool.input_model.model_validate(arguments)
                    if model.model_dump(exclude_unset=True) == validated:
                        return arguments
        return to_jsonable_python(validated)

    def _require_json(self, diff: OptionDiff, what: str) -> OptionDiff:
        if not is_json(diff):
            raise DurabilityError(
                f"{what} of {self._agent_id} among {[*diff['set'], *diff['inner']]} was set "
                "during the run, so it must be JSON. Declare a value that is not JSON in "
                "default_options."
            )
        return diff


class _NoSpan(FunctionTool):
    """A proxy has no `execute_tool` span, because the real tool has one in the activity."""

    async def invoke(self, **arguments: Any) -> Any:
        _call_id.set(arguments.get("tool_call_id"))
        with spans_dropped():
            return await super().invoke(**arguments)


@cache
def _without_span(tool_class: type) -> type[FunctionTool]:
    if tool_class is FunctionTool:
        return _NoSpan
    return type(tool_class.__name__, (_NoSpan, tool_class), {})


def _calls_in(messages: Iterable[Message]) -> dict[str | None, list[Content]]:
    """By the provider's id, which several calls may have."""
    calls: dict[str | None, list[Content]] = {}
    for message in messages:
        for content in message.contents:
            if (call := content.function_call or content).type == "function_call":
                calls.setdefault(call.call_id, []).append(call)
    return calls


@cache
def _error_class_named(name: str) -> type[Exception]:
    return type(name, (Exception,), {})


def _rebuild_exception(failure: CallFailedError) -> Exception:
    """Give a tool's exception its type again, if that is built in, so middleware can catch it."""
    kinds = {**vars(builtins), MiddlewareTermination.__name__: MiddlewareTermination}
    kind = kinds.get(failure.kind or "")
    if isinstance(kind, type) and issubclass(kind, Exception):
        with suppress(TypeError):  # A few constructors need more than a message.
            return kind(str(failure))
    return failure

"""The activities: calls of a model, a tool or a function node. Each finds the real one by name."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import lru_cache
from typing import Any, TypeVar
from uuid import uuid4

from agent_framework import (
    Agent,
    ChatResponse,
    FinishReason,
    FunctionInvocationContext,
    FunctionTool,
    Message,
    MiddlewareFailure,
    Workflow,
)
from temporalio import activity
from temporalio.common import RawValue
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory

from ..errors import RefusedError
from ..runtime import maf_internals
from ..runtime.agent.injected_tools import Supplies, enable_injection, supplying
from ..runtime.agent.recorder import drop_deep_arguments
from ..runtime.agent.user_middleware import catching_refusals
from ..runtime.graph.functions import LostCallError
from ..runtime.hosting import Key, functions_of, guards_of, participants_of, prices_of
from ..runtime.provider.adapter import as_incomplete_reply
from ..runtime.provider.meter import Prices, is_rejection, mark_as_maybe_billed
from ..runtime.provider.single_call import CountingAdapter, OutOfCallsError, call_once
from ..runtime.state.messages import unanswered_calls, usage_of
from ..runtime.stop import StopSignal
from ..runtime.turns.idempotency import key_from, using_key
from . import wire
from .call_arguments import apply_diff, from_request
from .failures import is_permanent, retry_delay, to_activity_failure
from .payloads import (
    CallRequest,
    FunctionReply,
    FunctionRequest,
    GuardReply,
    GuardRequest,
    ModelReply,
    ModelRequest,
    ToolReply,
    ToolRequest,
)
from .wire import DurabilityError
from .worker_setup import WorkerSetup, require_chat_agent, tools_of

_CACHED_RUNS = 256
HEARTBEATS_PER_TIMEOUT = 5

RequestT = TypeVar("RequestT", bound=CallRequest)


class Activities:
    """A worker's activities. They use the real model clients, tools and functions."""

    def __init__(self, setup: WorkerSetup) -> None:
        self._setup = setup
        # Cached by run id, so the calls of one run on this worker share agents and tool instances.
        self._workflow_for_run = lru_cache(_CACHED_RUNS)(self._build)

    @activity.defn(name=wire.MODEL_CALL)
    async def call_model(self, request: dict[str, Any]) -> RawValue:
        return await self._serve(request, ModelRequest, self._call_model, is_model=True)

    @activity.defn(name=wire.TOOL_CALL)
    async def call_tool(self, request: dict[str, Any]) -> RawValue:
        return await self._serve(request, ToolRequest, _call_tool, is_model=False)

    @activity.defn(name=wire.FUNCTION_CALL)
    async def call_function(self, payload: dict[str, Any]) -> RawValue:
        return await self._serve_function(payload, FunctionRequest, _call_function)

    @activity.defn(name=wire.GUARD_CALL)
    async def call_guards(self, payload: dict[str, Any]) -> RawValue:
        return await self._serve_function(payload, GuardRequest, _call_guards)

    async def _serve_function(
        self,
        payload: dict[str, Any],
        shape: type[RequestT],
        call: Callable[[Workflow, RequestT], Awaitable[RawValue]],
    ) -> RawValue:
        """Call a function node or the guards, with heartbeats and safe errors as in `_serve`."""
        try:
            request = wire.unpack(payload, shape)
            with _heartbeats():
                return await call(self._workflow_of(request), request)
        except asyncio.CancelledError:
            _raise_quietly_if_abandoned()
            raise
        except Exception as error:
            fatal = isinstance(error, DurabilityError)
            kind = wire.FATAL if fatal else None
            if isinstance(error.__cause__, LostCallError):
                kind = wire.LOST + type(error).__name__
            failure = to_activity_failure(
                error,
                [payload.get("kwargs")],
                [payload.get("text", "")],
                non_retryable=fatal,
                kind=kind,
            )
        raise failure  # Outside `except`, for the same reason as in `_serve`.

    async def _call_model(
        self, agent: Agent[Any], tools: Sequence[Any], request: ModelRequest
    ) -> RawValue:
        return await _call_model(agent, tools, request, prices_of(self._workflow_of(request)))

    def _build(self, workflow: str, run_id: str | None) -> Workflow:
        return self._setup.build(workflow, with_tool_instances=True)

    def _workflow_of(self, request: CallRequest) -> Workflow:
        return self._workflow_for_run(request["workflow"], activity.info().workflow_run_id)

    async def _serve(
        self,
        payload: dict[str, Any],
        shape: type[RequestT],
        call: Callable[[Agent[Any], Sequence[Any], RequestT], Awaitable[RawValue]],
        *,
        is_model: bool,
    ) -> RawValue:
        """Make one call, with heartbeats, and report any error in a form that is safe to store."""
        agent = None
        prompt: list[Message | str] = []
        try:
            request = wire.unpack(payload, shape)
            agent, tools = self._find_agent(request)
            prompt = _prompt_of(agent, request)
            with _heartbeats():
                return await call(agent, tools, request)
        except asyncio.CancelledError:
            _raise_quietly_if_abandoned()
            raise
        except Exception as error:
            fatal = isinstance(error, DurabilityError | MiddlewareFailure)
            is_free = is_model and is_rejection(error) and _earlier_attempts_were_free()
            if is_free:
                activity.heartbeat(activity.info().attempt)
            failure = to_activity_failure(
                error,
                (agent.client, agent.default_options, payload.get("kwargs")) if agent else (),
                prompt,
                non_retryable=fatal or (is_model and is_permanent(error)),
                delay=retry_delay(error) if is_model else None,
                kind=wire.FATAL if fatal else None,
                may_be_billed=is_model and not is_free,
            )
        # Raised inside `except`, it would carry the original error, secrets too, into the history.
        raise failure

    def _find_agent(self, request: CallRequest) -> tuple[Agent[Any], list[Any]]:
        key = _key_of(request)
        if (found := participants_of(self._workflow_of(request)).get(key)) is None:
            raise _missing("agent", request)
        agent = require_chat_agent(key.id, found.agent)
        return agent, [*tools_of(key.id, agent), *found.added_tools]


def _earlier_attempts_were_free() -> bool:
    """Whether the provider turned them all away. Each such attempt ends on a numbered heartbeat."""
    info = activity.info()
    return info.attempt == 1 or list(info.heartbeat_details) == [info.attempt - 1]


def _key_of(request: CallRequest) -> Key:
    return Key(request.get("path", ""), request["agent_id"])


def _idempotency_key_of(request: CallRequest) -> str:
    info = activity.info()
    return request.get("idempotency_key") or key_from(info.workflow_run_id, info.activity_id)


def _missing(kind: str, request: CallRequest) -> DurabilityError:
    path, name = _key_of(request)
    return DurabilityError(f"On this worker, {request['workflow']} has no {kind} {path}{name}.")


@contextmanager
def _heartbeats() -> Iterator[None]:
    sending = asyncio.create_task(_send_heartbeats())
    try:
        yield
    finally:
        sending.cancel()


def _raise_quietly_if_abandoned() -> None:
    """End a call that has outlived its run, such as a race's loser, with no logged traceback."""
    if (details := activity.cancellation_details()) and details.not_found:
        raise ApplicationError(
            "The run no longer waits for this call.", category=ApplicationErrorCategory.BENIGN
        ) from None


async def _send_heartbeats() -> None:
    timeout = activity.info().heartbeat_timeout
    while timeout:
        activity.heartbeat()
        await asyncio.sleep(timeout.total_seconds() / HEARTBEATS_PER_TIMEOUT)


async def _call_model(
    agent: Agent[Any], tools: Sequence[Any], request: ModelRequest, prices: Prices | None
) -> RawValue:
    options = apply_diff(agent.default_options, request["options"])
    if request["tools"]:
        options["tools"] = [_find_tool(tools, key) for key in request["tools"]]
    messages = list(map(Message.from_dict, request["messages"]))
    adapter = CountingAdapter(request["agent_id"], request.get("calls_left"), prices)
    try:
        response = await _get_response(agent, adapter, messages, options)
    except StopSignal as signal:
        refused = ModelReply(response={}, refusal=signal.stop.guard_message or "")
        return wire.pack(refused, f"The reply to {request['agent_id']}", request)
    except Exception as error:
        if adapter.usage.cost or adapter.usage._unpriced:  # Such as a summary before the call.
            mark_as_maybe_billed(error)
        if incomplete := as_incomplete_reply(error):
            raise incomplete from None
        raise
    drop_deep_arguments(response.messages)
    for call in unanswered_calls(response.messages):
        # The tool loop would draw another id in each replay, and idempotency keys come from it.
        call.id = call.id or f"af-call-{uuid4().hex}"
    reply = ModelReply(response=response.to_dict())
    if adapter.pauses:
        reply["pauses"] = adapter.pauses
    if adapter.usage.cost is not None and _earlier_attempts_were_free():
        reply["cost"] = str(adapter.usage.cost)
    if adapter.price_error:
        reply["price_error"] = adapter.price_error
    return wire.pack(reply, f"The reply to {request['agent_id']}", request)


async def _get_response(
    agent: Agent[Any], adapter: CountingAdapter, messages: list[Message], options: Mapping[str, Any]
) -> ChatResponse[Any]:
    """One model call, compacted and fitted to the provider as in one process."""
    settings = {"compaction_strategy": agent.compaction_strategy, "tokenizer": agent.tokenizer}
    arguments: dict[str, Any] = {key: value for key, value in settings.items() if value is not None}
    response: ChatResponse[Any]
    client = catching_refusals(agent.client, adapter.agent_id)
    try:
        response = await call_once(client, adapter, messages, options, stream=False, **arguments)
    except OutOfCallsError:  # The workflow counts the pauses, and so stops at its limit.
        response = ChatResponse(messages=[], finish_reason=FinishReason("pause_turn"))
    adapter.count_unseen(usage_of(response.usage_details), response.model)
    adapter.show_all_tokens(response)
    return response


def _prompt_of(agent: Agent[Any], request: Mapping[str, Any]) -> list[Message | str]:
    """What a model call sends, and its error must not repeat. A tool call has no prompt."""
    if "messages" not in request:
        return []
    instructions = apply_diff(agent.default_options, request["options"]).get("instructions", "")
    return [str(instructions), *map(Message.from_dict, request["messages"])]


async def _call_tool(agent: Agent[Any], tools: Sequence[Any], request: ToolRequest) -> RawValue:
    function: FunctionTool = _find_tool(tools, request["name"])
    declared = maf_internals.declared_tool_keywords(agent)
    context = FunctionInvocationContext(
        function,
        request["arguments"],
        metadata=request["metadata"],
        kwargs=apply_diff(declared, request["kwargs"]),
        tools=[],
    )
    maf_internals.give_own_threads(function)
    enable_injection(function)
    states = dict(request.get("states", {}))

    async def take_states() -> dict[str, str]:
        return states

    with using_key(_idempotency_key_of(request)), supplying(Supplies(context.kwargs, take_states)):
        result = await function.invoke(
            arguments=request["arguments"], context=context, tool_call_id=request.get("call_id")
        )
    if context.tools:
        raise DurabilityError(
            f"The tool {function.name!r} adds tools during the run, which cannot work on Temporal."
        )
    contents = [content.to_dict() for content in maf_internals.contents_of_result(result)]
    what = f"The result of the tool {function.name!r}"
    reply = ToolReply(contents=contents)
    if states:
        reply["states"] = states
    return wire.pack(reply, what, request)


async def _call_function(workflow: Workflow, request: FunctionRequest) -> RawValue:
    if (step := functions_of(workflow).get(_key_of(request))) is None:
        raise _missing("function", request)
    call = from_request(step, request)
    with using_key(_idempotency_key_of(request)):
        reply = FunctionReply(output=await step.call(call))
    if call.states:
        reply["states"] = call.states
    return wire.pack(reply, f"The output of the function {step.id}", request)


async def _call_guards(workflow: Workflow, request: GuardRequest) -> RawValue:
    if not (guards := getattr(guards_of(workflow), request["agent_id"])):
        raise _missing("guards for its", request)
    try:
        text = await guards.apply(request["text"], request["kwargs"])
        reply = GuardReply(text=text, is_refused=False)
    except RefusedError as refusal:
        reply = GuardReply(text=str(refusal), is_refused=True)
    return wire.pack(reply, "A guard's text", request)


def _find_tool(tools: Sequence[Any], key: str | int) -> Any:
    """Look up a key of `ModelRequest.tools`: a function's name, or a provider tool's position."""
    functions = {tool.name: tool for tool in tools if isinstance(tool, FunctionTool)}
    hosted = dict(enumerate(tool for tool in tools if not isinstance(tool, FunctionTool)))
    found = functions.get(key) if isinstance(key, str) else hosted.get(key)
    if found is None:
        raise DurabilityError(f"On this worker, the agent has no tool {key!r}.")
    return found

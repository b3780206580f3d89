"""The two activities: a model call and a tool call. Each finds the real agent by name."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from functools import lru_cache
from typing import Any
from uuid import NAMESPACE_URL, uuid5

from agent_framework import (
    Agent,
    Content,
    FunctionInvocationContext,
    FunctionInvocationLayer,
    FunctionTool,
    Message,
    MiddlewareFailure,
)
from temporalio import activity
from temporalio.common import RawValue

from ..runtime.agent.build import AGENT_OPTION, AgentAwareClient
from ..runtime.agent.turn import Participant
from ..runtime.executor import runtime_of
from . import wire
from .failures import cannot_pass, failure_of
from .hosting import Host, durable_agent, tools_of
from .patches import patched
from .wire import Data, DurabilityError

_RUNS_KEPT = 256
_BEATS_PER_TIMEOUT = 5

Call = Callable[[Agent[Any], Sequence[Any], Data], Awaitable[RawValue]]


def idempotency_key() -> str | None:
    """In a tool: the same for every attempt at this call, and for no other. None off Temporal."""
    if not activity.in_activity():
        return None
    info = activity.info()
    return str(uuid5(NAMESPACE_URL, f"needlr:{info.workflow_run_id}/{info.activity_id}"))


class Activities:
    def __init__(self, host: Host) -> None:
        self._host = host
        # As in one process, the calls of a run share their agents, while they reach this worker.
        self._speakers = lru_cache(_RUNS_KEPT)(self._build)

    @activity.defn(name=wire.MODEL_CALL)
    async def call_model(self, request: dict[str, Any]) -> RawValue:
        return await self._serve(request, _call_model, cannot_pass)

    @activity.defn(name=wire.TOOL_CALL)
    async def call_tool(self, request: dict[str, Any]) -> RawValue:
        return await self._serve(request, _call_tool, lambda error: False)

    def _build(self, workflow: str, run_id: str | None) -> dict[str, Participant]:
        return runtime_of(self._host.build(workflow, with_tool_instances=True)).participants

    async def _serve(
        self, request: Data, call: Call, is_final: Callable[[Exception], bool]
    ) -> RawValue:
        beating = asyncio.create_task(_beat())
        agent = None
        try:
            agent, tools = self._find(wire.unpack(request))
            return await call(agent, tools, request)
        except Exception as error:
            fatal = isinstance(error, DurabilityError | MiddlewareFailure)
            failure = failure_of(
                error,
                agent and agent.client,
                is_final=fatal or is_final(error),
                kind=wire.FATAL if fatal else None,
            )
        finally:
            beating.cancel()
        raise failure  # Out here it has no context, which Temporal would store.

    def _find(self, request: Data) -> tuple[Agent[Any], list[Any]]:
        agent_id = request["agent_id"]
        participants = self._speakers(request["workflow"], activity.info().workflow_run_id)
        if agent_id not in participants:
            raise DurabilityError(f"On this worker, {request['workflow']} has no {agent_id}.")
        agent = durable_agent(agent_id, participants[agent_id].agent)
        return agent, [*tools_of(agent_id, agent), *participants[agent_id].handoffs.tools]


async def _beat() -> None:
    timeout = activity.info().heartbeat_timeout
    while timeout:
        activity.heartbeat()
        await asyncio.sleep(timeout.total_seconds() / _BEATS_PER_TIMEOUT)


async def _call_model(agent: Agent[Any], tools: Sequence[Any], request: Data) -> RawValue:
    client, options = agent.client, patched(agent.default_options, request["options"])
    if request["tools"]:
        options["tools"] = [_tool(tools, key) for key in request["tools"]]
    if isinstance(client, AgentAwareClient):
        options[AGENT_OPTION] = request["agent_id"]
    # The tool loop runs in the workflow, so this enters the client below its own.
    has_loop = isinstance(client, FunctionInvocationLayer)
    entry: Any = super(FunctionInvocationLayer, client) if has_loop else client
    messages = list(map(Message.from_dict, request["messages"]))
    response = await entry.get_response(messages=messages, stream=False, options=options)
    return wire.pack({"response": response.to_dict()}, f"The reply to {request['agent_id']}")


async def _call_tool(agent: Agent[Any], tools: Sequence[Any], request: Data) -> RawValue:
    function: FunctionTool = _tool(tools, request["name"])
    declared = agent.default_options.get("additional_function_arguments", {})
    context = FunctionInvocationContext(
        function,
        request["arguments"],
        metadata=request["metadata"],
        kwargs=patched(declared, request["kwargs"]),
        tools=[],
    )
    result = await function.invoke(arguments=request["arguments"], context=context)
    if context.tools:
        raise DurabilityError(f"The tool {function.name!r} adds tools, which no activity can find.")
    items = Content.from_function_result("", result=result).items or FunctionTool.parse_result(None)
    contents = [each.to_dict() for each in items]
    return wire.pack({"contents": contents}, f"The result of the tool {function.name!r}")


def _tool(tools: Sequence[Any], key: str | int) -> Any:
    """A function by its name, or a tool of the provider's by its position among those."""
    functions = {each.name: each for each in tools if isinstance(each, FunctionTool)}
    hosted = dict(enumerate(each for each in tools if not isinstance(each, FunctionTool)))
    found = functions.get(key) if isinstance(key, str) else hosted.get(key)
    if found is None:
        raise DurabilityError(f"On this worker, the agent has no tool {key!r}.")
    return found

"""All that we assume about Agent Framework beyond what it documents.

Each assumption has a test in `tests/core/runtime/test_maf_internals.py`. When a new release of
Agent Framework breaks one, that test names it, and this is the only module to change.
"""

import inspect
import json
import sys
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from copy import copy
from functools import cache, lru_cache
from operator import is_
from types import MethodType, SimpleNamespace
from typing import Any, TypeVar, cast

from agent_framework import (
    Agent,
    ChatContext,
    ChatMiddlewareLayer,
    ChatResponse,
    CheckpointStorage,
    CompactionStrategy,
    Content,
    Executor,
    FunctionInvocationContext,
    FunctionInvocationLayer,
    FunctionTool,
    InProcRunnerContext,
    Message,
    RawAgent,
    SingleEdgeGroup,
    SummarizationStrategy,
    TokenizerProtocol,
    UsageDetails,
    Workflow,
    WorkflowAgent,
    WorkflowBuilder,
    WorkflowRunState,
    executor,
)
from agent_framework._middleware import categorize_middleware

from .threads import in_own_thread

WorkflowT = TypeVar("WorkflowT", bound=Workflow)

TOOL_LOOP_GAVE_UP = "Function invocation limit reached before a final answer could be produced."
"""What the tool loop says in the model's place, when the model will not stop calling tools."""

TOOL_LOOP_STATE_KEYS = ("tool_approval", "_function_invocation_budget_state")
"""What Agent Framework puts in a session's state to go on with one run of an agent."""

TOOL_FAILED = "Error: Function failed."
"""What the model is told when a tool raises."""


class SelectiveAgent(WorkflowAgent):
    """A workflow's agent that can leave a run out of its session."""

    def _remembers_run(self) -> bool:
        raise NotImplementedError

    async def _run_after_providers(self, **arguments: Any) -> None:
        if self._remembers_run():
            await super()._run_after_providers(**arguments)


def middleware_kinds(middleware: Sequence[Any]) -> set[str]:
    """Which of "agent", "chat" and "function" Agent Framework takes these for."""
    return {kind for kind, found in categorize_middleware(middleware).items() if found}


def middleware_of(client: object) -> tuple[Sequence[Any], Sequence[Any]]:
    """The client's own chat middleware and function middleware."""
    chat = client.chat_middleware if isinstance(client, ChatMiddlewareLayer) else ()
    return chat, client.function_middleware if isinstance(client, FunctionInvocationLayer) else ()


def with_middleware(client: object, *, chat: list[Any], function: list[Any]) -> Any:
    """The client as an object that has this middleware in place of its own."""
    return _twin(
        client,
        chat_middleware=property(lambda _: chat),
        function_middleware=property(lambda _: function),
    )


def new_agent(*arguments: Any, **settings: Any) -> Agent[Any]:
    """The same as `Agent(...)`, which would create OpenTelemetry meters that are never freed."""
    agent = copy(_blank_agent())
    RawAgent.__init__(agent, *arguments, **settings)
    return agent


@cache
def _blank_agent() -> Agent[Any]:
    return Agent(cast(Any, None))


def set_response_format(reply: ChatResponse[Any], response_format: Any) -> None:
    """Choose what `reply.value` parses the text as, when it is first read."""
    if response_format is not None:
        reply._response_format = response_format


def agent_with_client(agent: Agent[Any], client: Any, tools: Sequence[object]) -> Agent[Any]:
    """A copy that uses this client and only these tools. It keeps all its other settings."""
    changed = copy(agent)
    changed.client = client
    changed.default_options = {**agent.default_options, "tools": tools}
    changed.context_providers = list(agent.context_providers)  # A run may add to this list.
    changed.mcp_tools = []
    return changed


def tool_with_function(tool: FunctionTool, function: Callable[..., Any] | None) -> FunctionTool:
    """A copy that calls another function. It keeps the schema and the need for approval."""
    changed = copy(tool)
    changed.func = function
    return changed


def proxy_tool(tool: FunctionTool, function: Callable[..., Any]) -> FunctionTool:
    """Like `tool_with_function`, for a function that invokes the real tool somewhere else.

    The real tool applies the result parser and measures the call's duration, so the copy does
    neither. Its call counts start at zero.
    """
    proxy = tool_with_function(tool, function)
    proxy.result_parser = None
    proxy._invocation_duration_histogram = cast(Any, SimpleNamespace(record=lambda *_, **__: None))
    proxy.invocation_count = proxy.invocation_exception_count = 0
    return proxy


def give_own_threads(tool: FunctionTool) -> None:
    """Make a sync tool run each call in its own thread, and not in asyncio's small pool.

    In place, because the tool loop knows a tool by its identity, and counts its calls on it.
    """
    if not (isinstance(tool, _InOwnThread) or inspect.iscoroutinefunction(tool.func)):
        tool_class: type = type(tool)
        tool.__class__ = _with_own_threads(tool_class)


class _InOwnThread(FunctionTool):
    async def _invoke_function(self, call_kwargs: Mapping[str, Any]) -> Any:
        function = self.func.func if isinstance(self.func, FunctionTool) else self.func
        stays_on_loop = getattr(self, "_invoke_sync_on_event_loop", False)
        if stays_on_loop or inspect.iscoroutinefunction(function):
            return await super()._invoke_function(call_kwargs)
        result = await in_own_thread(lambda: self(**call_kwargs))
        return await result if inspect.isawaitable(result) else result


@cache
def _with_own_threads(tool_class: type) -> type[FunctionTool]:
    """It keeps the name of the class, which is in the tool's serialized form."""
    bases = (_InOwnThread,) if tool_class is FunctionTool else (tool_class, _InOwnThread)
    return type(tool_class.__name__, bases, {})


ToolBody = Callable[[Mapping[str, Any]], Awaitable[Any]]
AroundTool = Callable[[FunctionTool, Mapping[str, Any], ToolBody], Awaitable[Any]]


def call_through(tool: FunctionTool, around: AroundTool) -> None:
    """Put `around` between the tool's checked arguments and its function. In place, and once.

    Arguments that it adds are in no log, span or approval request.
    """
    if not hasattr(tool, "_needlr_around"):
        tool_class: type = type(tool)
        tool.__class__ = _calling_through(tool_class, around)


@cache
def _calling_through(tool_class: type, around: AroundTool) -> type[FunctionTool]:
    async def invoke(self: FunctionTool, call_kwargs: Mapping[str, Any]) -> Any:
        return await around(self, call_kwargs, super(subclass, self)._invoke_function)

    members = {"_invoke_function": invoke, "_needlr_around": True}
    subclass: Any = type(tool_class.__name__, (tool_class,), members)
    return cast(type[FunctionTool], subclass)


def contents_of_result(result: object) -> list[Content]:
    """What the tool loop puts in a function result, given what `FunctionTool.invoke` returned."""
    items = Content.from_function_result("", result=result).items
    return list(items or FunctionTool.parse_result(None))


def declared_tool_keywords(agent: Agent[Any]) -> Mapping[str, Any]:
    """The keywords that the agent's own options put in the context of each tool call."""
    keywords: Mapping[str, Any] = agent.default_options.get("additional_function_arguments", {})
    return keywords


def tool_keywords_of(context: FunctionInvocationContext) -> dict[str, Any]:
    """The user's keywords in a tool's context, without the session that the tool loop adds."""
    return {key: value for key, value in context.kwargs.items() if key != "session"}


def tool_loop_arguments(client: object) -> dict[str, Any]:
    """The constructor arguments that give another client the same tool loop, or lack of one."""
    configuration = getattr(client, "function_invocation_configuration", {"enabled": False})
    middleware = getattr(client, "function_middleware", None)
    return {"middleware": middleware, "function_invocation_configuration": configuration}


def copy_storage_settings(source: object, target: object) -> None:
    """Copy what tells an agent whether a client's provider stores the conversation itself."""
    for name in ("STORES_BY_DEFAULT", "SERVICE_CONTINUATION_OPTION_NAMES"):
        setattr(target, name, getattr(source, name, getattr(target, name)))


def occurrence_id_of(context: FunctionInvocationContext) -> str:
    """The `id` of the call that function middleware is handling.

    The tool loop gives each call a random one, as some providers give several calls one `call_id`.
    """
    return str(context.metadata.get("function_call_occurrence_id") or call_id_of(context))


def take_over_compaction(
    context: ChatContext,
) -> tuple[CompactionStrategy | None, TokenizerProtocol | None]:
    """The strategy and tokenizer of this model call. The client itself will now not compact."""
    strategy, tokenizer = (
        context.kwargs.get(name) or getattr(context.client, name, None)
        for name in ("compaction_strategy", "tokenizer")
    )
    if strategy is not None:
        context.kwargs = {**context.kwargs, "compaction_strategy": _CompactsNothing(strategy)}
    return strategy, tokenizer


def with_summary_clients(compacting: Any, replace: Callable[[Any], object]) -> Any:
    """A compaction strategy or provider, with the client of each summarising part replaced."""
    if isinstance(compacting, list):
        parts = [with_summary_clients(part, replace) for part in compacting]
        return compacting if all(map(is_, parts, compacting)) else parts
    changed: dict[str, object] = {}
    if isinstance(compacting, SummarizationStrategy):
        changed["client"] = replace(compacting.client)
    for name in ("strategy", "strategies", "before_strategy", "after_strategy"):
        part = getattr(compacting, "__dict__", {}).get(name)
        if part is not None and (new := with_summary_clients(part, replace)) is not part:
            changed[name] = new
    if not changed:
        return compacting
    return _twin(compacting, **{name: _constant(value) for name, value in changed.items()})


def _constant(value: object) -> property:
    return property(lambda _: value)


class _CompactsNothing:
    """Stands in for a strategy, so that the client still refuses one that cannot work with it."""

    def __init__(self, strategy: CompactionStrategy) -> None:
        self.requires_client_managed_history = getattr(
            strategy, "requires_client_managed_history", False
        )

    async def __call__(self, messages: list[Message]) -> bool:
        return False


class AdmitsInput(Workflow):
    """A workflow that may change or refuse a message or responses, before a checkpoint has them.

    The hooks run after a checkpoint is restored, while the requests are still pending.
    """

    async def _admit_message(self, message: Any) -> Any:
        return message

    async def _admit_responses(self, responses: Mapping[str, Any]) -> Mapping[str, Any]:
        return responses

    async def _execute_with_message_or_checkpoint(self, message: Any, *others: Any) -> None:
        admitted = None if message is None else await self._admit_message(message)
        await super()._execute_with_message_or_checkpoint(admitted, *others)

    async def _send_responses_internal(self, responses: Mapping[str, Any]) -> None:
        validated = await self._validate_responses_internal(responses)
        await super()._send_responses_internal(await self._admit_responses(validated))


def drop_unfinished_run(workflow: Workflow) -> None:
    """A run that was cut short leaves its messages and events, which the next run would get."""
    context = cast(InProcRunnerContext, workflow._runner_context)
    context._messages.clear()
    context._event_queue = None


def allow_next_run(workflow: Workflow) -> None:
    """`WorkflowAgent` refuses a workflow whose last run failed or was cut short."""
    waits = cast(InProcRunnerContext, workflow._runner_context)._pending_request_info_events
    states = WorkflowRunState
    workflow._status = states.IDLE_WITH_PENDING_REQUESTS if waits else states.IDLE


def is_running(workflow: Workflow) -> bool:
    return workflow._is_run_active()


class QuickExecutor(Executor):
    """Searches its class for handlers only once. `Executor` does it for every instance."""

    def __init__(self, executor_id: str) -> None:
        super().__init__(executor_id, defer_discovery=True)
        own_class: type = type(self)
        searched = _searched_executor(own_class)

        def bound(handlers: Mapping[Any, Any]) -> dict[Any, Any]:
            return {key: MethodType(method.__func__, self) for key, method in handlers.items()}

        self._handlers = bound(searched._handlers)
        self._response_handlers = bound(searched._response_handlers)
        self._handler_specs += searched._handler_specs
        self._response_handler_specs += searched._response_handler_specs
        self.is_request_response_capable = searched.is_request_response_capable


@cache
def _searched_executor(executor_class: type) -> Executor:
    searched: Executor = object.__new__(executor_class)
    Executor.__init__(searched, "any")
    return searched


def new_workflow(
    workflow_class: type[WorkflowT],
    name: str,
    executors: Sequence[Executor],
    edges: Iterable[tuple[str, str]],
    storage: CheckpointStorage | None,
) -> WorkflowT:
    """What `WorkflowBuilder` builds, starting at the first executor.

    The builder cannot build a subclass, and its checks take quadratic time.
    """
    groups = [_inbox_class()(node.id) for node in executors]
    groups += [SingleEdgeGroup(source, target) for source, target in edges]
    by_id = {node.id: node for node in executors}
    context = InProcRunnerContext(storage)
    # The limit counts supersteps. It is our own limit that ends a run.
    return workflow_class(groups, by_id, executors[0], context, name, max_iterations=sys.maxsize)


@cache
def _inbox_class() -> Any:
    """The edge through which an executor gets a run's first message, and answers."""

    @executor
    async def any_executor(text: str) -> None: ...

    (inbox,) = WorkflowBuilder(start_executor=any_executor).build().edge_groups
    return type(inbox)


def call_id_of(context: FunctionInvocationContext) -> str:
    """The provider's id for the tool call that function middleware is handling."""
    return str(context.metadata["call_id"])


def is_approved(context: FunctionInvocationContext) -> bool:
    """Whether the call comes from an answered approval request, and not straight from a reply."""
    return "approval_response" in context.metadata


def mark_approved(context: FunctionInvocationContext, call: Content) -> None:
    """Show function middleware a person's approval, as the tool loop does on its first try."""
    request = Content.from_function_approval_request(call.id or "", call)
    context.metadata.setdefault("approval_response", request.to_function_approval_response(True))


def session_with_arguments(session: Any, call: Content, arguments: Mapping[str, Any]) -> Any:
    """A stored session in which the call has other arguments.

    An approved call runs as the session remembers it, whatever the answer says.
    """
    if isinstance(session, list):
        return [session_with_arguments(inner, call, arguments) for inner in session]
    if not isinstance(session, dict):
        return session
    if session.get("type") == "function_call" and session.get("id") == call.id:
        return {**session, "arguments": json.dumps(arguments)}
    return {key: session_with_arguments(inner, call, arguments) for key, inner in session.items()}


def check_tool_arguments(tool: FunctionTool, arguments: Mapping[str, Any]) -> None:
    """Raise `TypeError` or `ValueError` if the tool loop would refuse the arguments."""
    tool._prepare_arguments(arguments)


def without_tool_loop(client: Any) -> Any:
    """The client as an object whose `get_response` makes one model call and runs no tool."""
    if not isinstance(client, FunctionInvocationLayer):
        return client
    twin: object = object.__new__(_class_without_tool_loop(type(client)))  # type: ignore[arg-type]
    twin.__dict__ = client.__dict__
    return twin


@lru_cache(maxsize=64)
def _class_without_tool_loop(cls: type) -> type:
    name = "function_invocation_configuration"
    turned_off = property(lambda client: {**vars(client)[name], "enabled": False})
    # The original still needs what a `__del__` would close.
    overrides = {name: turned_off, "__module__": cls.__module__, "__del__": lambda _: None}
    return type(cls.__name__, (cls,), overrides)


async def call_anthropic(
    context: ChatContext, on_reply: Callable[[UsageDetails | None, str | None, str], None]
) -> ChatResponse[Any]:
    """What `call_next` does in the innermost middleware, for a whole reply.

    `on_reply` gets the tokens, the stop reason and the model of each request that the client makes.
    """
    client: Any = context.client

    def process_message(_: object, message: Any, *arguments: Any, **keywords: Any) -> Any:
        on_reply(
            client._parse_usage_from_anthropic(message.usage), message.stop_reason, message.model
        )
        return client._process_message(message, *arguments, **keywords)

    twin = _twin(client, _process_message=process_message)
    return cast(ChatResponse[Any], await twin._middleware_handler(context))


async def call_ollama(context: ChatContext) -> ChatResponse[Any]:
    """Like `call_anthropic`. The client alone would hide the reason "length" beside a tool call."""
    client: Any = context.client

    def finish_reason(_: object, reply: Any, **keywords: Any) -> Any:
        if reply.done_reason not in (None, "", "stop"):
            return reply.done_reason
        return client._get_finish_reason_from_ollama(reply, **keywords)

    twin = _twin(client, _get_finish_reason_from_ollama=finish_reason)
    return cast(ChatResponse[Any], await twin._middleware_handler(context))


def add_mistral_cached_tokens(reply: ChatResponse[Any]) -> None:
    """Mistral's client looks for this count in a dict, but its SDK gives a model."""
    raw = reply.raw_representation
    for part in raw if isinstance(raw, list) else [raw]:  # A stream has a list of its chunks.
        details = getattr(getattr(part, "usage", None), "prompt_tokens_details", None)
        if reply.usage_details and (cached := getattr(details, "cached_tokens", None)):
            reply.usage_details["cache_read_input_token_count"] = cached


def checked_tools(tools: Iterable[Any], check: Callable[[], None]) -> list[Any]:
    """The same tools, but `check` is called before each of them runs."""

    def checked(tool: FunctionTool) -> Any:
        async def invoke(_: object, **arguments: Any) -> Any:
            check()
            return await tool.invoke(**arguments)

        return _twin(tool, invoke=invoke)

    return [checked(tool) if isinstance(tool, FunctionTool) else tool for tool in tools]


def _twin(original: object, **overrides: object) -> Any:
    """An object that shares all the original's state, but whose class has these attributes."""
    twin: object = object.__new__(type(type(original).__name__, (type(original),), overrides))
    twin.__dict__ = original.__dict__
    return twin


def is_refusal(content: Content) -> bool:
    """OpenAI's clients give a refusal as text with a mark."""
    return content.additional_properties.get("model_output_kind") == "refusal"

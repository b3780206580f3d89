"""One call of `Agent.run`, with our middleware around it. A turn has one or more of these."""

import asyncio
from collections.abc import Awaitable, Callable, Collection, Sequence
from contextlib import ExitStack
from copy import copy
from decimal import Decimal
from functools import partial
from itertools import takewhile
from typing import Any

from agent_framework import (
    Agent,
    AgentResponse,
    AgentResponseUpdate,
    AgentSession,
    ChatResponse,
    Content,
    Message,
    MiddlewareTermination,
    ResponseStream,
    SupportsAgentRun,
)

from ...errors import IncompleteReplyError, NeedlrError
from ...records import StopReason, Usage
from .. import maf_internals
from ..provider import a2a
from ..provider.clients import (
    AGENT_OPTION,
    AgentAwareClient,
    is_wrapper,
    provider_of,
    takes_middleware,
)
from ..provider.fitting import TakesSeparateMessages, fit
from ..provider.replies import check_reply
from ..provider.single_call import CallsElsewhere
from ..provider.speech import as_speech
from ..result import dump_result, load_result
from ..state.copying import copy_with
from ..state.cursor import OpenTurn
from ..state.messages import is_one_text, usage_of, with_contents
from ..stop import Stop, StopSignal, first_of
from ..turns.context import RunContext
from ..turns.sessions import has_lasting_state
from ..turns.tally import Tally
from ..turns.workflow_agent import NestedRun, WorkflowAsAgent
from . import approvals
from .delegation import DelegationCatcher, Delegations
from .handoffs import HandoffCatcher
from .middleware import (
    ModelEntry,
    PassReply,
    ReplyRecorder,
    ToolEntry,
    ToolRecorder,
    with_our_providers,
)
from .recorder import TurnRecorder
from .user_middleware import (
    AgentEntry,
    AgentRefusalCatcher,
    ChatRefusalCatcher,
    catching_refusals,
    watched,
)
from .wired_agent import WiredAgent

OnUpdate = Callable[[AgentResponseUpdate], Awaitable[None]]


class AgentRun:
    """Runs the agent once, from where its open turn stands, and keeps what was seen on the way.

    `guard` gets each reply that calls tools. `is_held` means that the caller streams, but the
    agent runs whole.
    """

    def __init__(
        self,
        agent_id: str,
        wired: WiredAgent,
        earlier: OpenTurn,
        context: RunContext,
        delegations: Delegations | None,
        guard: PassReply | None,
        *,
        is_held: bool,
    ) -> None:
        self._guard = guard
        self._is_held = is_held
        self._agent_id = agent_id
        self._wired = wired
        self._earlier = earlier
        self._context = context
        self._delegations = delegations
        self._judges_replies = context.host.behaviours.checks_replies
        self.recorder = TurnRecorder(
            earlier,
            context.host.behaviours,
            can_replay=wired.takes_chat_middleware,
        )
        # Not a method: a client caches its last middleware, which must not keep the agent alive.
        self._check_reply = partial(
            _check_reply,
            agent_id,
            is_structured=wired.is_structured,
            needs_normal_end=context.host.behaviours.needs_normal_end,
        )
        self.adapter = ModelEntry(agent_id, context)
        self.catcher = HandoffCatcher(wired.handoffs)
        self.session: AgentSession | None = None
        self._cleanup = ExitStack()
        self._response: AgentResponse[Any] | None = None
        # Used when the agent is itself a workflow.
        self._nested: NestedRun | None = None

    @property
    def usage(self) -> Usage:
        return self.adapter.usage

    @property
    def finish_reason(self) -> str | None:
        reason = self._response and self._response.finish_reason
        if reason == "tool_calls" and self.recorder.last_reply is not None:
            # In a stream, the reason of an earlier reply stays if the last one has none.
            reason = self.recorder.last_reply.finish_reason
        return str(reason) if reason else None

    @property
    def model(self) -> str | None:
        """The model that the provider named, or else the one that was asked for."""
        reply = self.recorder.last_reply or (self._response and self._response.raw_representation)
        options = getattr(self._wired.agent, "default_options", {})
        model = reply.model if isinstance(reply, ChatResponse) else None
        return str(model) if (model := model or options.get("model")) else None

    def failed_run(self, error: BaseException) -> dict[str, Any] | None:
        """The stored run of a workflow that was cut off or failed as this agent, for a retry."""
        if not (self._nested and self._nested.has_begun):
            return self._earlier.failed_run
        if (result := self._nested.result) is None or isinstance(error, asyncio.CancelledError):
            result = self._nested.snapshot()
        return dump_result(result) if result.stop_reason is StopReason.FAILED else None

    @property
    def incomplete(self) -> str | None:
        """Why a workflow that ran as this agent is incomplete."""
        return self._nested.shortfall if self._nested else None

    async def run(self, view: list[Message], on_update: OnUpdate | None) -> AgentResponse[Any]:
        """Run the agent on its view of the conversation. With `on_update`, the model streams."""
        try:
            with self._cleanup:
                return await self._run(view, on_update)
        except BaseException as error:
            if not (self._nested and self._nested.result):
                self.adapter.fail_request(error)
            if isinstance(error, MiddlewareTermination):  # From a hook on the stream.
                raise StopSignal(Stop.refused(self._agent_id, error)) from error
            raise
        finally:
            self._count_rest()

    def _count_rest(self) -> None:
        """Count what the adapter could not see: a nested workflow, or a reply from middleware."""
        if self._nested and self._nested.result:
            self.adapter.close_request(Decimal(0))  # Its own factory has priced its calls.
            self.adapter.add_usage(self._nested.usage)
        elif self._response and (details := self._response.usage_details):
            self.adapter.count_unseen(usage_of(details), self.model)
        self.adapter.close_request(None)

    async def _run(self, view: list[Message], on_update: OnUpdate | None) -> AgentResponse[Any]:
        agent, tally = self._wired.agent, self._context.tally
        self.recorder.view = view
        messages = [*view, *self.recorder.given]
        if isinstance(agent, WorkflowAsAgent):
            tally.start_model_call(self._agent_id)
            self.adapter.open_request()
            return await self._run_workflow(agent, messages, on_update)
        agent, messages, arguments = self._prepare(agent, messages, is_streamed=bool(on_update))
        await self.adapter.before_sending()
        if on_update is None:
            self._response = await agent.run(messages, session=self.session, **arguments)
        else:
            stream = agent.run(messages, stream=True, session=self.session, **arguments)
            self._response = await self._read_stream(stream, on_update)
        if self.recorder.holds:  # A handoff ended the tool loop before its next model call.
            raise StopSignal(first_of(self.recorder.holds))
        if not (self.adapter.has_run or usage_of(self._response.usage_details).total_tokens):
            self.adapter.add_uncounted(
                [*messages, *self._response.messages],
                {"instructions": self._wired.instructions},
            )
        if a2a.is_a2a(agent):
            a2a.check_task(self._response, self.session)
        if self._judges_replies:
            self._check_response(self._response, is_streamed=on_update is not None)
        return self._response

    def _prepare(
        self, agent: SupportsAgentRun, messages: list[Message], *, is_streamed: bool
    ) -> tuple[SupportsAgentRun, list[Message], dict[str, Any]]:
        """Open the session, and return the agent to run, its input and its keyword arguments."""
        arguments: dict[str, Any] = {}
        if self._context.request_data:
            arguments["function_invocation_kwargs"] = self._context.request_data
        if self._earlier.requests:
            self.session, messages = approvals.resume(agent, self._earlier, messages)
        elif not takes_middleware(agent) or _may_use_tools(agent):
            self.session = agent.create_session()
        if takes_middleware(agent):
            self._take_kept_state(agent)
            arguments |= self._agent_arguments(agent)
            if is_streamed or self._needs_middleware(agent):
                agent, arguments["middleware"] = self._with_middleware(agent)
        if not ("middleware" in arguments and self.recorder.can_replay):
            # Our chat middleware will not run, so do its work here.
            self._context.tally.start_model_call(self._agent_id)
            self.adapter.open_request()
            if a2a.is_a2a(agent):
                messages = [a2a.as_one_message(messages, self._agent_id)]
            elif takes_middleware(agent) and not isinstance(agent.client, TakesSeparateMessages):
                messages = fit(messages, self._agent_id)
        elif takes_middleware(agent) and is_wrapper(agent.client):
            messages = fit(messages, self._agent_id)
            if not (self._earlier.requests or self.recorder.reply_to_replay):
                agent = self._behind_wrapper(agent, arguments)
        if takes_middleware(agent) and not is_streamed and self._only_talks(agent):
            # With no tools the tool loop only copies the messages, but that is half of a long turn.
            agent = copy_with(agent, client=maf_internals.without_tool_loop(agent.client))  # type: ignore[type-var]
            messages = list(map(_own_copy, messages))
        return agent, messages, arguments

    def _only_talks(self, agent: Agent[Any]) -> bool:
        """Whether the run is one model call, by an agent and a client that can be copied."""
        return (
            type(agent) is Agent
            and not getattr(agent.client, "__slots__", ())
            and not (self.session or self._earlier.messages or self._has_tools_or_hooks(agent))
        )

    async def _run_workflow(
        self, agent: WorkflowAsAgent, messages: list[Message], on_update: OnUpdate | None
    ) -> AgentResponse[Any]:
        """Run an agent that is a workflow. It cannot stream, as only its end shows the answer."""
        failed = load_result(self._earlier.failed_run) if self._earlier.failed_run else None
        nested = self._nested = agent.new_run(
            self._context.request_data, failed, self._context.saver
        )
        self.session = agent.create_session()
        self._response = await nested.respond(messages, session=self.session)
        if (result := nested.result) and result.questions:
            raise NeedlrError(
                f"it asks {result.questions[0].agent_id} a question, but a workflow's as_agent() "
                "cannot wait inside another workflow. Declare it with @subworkflow."
            )
        if (stop := nested.stop) and stop.guard_message is not None:
            raise StopSignal(stop)
        if on_update:
            for message in self._response.messages:
                await on_update(AgentResponseUpdate(role="assistant", contents=message.contents))
        return self._response

    def _take_kept_state(self, agent: Agent[Any]) -> None:
        """Give the session the state that the agent's providers kept from earlier turns."""
        context = self._context
        if self.session and context.host.behaviours.keeps_sessions and has_lasting_state(agent):
            lent = context.sessions.lend(self._agent_id, agent, self.session)
            self.session = self._cleanup.enter_context(lent)

    def _agent_arguments(self, agent: Agent[Any]) -> dict[str, Any]:
        arguments: dict[str, Any] = {}
        if isinstance(agent.client, AgentAwareClient):
            arguments["options"] = {AGENT_OPTION: self._agent_id}
        if tools := self._wired.added_tools:
            arguments["tools"] = tools
        return arguments

    def _behind_wrapper(self, agent: Agent[Any], arguments: dict[str, Any]) -> Agent[Any]:
        """Copy the agent, with tools that fail if its client drops our middleware."""
        self.adapter.count_first_call()
        check = partial(self.adapter.require_run, type(agent.client).__name__)
        if "tools" in arguments:
            arguments["tools"] = maf_internals.checked_tools(arguments["tools"], check)
        agent = copy(agent)
        tools = maf_internals.checked_tools(agent.default_options.get("tools") or (), check)
        agent.default_options = {**agent.default_options, "tools": tools}
        return agent

    def _needs_middleware(self, agent: Agent[Any]) -> bool:
        """Whether the run needs our middleware. One that only talks is cheaper without it."""
        needs_adapter = provider_of(agent.client) or self._context.tally.prices
        return bool(needs_adapter) or self._has_tools_or_hooks(agent)

    def _has_tools_or_hooks(self, agent: Agent[Any]) -> bool:
        return bool(
            self._wired.added_tools
            or is_wrapper(agent.client)
            or isinstance(agent.client, CallsElsewhere)
            or _may_use_tools(agent)
            or agent.compaction_strategy
            or getattr(agent.client, "compaction_strategy", None)
            or getattr(agent.client, "chat_middleware", None)
        )

    def _with_middleware(self, agent: Agent[Any]) -> tuple[Agent[Any], list[Any]]:
        """The agent to run, and the middleware that goes inside its own."""
        wired, delegations = self._wired, self._delegations
        count = partial(
            _count_call,
            self._agent_id,
            self._context.tally,
            wired.handoffs.targets,
            delegations,
        )
        check = self._check_reply if self._judges_replies else None
        any_kind_refuses = self._context.host.behaviours.any_middleware_refuses
        refuse = partial(Stop.refused, self._agent_id) if any_kind_refuses else None
        outer: list[Any] = [
            ReplyRecorder(self.recorder, check, self._guard),
            ToolRecorder(
                self.recorder,
                count,
                refuse,
                partial(Stop.failed, self._agent_id),
                self._context,
            ),
        ]
        inner: list[Any] = [self.catcher, ToolEntry(self.recorder, self._context)]
        if delegations is not None:
            inner.insert(1, DelegationCatcher(wired.delegates.targets, delegations, self.recorder))
        client = catching_refusals(agent.client, self._agent_id)
        if any_kind_refuses and client is not agent.client:
            agent = copy(agent)
            agent.client = client
        if not (agent.middleware or agent.context_providers):
            return agent, [*outer, *inner, self.adapter]
        agent = copy(agent)
        if agent.middleware and self._context.host.behaviours.checks_replies:
            outer.append(AgentRefusalCatcher(self._agent_id, self._is_held))
            inner.append(AgentEntry())
        own = agent.middleware or ()
        if any_kind_refuses:
            outer.append(ChatRefusalCatcher(self._agent_id, self._is_held))
        agent.middleware = [*outer, *watched(own, is_held=self._is_held)]
        agent.context_providers = with_our_providers(
            self.adapter.counting_summaries(agent.context_providers), self.adapter, self._guard
        )
        return agent, inner

    async def _read_stream(
        self, stream: ResponseStream[AgentResponseUpdate, AgentResponse[Any]], on_update: OnUpdate
    ) -> AgentResponse[Any]:
        async with stream:
            async for update in stream:
                if update.role == "tool":
                    self.recorder.record_results(update.contents)
                await on_update(update)
            return await stream.get_final_response()

    def _check_response(self, response: AgentResponse[Any], *, is_streamed: bool) -> None:
        """Check the last reply as middleware left it, since middleware may have replaced it."""
        is_plain = is_one_text(response.messages) and response.finish_reason in (None, "stop")
        if is_plain and not maf_internals.is_refusal(content := response.messages[0].contents[0]):
            return _check_tool_loop(content.text or "")
        reply = list(
            takewhile(lambda message: message.role != "tool", reversed(response.messages))
        )[::-1]
        _check_tool_loop(reply[-1].text if reply else "")
        ends_on_results = response.messages and not reply and not self.recorder.has_final_reply
        if ends_on_results or response.user_input_requests:
            return None  # The last reply called tools, so it was checked before they ran.
        if is_streamed and self.finish_reason and not reply:
            reply = [Message("assistant", [])]  # A stream keeps no message for an empty reply.
        return self._check_reply(reply, self.finish_reason)


def _own_copy(message: Message) -> Message:
    """A copy that a client may change, as those of the tool loop are."""
    copied = with_contents(message, message.contents)
    copied.additional_properties = message.additional_properties.copy()
    return copied


def _check_tool_loop(last_text: str) -> None:
    if last_text.endswith(maf_internals.TOOL_LOOP_GAVE_UP):
        raise IncompleteReplyError("The model kept calling tools, until the tool loop gave up.")


def _check_reply(
    agent_id: str, messages: Sequence[Message], finish_reason: str | None, **rules: bool
) -> None:
    spoken = [as_speech(message, agent_id) for message in messages]
    check_reply(spoken, finish_reason, **rules)


def _count_call(
    agent_id: str,
    tally: Tally,
    handoff_tools: Collection[str],
    delegations: Delegations | None,
    call: Content,
) -> None:
    if call.name not in handoff_tools and not (delegations and delegations.has_started(call)):
        tally.start_tool_call(agent_id)


def _may_use_tools(agent: Agent[Any]) -> bool:
    return bool(
        agent.default_options.get("tools")
        or agent.mcp_tools
        or agent.context_providers
        or agent.middleware
    )

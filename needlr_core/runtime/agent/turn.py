"""Runs one agent for one turn, or for as much of it as can be done without a person."""

from collections.abc import Awaitable, Callable, Mapping
from typing import Any, NamedTuple

from agent_framework import (
    Agent,
    AgentResponse,
    AgentResponseUpdate,
    AgentSession,
    Message,
    ResponseStream,
    SupportsAgentRun,
)

from ...records import ToolCall, Turn
from ..messages import (
    finished_calls,
    text_of,
    tool_calls_of,
    unanswered_calls,
    usage_of,
    without_approvals,
    without_unanswered,
)
from ..state.cursor import OpenTurn
from . import approvals
from .build import AGENT_OPTION, AgentAwareClient
from .handoffs import HandoffCatcher, Handoffs
from .recorder import TurnRecorder

OnUpdate = Callable[[AgentResponseUpdate], Awaitable[None]]


class Participant(NamedTuple):
    """An agent in a workflow, with the handoff tools that it has there."""

    agent: SupportsAgentRun
    handoffs: Handoffs


class TurnAttempt:
    """One `run` of the agent. `progress` holds all that the turn has done, however it ends."""

    def __init__(self, agent_id: str, speaker: Participant, earlier: OpenTurn) -> None:
        self._agent_id = agent_id
        self._agent, self._handoffs = speaker
        self._earlier = earlier
        self._recorder = TurnRecorder(earlier.messages, earlier.usage)
        self._catcher = HandoffCatcher(self._handoffs)
        self._denied = earlier.denied + tuple(
            request.function_call.id or ""
            for request in earlier.requests
            if request.function_call and not earlier.decisions[request.id or ""]
        )
        self._outcome: OpenTurn | None = None

    @property
    def progress(self) -> OpenTurn:
        if self._outcome is not None:
            return self._outcome
        messages = self._with_author(self._recorder.messages)
        if self._earlier.requests and len(messages) == len(self._earlier.messages):
            return self._earlier  # No decision was carried out, so they all still stand.
        kept = finished_calls(messages, self._handoffs.targets)
        return OpenTurn(kept, self._recorder.usage, self._denied)

    def tool_calls(self) -> tuple[ToolCall, ...]:
        messages = self._recorder.messages if self._outcome is None else self._outcome.messages
        return tool_calls_of(messages, handoff_tools=self._handoffs.targets, denied=self._denied)

    def turn(self) -> Turn:
        progress = self.progress
        # Structured output must parse, whatever the model said on its way there.
        is_structured = "response_format" in getattr(self._agent, "default_options", ())
        return Turn(
            agent_id=self._agent_id,
            text=text_of(progress.messages[-1:] if is_structured else progress.messages),
            tool_calls=self.tool_calls(),
            handoff_to=self._catcher.target(progress.messages),
            usage=progress.usage,
        )

    async def run(
        self, view: list[Message], tool_kwargs: Mapping[str, Any], on_update: OnUpdate | None
    ) -> AgentResponse[Any]:
        """Run the agent on its view of the conversation. With `on_update`, the model streams."""
        earlier = self._earlier
        arguments = self._arguments(streams=on_update is not None)
        if tool_kwargs:
            arguments["function_invocation_kwargs"] = tool_kwargs
        messages = [*view, *earlier.messages]
        if earlier.requests:
            arguments["session"], messages = approvals.resume(self._agent, earlier, messages)

        response: AgentResponse[Any]
        if on_update is None:
            response = await self._agent.run(messages, **arguments)
        else:
            stream = self._agent.run(messages, stream=True, **arguments)
            response = await self._read_stream(stream, on_update)
        self._outcome = self._outcome_of(response, arguments.get("session"))
        return response

    def _arguments(self, *, streams: bool) -> dict[str, Any]:
        agent = self._agent
        if not isinstance(agent, Agent):  # The protocol takes no middleware.
            return {"session": agent.create_session()}
        arguments: dict[str, Any] = {}
        if isinstance(agent.client, AgentAwareClient):
            arguments["options"] = {AGENT_OPTION: self._agent_id}
        middleware: list[object] = []
        if self._handoffs.tools:
            arguments["tools"] = self._handoffs.tools
            middleware.append(self._catcher)
        if may_use_tools := _may_use_tools(agent):
            arguments["session"] = agent.create_session()
        if may_use_tools or streams:
            middleware += self._recorder.middleware(around_others=bool(agent.middleware))
        return {**arguments, "middleware": middleware}

    async def _read_stream(
        self, stream: ResponseStream[AgentResponseUpdate, AgentResponse[Any]], on_update: OnUpdate
    ) -> AgentResponse[Any]:
        async with stream:
            async for update in stream:
                if update.role == "tool":
                    self._recorder.record_results(update.contents)
                await on_update(update)
            return await stream.get_final_response()

    def _outcome_of(self, response: AgentResponse[Any], session: AgentSession | None) -> OpenTurn:
        messages = self._with_author([*self._earlier.messages, *response.messages])
        usage = self._earlier.usage + usage_of(response.usage_details)
        requests = tuple(response.user_input_requests)
        if not requests:
            return OpenTurn(without_unanswered(messages), usage, self._denied)
        stored = approvals.pause(self._agent_id, self._agent, requests, session)
        paused = OpenTurn(tuple(messages), usage, self._denied, requests, stored)
        return paused.with_decisions(self._refuse_unknown_tools(paused))

    def _refuse_unknown_tools(self, paused: OpenTurn) -> dict[str, bool]:
        """Deny calls of tools that do not exist.

        When one call of a reply needs approval, Agent Framework asks about those calls too.
        """
        offered = self._recorder.offered
        made_up = {
            call.id or ""
            for call in unanswered_calls(paused.messages)
            if offered is not None and call.name not in offered and not call.hosted
        }
        asked = [request.id or "" for request in paused.requests]
        return {} if made_up.issuperset(asked) else {key: False for key in asked if key in made_up}

    def _with_author(self, messages: list[Message]) -> list[Message]:
        copies = without_approvals(messages)
        for message in copies:
            message.author_name = self._agent_id
        return copies


def _may_use_tools(agent: Agent[Any]) -> bool:
    """Without tools there is nothing to approve or to record, and the turn is much cheaper."""
    return bool(
        agent.default_options.get("tools")
        or agent.mcp_tools
        or agent.context_providers
        or agent.middleware
    )

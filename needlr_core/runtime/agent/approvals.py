"""Pauses an agent that asks for approvals, and brings it the decisions."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from agent_framework import (
    AgentSession,
    Content,
    FunctionTool,
    HistoryProvider,
    InMemoryHistoryProvider,
    Message,
    SupportsAgentRun,
    WorkflowAgent,
)

from ...errors import NeedlrError
from .. import maf_internals
from ..provider.clients import takes_middleware
from ..provider.request import function_tools
from ..state.cursor import OpenTurn
from ..state.messages import arguments_of, unanswered_calls, with_contents
from .tool_names import tools_of
from .wired_agent import WiredAgent


def pause(
    agent_id: str,
    agent: SupportsAgentRun,
    requests: Sequence[Content],
    session: AgentSession | None,
) -> dict[str, Any]:
    """Check that the agent can wait for these requests, and return its session for storing."""
    if isinstance(agent, WorkflowAgent):
        raise NeedlrError(
            f"{agent_id} is a workflow inside a workflow, and cannot wait for approval: "
            "its pause cannot be stored in the result. Declare it with @subworkflow."
        )
    for request in requests:
        if request.type != "function_approval_request" or session is None:
            raise NeedlrError(
                f"{agent_id} asked its host for {request.name or request.type!r}. "
                "A workflow can wait only for tool approvals: give every tool a function."
            )
    assert session is not None
    return session.to_dict()


def resume(
    agent: SupportsAgentRun, paused: OpenTurn, conversation: list[Message]
) -> tuple[AgentSession, list[Message]]:
    """The session and the input with which the agent goes on."""
    stored = AgentSession.from_dict(dict(paused.session or {}))
    answers = Message(
        "user",
        [
            request.to_function_approval_response(paused.decisions[request.id or ""])
            for request in paused.requests
        ],
    )
    if stored.service_session_id is not None or not takes_middleware(agent):
        return stored, [answers]  # The service keeps the conversation.

    # With the history in the session, a context provider's messages would come between a call
    # and its result. So the whole conversation is sent again, on a session with no history.
    histories = {
        provider.source_id
        for provider in agent.context_providers
        if isinstance(provider, HistoryProvider)
    }
    histories.add(InMemoryHistoryProvider.DEFAULT_SOURCE_ID)
    session = agent.create_session()
    session.state = {key: value for key, value in stored.state.items() if key not in histories}
    *before, last = conversation
    if last.role == "assistant":
        return session, [*before, with_contents(last, [*last.contents, *paused.requests]), answers]
    return session, [*conversation, Message("assistant", paused.requests), answers]


def denied_calls(paused: OpenTurn) -> tuple[str, ...]:
    """The ids of the turn's calls that were denied, now or earlier."""
    now = (
        request.function_call.id or ""
        for request in paused.requests
        if request.function_call and not paused.decisions[request.id or ""]
    )
    return tuple(dict.fromkeys([*paused.denied, *now]))


def approved_calls(earlier: OpenTurn, messages: Sequence[Message]) -> tuple[str, ...]:
    """The ids of the calls that were approved, now or earlier, and that have no result yet."""
    approved = set(earlier.approved) | {
        request.function_call.id
        for request in earlier.requests
        if request.function_call and earlier.decisions[request.id or ""]
    }
    waiting = unanswered_calls(messages) if approved else ()
    return tuple(call.id for call in waiting if call.id and call.id in approved)


def undeclared_schemas(
    agent: SupportsAgentRun, messages: Sequence[Message], schemas: Mapping[str, dict[str, Any]]
) -> dict[str, dict[str, Any]]:
    """The parameters of the waiting tools that came from an MCP server or a context provider."""
    declared = function_tools(getattr(agent, "default_options", {}))
    names = (call.name or "" for call in unanswered_calls(messages))
    return {name: schemas[name] for name in names if name in schemas and name not in declared}


def parameters_of(
    wired: WiredAgent, requests: Sequence[Content], gated: Mapping[str, dict[str, Any]]
) -> dict[str, dict[str, Any]]:
    """The JSON Schema of each tool that is asked for. Middleware may ask about any tool."""
    names = {request.function_call.name for request in requests if request.function_call}
    own = function_tools(getattr(wired.agent, "default_options", {})).values()
    known = {t.name: t.parameters() for t in (*own, *wired.added_tools) if t.name in names}
    return known | {name: schema for name, schema in gated.items() if name in names}


def flaws_of(
    wired: WiredAgent,
    paused: OpenTurn,
    *,
    is_format_1: bool = False,
    validates: bool = True,
) -> dict[str, str]:
    """Why the agent's tools could not make each waiting call, by its id. Good calls are left out.

    A pause stores these, to tell a model's own mistake from a later change to the tool.
    Without `validates`, the only bad arguments are those that the tool would silently drop.
    """
    agent = wired.agent
    if not takes_middleware(agent):
        return {}
    tools = {named.name: named.tool for named in tools_of(agent)}
    tools |= {tool.name: tool for tool in wired.added_tools}
    gains_tools = None in tools or agent.context_providers or agent.middleware
    flaws = {}
    for call in unanswered_calls(paused.messages):
        if call.hosted or call.informational_only or call.id in paused.refusals:
            continue
        was_gained = call.name in paused.schemas or is_format_1  # That format lists no schemas.
        if isinstance(tool := tools.get(call.name), FunctionTool):
            arguments = paused.edits.get(call.id or "") or arguments_of(call)
            if flaw := _dropped_by(tool, arguments) or (validates and _refused_by(tool, arguments)):
                flaws[call.id or ""] = flaw
        elif tool is None and not (gains_tools and was_gained):
            flaws[call.id or ""] = f"its tool {call.name!r} is gone"
    return flaws


def _dropped_by(tool: FunctionTool, arguments: Mapping[str, Any]) -> str | None:
    schema = tool.parameters()
    unknown = sorted(arguments.keys() - schema.get("properties", arguments).keys())
    if unknown and not schema.get("additionalProperties"):
        return f"its tool {tool.name!r} no longer takes {unknown}"
    return None


def _refused_by(tool: FunctionTool, arguments: Mapping[str, Any]) -> str | None:
    if missing := sorted(set(tool.parameters().get("required", ())) - arguments.keys()):
        return f"its tool {tool.name!r} now needs {missing}"
    try:
        maf_internals.check_tool_arguments(tool, arguments)
    except Exception:  # A validator may raise anything.
        return f"its tool {tool.name!r} no longer takes the values of {sorted(arguments)}"
    return None


def with_obvious_denials(paused: OpenTurn, offered: set[str] | None) -> OpenTurn:
    """Deny the calls that cannot run, so that no person is asked about them.

    When one call of a reply needs approval, Agent Framework also asks about made-up tools.
    """
    asked = {request.id or "" for request in paused.requests}
    made_up = asked & {
        call.id or ""
        for call in unanswered_calls(paused.messages)
        if offered is not None and call.name not in offered and not call.hosted
    }
    denied = (asked & paused.refusals.keys()) | (set() if made_up == asked else made_up)
    return replace(paused, decisions=paused.decisions | dict.fromkeys(sorted(denied), False))

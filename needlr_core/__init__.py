"""Declare multi-agent topologies on classes, and run them as Agent Framework workflows."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .controls import Approve, Deny, Limits
    from .decorators import (
        agent,
        agent_termination_condition,
        delegates_to,
        graph_node,
        group_chat_member,
        group_chat_moderator,
        handoffs_to,
        human,
        loops_to,
        sequence_member,
        subworkflow,
        workflow_run_termination_condition,
    )
    from .decorators.injection import from_request, shared_state
    from .decorators.outputs import Returns
    from .decorators.wiring import edge_from, output_of, outputs_of, sent_back
    from .errors import (
        ConflictError,
        FormatError,
        IncompleteReplyError,
        NeedlrError,
        RefusedError,
        StaleGeneratedCodeWarning,
        TopologyError,
        WorkflowChangedError,
    )
    from .factory import WorkflowFactory
    from .options import WorkflowOptions
    from .records import ApprovalRequest, Question, StoppedBy, StopReason, ToolCall, Turn, Usage
    from .runtime.build.agents import AgentOverrides
    from .runtime.events import (
        HandedOff,
        RunEvent,
        RunFinished,
        TextDelta,
        ToolCalled,
        TurnCancelled,
        TurnCompleted,
        TurnStarted,
    )
    from .runtime.guards import by_line
    from .runtime.result import WorkflowResult, WorkflowRunError
    from .runtime.run.arguments import MessageInput
    from .runtime.run.declared_workflow import DeclaredWorkflow
    from .runtime.run.functions import run_workflow, stream_workflow
    from .runtime.turns.idempotency import idempotency_key
    from .termination import (
        KeywordTerminationCondition,
        RegexTerminationCondition,
        TerminationCondition,
        TerminationContext,
        TokenBudgetTerminationCondition,
        ToolCallTerminationCondition,
    )

__all__ = [
    "AgentOverrides",
    "ApprovalRequest",
    "Approve",
    "ConflictError",
    "DeclaredWorkflow",
    "Deny",
    "FormatError",
    "HandedOff",
    "IncompleteReplyError",
    "KeywordTerminationCondition",
    "Limits",
    "MessageInput",
    "NeedlrError",
    "Question",
    "RefusedError",
    "RegexTerminationCondition",
    "Returns",
    "RunEvent",
    "RunFinished",
    "StaleGeneratedCodeWarning",
    "StopReason",
    "StoppedBy",
    "TerminationCondition",
    "TerminationContext",
    "TextDelta",
    "TokenBudgetTerminationCondition",
    "ToolCall",
    "ToolCallTerminationCondition",
    "ToolCalled",
    "TopologyError",
    "Turn",
    "TurnCancelled",
    "TurnCompleted",
    "TurnStarted",
    "Usage",
    "WorkflowChangedError",
    "WorkflowFactory",
    "WorkflowOptions",
    "WorkflowResult",
    "WorkflowRunError",
    "agent",
    "agent_termination_condition",
    "by_line",
    "delegates_to",
    "edge_from",
    "from_request",
    "graph_node",
    "group_chat_member",
    "group_chat_moderator",
    "handoffs_to",
    "human",
    "idempotency_key",
    "loops_to",
    "output_of",
    "outputs_of",
    "run_workflow",
    "sent_back",
    "sequence_member",
    "shared_state",
    "stream_workflow",
    "subworkflow",
    "workflow_run_termination_condition",
]

# Searched in order. Those that need Agent Framework come last, so that declaring agents
# never pays for its import.
_PROVIDERS = (
    "errors",
    "decorators",
    "decorators.injection",
    "decorators.outputs",
    "decorators.wiring",
    "records",
    "controls",
    "termination",
    "runtime.turns.idempotency",
    "runtime.guards",
    "runtime.result",
    "runtime.build.agents",
    "factory",
    "runtime.events",
    "runtime.run.arguments",
    "runtime.run.functions",
)

if not TYPE_CHECKING:  # Hidden from type checkers, which would then accept any name.

    def __getattr__(name: str) -> object:
        if name in __all__:
            for provider in _PROVIDERS:
                names = vars(import_module(f".{provider}", __name__))
                if name in names:
                    return globals().setdefault(name, names[name])
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})

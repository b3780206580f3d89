"""A small deterministic state machine for plan/execute loops, using only the standard library."""

from .graph import FlowGraph, FlowGraphError, Guard, Node, embodied_agent_flow
from .nodes import (
    FunctionInvoker,
    RunArguments,
    ToolCallRequest,
    ToolCallResult,
    ToolInvoker,
    tool_call_node,
    workflow_node,
)
from .records import FlowResult, FlowStatus, NodeOutcome, NodeResult, StepResult, TraceEvent
from .stepping import FlowRunner, FlowStepError, FlowStepper

__all__ = [
    "FlowGraph",
    "FlowGraphError",
    "FlowResult",
    "FlowRunner",
    "FlowStatus",
    "FlowStepError",
    "FlowStepper",
    "FunctionInvoker",
    "Guard",
    "Node",
    "NodeOutcome",
    "NodeResult",
    "RunArguments",
    "StepResult",
    "ToolCallRequest",
    "ToolCallResult",
    "ToolInvoker",
    "TraceEvent",
    "embodied_agent_flow",
    "tool_call_node",
    "workflow_node",
]

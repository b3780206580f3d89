"""A robot delivers a parcel. The first command to it is lost, so the flow must recover."""

from dataclasses import dataclass, field

from needlr_core import WorkflowFactory, WorkflowResult
from needlr_core.flow import (
    FlowGraph,
    FunctionInvoker,
    NodeOutcome,
    NodeResult,
    ToolCallRequest,
    ToolCallResult,
    embodied_agent_flow,
    tool_call_node,
    workflow_node,
)

from .needlr_generated import create_planning_sequential_workflow

MAX_SETBACKS = 3


@dataclass
class Mission:
    goal: str
    request: ToolCallRequest | None = None
    result: ToolCallResult | None = None
    setbacks: list[str] = field(default_factory=list)


class Robot:
    def __init__(self) -> None:
        self.commands = 0

    def deliver(self, room: str) -> str:
        self.commands += 1
        if self.commands == 1:
            raise ConnectionError("the robot did not answer")
        return f"Delivered to {room}."


def brief(mission: Mission) -> str:
    return "\n".join([mission.goal, *(f"Setback: {each}" for each in mission.setbacks)])


def keep_plan(mission: Mission, plan: WorkflowResult) -> None:
    mission.request = ToolCallRequest("deliver", {"room": plan.text.strip()})


def keep_result(mission: Mission, result: ToolCallResult) -> None:
    mission.request, mission.result = None, result


def observe(mission: Mission) -> NodeResult:
    return NodeResult(NodeOutcome.HALT, mission.result.output if mission.result else None)


def recover(mission: Mission) -> NodeResult:
    mission.setbacks.append((mission.result and mission.result.error) or "there was no plan")
    if len(mission.setbacks) >= MAX_SETBACKS:
        return NodeResult(NodeOutcome.FAILED, "Giving up.")
    return NodeResult(NodeOutcome.SUCCESS, "Planning again.")


def create_flow(factory: WorkflowFactory, robot: Robot) -> FlowGraph[Mission]:
    return embodied_agent_flow(
        plan=workflow_node(
            create_planning_sequential_workflow,
            factory,
            message_selector=brief,
            result_writer=keep_plan,
        ),
        execute=tool_call_node(
            FunctionInvoker([robot.deliver]),
            request_selector=lambda mission: mission.request,
            result_writer=keep_result,
        ),
        observe=observe,
        recover=recover,
        done=lambda mission: NodeOutcome.SUCCESS,
    )

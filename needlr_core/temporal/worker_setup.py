"""What a worker was given: the factory, the workflow functions and the call policies."""

from collections.abc import Callable, Iterable, Mapping
from datetime import timedelta
from typing import Any

from agent_framework import Agent, FunctionTool, SupportsAgentRun, Workflow

from ..factory import WorkflowFactory
from ..runtime.hosting import is_checkpointed
from .policy import MODEL_RETRIES, TOOL_RETRIES, CallPolicy, with_default_retries
from .wire import DurabilityError

WorkflowFunction = Callable[[WorkflowFactory], Workflow]


class WorkerSetup:
    """The checked arguments of `create_worker`, shared by the workflow and the activities."""

    def __init__(
        self,
        factory: WorkflowFactory,
        workflows: Iterable[WorkflowFunction],
        model_calls: CallPolicy | None = None,
        tool_calls: CallPolicy | None = None,
        tools: Mapping[str, CallPolicy] | None = None,
    ) -> None:
        if not isinstance(workflows, Iterable) or not isinstance(tools, Mapping | None):
            raise TypeError(
                "workflows must be a list of functions, and tools a dict of CallPolicy."
            )
        self.functions = {workflow_name(function): function for function in workflows}
        if not self.functions:
            raise ValueError("A worker needs at least one workflow.")
        self.model_policy = with_default_retries(model_calls, MODEL_RETRIES)
        self._tool_policy = with_default_retries(tool_calls, TOOL_RETRIES)
        self.named_policies = {
            name: with_default_retries(each, TOOL_RETRIES) for name, each in (tools or {}).items()
        }
        self._factory = factory
        # Its tool classes are never instantiated, as the workflow needs only the tools' schemas.
        self._schema_factory = factory._resolving(lambda tool_class: tool_class, always=True)

    @property
    def shortest_heartbeat_timeout(self) -> timedelta:
        policies = (self.model_policy, self._tool_policy, *self.named_policies.values())
        return min(each.heartbeat_timeout for each in policies)

    def tool_policy(self, name: str) -> CallPolicy:
        return self.named_policies.get(name, self._tool_policy)

    def build(self, name: str, *, with_tool_instances: bool) -> Workflow:
        """Call the workflow function of that name.

        Only activities ask for tool instances. A constructor may have side effects, and a replay
        must have none.
        """
        if name not in self.functions:
            raise DurabilityError(
                f"This worker was not given the workflow {name}; it has {list(self.functions)}."
            )
        factory = self._factory if with_tool_instances else self._schema_factory
        workflow = self.functions[name](factory)
        if is_checkpointed(workflow):
            raise DurabilityError(
                f"{name} has a checkpoint_storage; remove it, as Temporal takes its place."
            )
        return workflow


def workflow_name(function: WorkflowFunction) -> str:
    """The name by which clients and workers know a workflow function."""
    name = getattr(function, "__qualname__", "")
    if not callable(function) or isinstance(function, type) or not name.isidentifier():
        raise TypeError(
            "A workflow is known by its module and name, so it must be a module-level "
            f"function from a factory to a Workflow, not {function!r}"
        )
    return f"{function.__module__}.{name}"


def require_chat_agent(agent_id: str, agent: SupportsAgentRun) -> Agent[Any]:
    if not isinstance(agent, Agent):
        raise DurabilityError(
            f"{agent_id} is a {type(agent).__name__}, not an Agent with a chat client, "
            "so its calls cannot run as Temporal activities."
        )
    return agent


def tools_of(agent_id: str, agent: Agent[Any]) -> list[Any]:
    """The agent's function tools, its MCP servers' tools, and those that the provider runs."""
    tools = list(agent.default_options.get("tools", ()))
    for server in agent.mcp_tools:
        if not server.is_connected or server.use_progressive_disclosure:
            raise DurabilityError(
                f"The MCP tool {server.name!r} of {agent_id} must list all its tools before a run: "
                "open it as the worker starts, without progressive disclosure."
            )
        tools += server.functions
    for each in tools:
        if isinstance(each, FunctionTool) and each.declaration_only:
            raise DurabilityError(
                f"The tool {each.name!r} of {agent_id} has no function for an activity to call."
            )
    return tools

"""Timeouts and retries for model calls and tool calls."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Any

from agent_framework import Agent, FunctionTool, SupportsAgentRun, Workflow
from temporalio.common import RetryPolicy

from ..factory import WorkflowFactory
from ..runtime.hosting import is_checkpointed
from .wire import DurabilityError

MODEL_RETRIES = RetryPolicy(maximum_attempts=6, maximum_interval=timedelta(seconds=30))
TOOL_RETRIES = RetryPolicy(maximum_attempts=1)


@dataclass(frozen=True, kw_only=True)
class CallPolicy:
    """The timeouts and retries of calls to models, tools or function nodes, for `create_worker`.

    Raises:
        ValueError: A timeout is not a `timedelta` above zero.
        TypeError: `retry_policy` is not a `temporalio.common.RetryPolicy`.

    Example:
        ```python
        CallPolicy(timeout=timedelta(seconds=30), retry_policy=RetryPolicy(maximum_attempts=5))
        ```
    """

    timeout: timedelta = timedelta(minutes=10)
    """How long one attempt may take."""
    heartbeat_timeout: timedelta = timedelta(seconds=15)
    """If the worker sends no heartbeat for this long, Temporal treats the attempt as failed."""
    retry_policy: RetryPolicy | None = None
    """Temporal's retry policy. None gives a model six attempts with back-off, and a tool one."""

    def __post_init__(self) -> None:
        for name in ("timeout", "heartbeat_timeout"):
            if not isinstance(span := getattr(self, name), timedelta) or span <= timedelta(0):
                raise ValueError(f"{name} must be a timedelta above zero, not {span!r}")
        if not isinstance(self.retry_policy, RetryPolicy | None):
            raise TypeError(
                f"retry_policy must be a temporalio.common.RetryPolicy, not {self.retry_policy!r}"
            )


def with_default_retries(policy: CallPolicy | None, retries: RetryPolicy) -> CallPolicy:
    if not isinstance(policy, CallPolicy | None):
        raise TypeError(f"Expected a CallPolicy, not {policy!r}")
    policy = policy or CallPolicy()
    return replace(policy, retry_policy=policy.retry_policy or retries)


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
            name: with_default_retries(policy, TOOL_RETRIES)
            for name, policy in (tools or {}).items()
        }
        self._factory = factory
        # Its tool classes are never instantiated, as the workflow needs only the tools' schemas.
        self._schema_factory = factory._resolving(lambda tool_class: tool_class, always=True)

    @property
    def shortest_heartbeat_timeout(self) -> timedelta:
        policies = (self.model_policy, self._tool_policy, *self.named_policies.values())
        return min(policy.heartbeat_timeout for policy in policies)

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
    for tool in tools:
        if isinstance(tool, FunctionTool) and tool.declaration_only:
            raise DurabilityError(
                f"The tool {tool.name!r} of {agent_id} has no function for an activity to call."
            )
    return tools

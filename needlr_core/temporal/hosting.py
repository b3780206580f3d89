"""What a worker was given: the factory, the workflows, and how calls are timed and retried."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Any

from agent_framework import Agent, FunctionTool, SupportsAgentRun, Workflow
from temporalio.common import RetryPolicy

from ..factory import WorkflowFactory
from ..runtime.executor import runtime_of
from .wire import DurabilityError

WorkflowFunction = Callable[[WorkflowFactory], Workflow]

_MODEL_RETRIES = RetryPolicy(maximum_attempts=6, maximum_interval=timedelta(seconds=30))
_ONE_ATTEMPT = RetryPolicy(maximum_attempts=1)


@dataclass(frozen=True, kw_only=True)
class CallPolicy:
    """How model calls or tool calls are timed and retried."""

    # For one attempt.
    timeout: timedelta = timedelta(minutes=10)
    # After so long a silence, the worker is taken for dead.
    heartbeat_timeout: timedelta = timedelta(seconds=15)
    # None gives a model six attempts with back-off, and a tool one.
    retry_policy: RetryPolicy | None = None

    def __post_init__(self) -> None:
        for name in ("timeout", "heartbeat_timeout"):
            if not isinstance(span := getattr(self, name), timedelta) or span <= timedelta(0):
                raise ValueError(f"{name} must be a timedelta above zero, not {span!r}")
        if not isinstance(self.retry_policy, RetryPolicy | None):
            raise TypeError(f"retry_policy must be Temporal's own, not {self.retry_policy!r}")


class Host:
    def __init__(
        self,
        factory: WorkflowFactory,
        workflows: Iterable[WorkflowFunction],
        model_calls: CallPolicy | None = None,
        tool_calls: CallPolicy | None = None,
        tools: Mapping[str, CallPolicy] | None = None,
    ) -> None:
        if not isinstance(workflows, Iterable) or not isinstance(tools, Mapping | None):
            raise TypeError("workflows is a list of functions, and tools a dict of CallPolicy.")
        self.functions = {name_of(function): function for function in workflows}
        if not self.functions:
            raise ValueError("A worker needs at least one workflow.")
        self.model_policy = _completed(model_calls, _MODEL_RETRIES)
        self._tool_policy = _completed(tool_calls, _ONE_ATTEMPT)
        self.named_policies = {
            name: _completed(each, _ONE_ATTEMPT) for name, each in (tools or {}).items()
        }
        self._factory = factory
        self._toolless = factory._resolving(lambda tool_class: tool_class, always=True)

    def tool_policy(self, name: str) -> CallPolicy:
        return self.named_policies.get(name, self._tool_policy)

    def build(self, name: str, *, with_tool_instances: bool) -> Workflow:
        """A replay must have no effects, so only activities build tool classes."""
        if name not in self.functions:
            raise DurabilityError(
                f"This worker was not given the workflow {name}; it has {list(self.functions)}."
            )
        workflow = self.functions[name](self._factory if with_tool_instances else self._toolless)
        if runtime_of(workflow).is_checkpointed:
            raise DurabilityError(f"{name} has a checkpoint_storage; Temporal takes its place.")
        return workflow


def name_of(function: WorkflowFunction) -> str:
    name = getattr(function, "__qualname__", "")
    if not callable(function) or isinstance(function, type) or not name.isidentifier():
        raise TypeError(
            "A workflow is known by its module and name, so it must be a module-level "
            f"function from a factory to a Workflow, not {function!r}"
        )
    return f"{function.__module__}.{name}"


def durable_agent(agent_id: str, agent: SupportsAgentRun) -> Agent[Any]:
    if not isinstance(agent, Agent):
        raise DurabilityError(
            f"{agent_id} is a {type(agent).__name__}, not an Agent with a chat client, "
            "so its calls cannot be made activities."
        )
    return agent


def tools_of(agent_id: str, agent: Agent[Any]) -> list[Any]:
    """Its function tools, an MCP server's among them, and those that the provider runs."""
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


def _completed(policy: CallPolicy | None, retries: RetryPolicy) -> CallPolicy:
    if not isinstance(policy, CallPolicy | None):
        raise TypeError(f"Expected a CallPolicy, not {policy!r}")
    policy = policy or CallPolicy()
    return replace(policy, retry_policy=policy.retry_policy or retries)

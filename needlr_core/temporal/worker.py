"""Workers and replayers."""

import logging
from collections.abc import Iterable, Mapping
from datetime import timedelta
from typing import Any

from temporalio import workflow
from temporalio.client import Client
from temporalio.worker import (
    ExecuteWorkflowInput,
    Interceptor,
    Replayer,
    Worker,
    WorkflowInboundInterceptor,
    WorkflowInterceptorClassInput,
)

from ..errors import TopologyError
from ..factory import WorkflowFactory
from ..runtime.hosting import functions_of, participants_of
from .activities import HEARTBEATS_PER_TIMEOUT, Activities
from .worker_setup import CallPolicy, WorkerSetup, WorkflowFunction, require_chat_agent, tools_of
from .workflow import DurableWorkflow

_logger = logging.getLogger(__name__)


def create_worker(
    client: Client,
    factory: WorkflowFactory,
    *,
    task_queue: str,
    workflows: Iterable[WorkflowFunction],
    model_calls: CallPolicy | None = None,
    tool_calls: CallPolicy | None = None,
    tools: Mapping[str, CallPolicy] | None = None,
    **worker_options: Any,
) -> Worker:
    """Create a Temporal worker that runs these workflows, and no others.

    Args:
        client: A connected Temporal client.
        factory: Builds the workflows. Its model client and tools stay on this worker.
        task_queue: The queue to serve. All its workers need the same workflows and agents.
        workflows: Module-level functions from a factory to a `Workflow`, such as generated helpers.
        model_calls: The timeouts and retries of model calls and guards. By default, six attempts.
        tool_calls: The timeouts and retries of tools and function nodes. By default, one attempt.
        tools: Policies for single tools and function nodes, by name, in place of `tool_calls`.
        **worker_options: Passed to Temporal's `Worker`.

    Returns:
        Temporal's `Worker`. Start it with `await worker.run()` or `async with worker`.

    Raises:
        TypeError: A workflow is not a module-level function, or a policy is not a `CallPolicy`.
        ValueError: `workflows` is empty, or `tools` has a name that no tool or function has.
        TopologyError: The declarations of a workflow are wrong.

    Example:
        ```python
        worker = create_worker(
            temporal, factory, task_queue="agents", workflows=[create_triage_handoff_workflow]
        )
        await worker.run()
        ```
    """
    setup = WorkerSetup(factory, workflows, model_calls, tool_calls, tools)
    calls = Activities(setup)
    # By default the SDK delays heartbeats until they are nearly due. It then notices a
    # cancellation late, and a worker that is busy for a moment counts as dead.
    interval = min(timedelta(seconds=3), setup.shortest_heartbeat_timeout / HEARTBEATS_PER_TIMEOUT)
    worker_options.setdefault("max_heartbeat_throttle_interval", interval)
    # Let calls in flight finish at shutdown: a repeated model call is paid for twice.
    worker_options.setdefault("graceful_shutdown_timeout", timedelta(seconds=30))
    activities = [calls.call_model, calls.call_tool, calls.call_function, calls.call_guards]
    activities += worker_options.pop("activities", ())
    return Worker(
        client, task_queue=task_queue, activities=activities, **_sdk_options(setup, worker_options)
    )


def create_replayer(
    factory: WorkflowFactory, *, workflows: Iterable[WorkflowFunction], **replayer_options: Any
) -> Replayer:
    """Create Temporal's `Replayer`, to test that saved histories still fit your code.

    A replay calls no model, no tool and no function node.

    Args:
        factory: Builds the workflows, as on a worker.
        workflows: The workflow functions that the histories use.
        **replayer_options: Passed to Temporal's `Replayer`.

    Raises:
        TypeError: A workflow is not a module-level function.
        ValueError: `workflows` is empty.
        TopologyError: The declarations of a workflow are wrong.

    Example:
        ```python
        replayer = create_replayer(factory, workflows=[create_triage_handoff_workflow])
        await replayer.replay_workflow(await run.handle.fetch_history())
        ```
    """
    return Replayer(**_sdk_options(WorkerSetup(factory, workflows), replayer_options))


def _sdk_options(setup: WorkerSetup, options: Mapping[str, Any]) -> dict[str, Any]:
    """The arguments that Temporal's `Worker` and `Replayer` both need."""
    _warm_up(setup)
    interceptors = [*options.get("interceptors", ()), _SetupInterceptor(setup)]
    return {**options, "workflows": [DurableWorkflow], "interceptors": interceptors}


def _warm_up(setup: WorkerSetup) -> None:
    """Build each workflow once, to find mistakes early and to import the agents' modules.

    Imports can be slow, and Temporal reports a deadlock if workflow code blocks for two seconds.
    """
    unknown = set(setup.named_policies)
    for name in setup.functions:
        try:
            built = setup.build(name, with_tool_instances=False)
            unknown -= {key.id for key in functions_of(built)}
            for key, participant in participants_of(built).items():
                tools = tools_of(key.id, require_chat_agent(key.id, participant.agent))
                unknown -= {getattr(tool, "name", None) for tool in tools}
        except TopologyError:
            raise
        except Exception as error:  # Only a warning: an MCP server may be opened later, say.
            _logger.warning("A run of %s would fail if it started now: %s", name, error)
            unknown.clear()
    if unknown:
        raise ValueError(
            f"No agent of these workflows has the tools {sorted(unknown)}, "
            "and no function node has such a name."
        )


class _SetupInterceptor(Interceptor):
    """Gives the worker's setup to each `DurableWorkflow` before it runs."""

    def __init__(self, setup: WorkerSetup) -> None:
        self._setup = setup

    def workflow_interceptor_class(
        self, input: WorkflowInterceptorClassInput
    ) -> type[WorkflowInboundInterceptor]:
        setup = self._setup

        class Inbound(WorkflowInboundInterceptor):
            async def execute_workflow(self, input: ExecuteWorkflowInput) -> Any:
                workflow.instance().setup = setup
                return await super().execute_workflow(input)

        return Inbound

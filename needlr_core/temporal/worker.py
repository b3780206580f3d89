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
from ..runtime.executor import runtime_of
from .activities import Activities
from .hosting import CallPolicy, Host, WorkflowFunction, durable_agent, tools_of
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
    """A Temporal worker that runs these workflows, and no others.

    `tools` gives single tools, by name, a policy in place of `tool_calls`. Any other keyword
    goes to Temporal's `Worker`.
    """
    host = Host(factory, workflows, model_calls, tool_calls, tools)
    calls = Activities(host)
    # Temporal would otherwise hold heartbeats back until just before they are due.
    worker_options.setdefault("max_heartbeat_throttle_interval", timedelta(seconds=3))
    # A worker that is stopped lets the calls that are being paid for finish.
    worker_options.setdefault("graceful_shutdown_timeout", timedelta(seconds=30))
    activities = [calls.call_model, calls.call_tool, *worker_options.pop("activities", ())]
    return Worker(
        client, task_queue=task_queue, activities=activities, **_hosting(host, worker_options)
    )


def create_replayer(
    factory: WorkflowFactory, *, workflows: Iterable[WorkflowFunction], **replayer_options: Any
) -> Replayer:
    """Temporal's `Replayer`, to test that saved histories still fit the code. It calls nothing."""
    return Replayer(**_hosting(Host(factory, workflows), replayer_options))


def _hosting(host: Host, options: Mapping[str, Any]) -> dict[str, Any]:
    _warm_up(host)
    interceptors = [*options.get("interceptors", ()), _GivesHost(host)]
    return {**options, "workflows": [DurableWorkflow], "interceptors": interceptors}


def _warm_up(host: Host) -> None:
    """Import the agents now: inside a workflow, two seconds of that would count as a deadlock."""
    unknown = set(host.named_policies)
    for name in host.functions:
        try:
            participants = runtime_of(host.build(name, with_tool_instances=False)).participants
            for agent_id, (agent, _) in participants.items():
                tools = tools_of(agent_id, durable_agent(agent_id, agent))
                unknown -= {getattr(each, "name", None) for each in tools}
        except TopologyError:
            raise
        except Exception as error:  # What it lacks may be opened after the worker is created.
            _logger.warning("As things stand, runs of %s would fail: %s", name, error)
            unknown.clear()
    if unknown:
        raise ValueError(f"No agent of these workflows has the tools {sorted(unknown)}.")


class _GivesHost(Interceptor):
    def __init__(self, host: Host) -> None:
        self._host = host

    def workflow_interceptor_class(
        self, input: WorkflowInterceptorClassInput
    ) -> type[WorkflowInboundInterceptor]:
        host = self._host

        class Inbound(WorkflowInboundInterceptor):
            async def execute_workflow(self, input: ExecuteWorkflowInput) -> Any:
                workflow.instance().host = host
                return await super().execute_workflow(input)

        return Inbound

"""A span or a measurement stands for work that really happened, once."""

import asyncio
import json

import pytest

pytestmark = pytest.mark.temporal

# A process of its own, because OpenTelemetry's provider can be set only once.
TRACED = """
import asyncio, json, sys
from agent_framework.observability import enable_instrumentation
from opentelemetry import metrics, trace
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from temporalio.client import Client
from temporalio.contrib.opentelemetry import TracingInterceptor
from needlr_core import WorkflowFactory
from needlr_core.temporal import create_replayer, create_worker, start_workflow
from needlr_core.testing import ScriptedChatClient, tool_call

exporter, provider = InMemorySpanExporter(), TracerProvider()
provider.add_span_processor(SimpleSpanProcessor(exporter))
trace.set_tracer_provider(provider)
reader = InMemoryMetricReader()
metrics.set_meter_provider(MeterProvider([reader]))
enable_instrumentation()
from shop.flows import billing

async def main(address, queue, cached):
    client = await Client.connect(address, interceptors=[TracingInterceptor()])
    model = ScriptedChatClient({"Billing": [tool_call("find_invoice", number=7), "Done."]})
    factory = WorkflowFactory(model, packages="shop")
    replayer = create_replayer(factory, workflows=[billing])
    async with create_worker(
        client, factory, task_queue=queue, workflows=[billing], max_cached_workflows=int(cached)
    ):
        run = await start_workflow(client, billing, "Go", id=queue, task_queue=queue)
        await run.result()
    spans = exporter.get_finished_spans()
    (start,) = [each for each in spans if each.name.startswith("StartWorkflow")]
    tools = [
        [each.name, each.context.trace_id == start.context.trace_id,
         each.attributes["gen_ai.tool.call.id"] != "unknown"]
        for each in spans if each.name.startswith("execute_tool")
    ]
    history = await run.handle.fetch_history()
    exporter.clear()
    await replayer.replay_workflow(history)
    (resource,) = reader.get_metrics_data().resource_metrics
    counts = [
        [metric.name, point.count] for scope in resource.scope_metrics
        for metric in scope.metrics for point in metric.data.data_points
    ]
    print(json.dumps([tools, [each.name for each in exporter.get_finished_spans()], counts]))

asyncio.run(main(*sys.argv[1:]))
"""


@pytest.mark.parametrize("cached", ["100", "0"], ids=["cached", "replayed at every step"])
async def test_one_span_for_a_tool_call_and_none_for_a_replay(cluster, project, server, cached):
    arguments = ("-c", TRACED, server.address, cluster.queue, cached)
    done = await asyncio.to_thread(project.python, *arguments)
    assert done.returncode == 0, done.stderr
    tool_spans, replay_spans, counts = json.loads(done.stdout)
    assert tool_spans == [["execute_tool find_invoice", True, True]]
    assert replay_spans == []
    assert counts == [["agent_framework.function.invocation.duration", 1]]

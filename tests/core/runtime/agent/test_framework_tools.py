"""The workflows are real: Agent Framework's own ways to run and inspect them work."""

import json
import re
import signal

import pytest
from agent_framework import (
    AgentResponse,
    FileCheckpointStorage,
    Message,
    WorkflowBuilder,
    WorkflowViz,
    executor,
)

from needlr_core import KeywordTerminationCondition, WorkflowRunError, run_workflow
from needlr_core.testing import ScriptedChatClient, handoff, tool_call
from tests.support.projects import REPOSITORY
from tests.support.runs import assert_well_formed, build, seen

REFUNDS = [tool_call("refund", number=1), tool_call("refund", number=2)]


def script(topology, *billing):
    first = ["t", handoff("Billing")] if topology == "handoff" else "t"
    return ScriptedChatClient({"Triage": [first] * 2, "Billing": billing, "Tech": ["x"] * 2})


def texts(result):
    return [output.text for output in result.get_outputs()]


async def test_a_plain_run_outputs_the_responses_and_obeys_conditions(desk, topology):
    stop = [KeywordTerminationCondition("STOP")]
    client = script(topology, "STOP", "STOP now")
    workflow = build(desk, topology, client, termination_conditions=stop)

    result = await workflow.run("secret")
    assert texts(result) == ["t", "STOP"]
    assert all(isinstance(output, AgentResponse) for output in result.get_outputs())

    events = [event async for event in workflow.run(Message("user", ["Go"]), stream=True)]
    assert "".join(event.data.text for event in events if event.type == "output") == "tSTOP now"
    assert seen(client.requests[-1])[0] == ("user", "Go")


async def test_a_plain_run_fails_with_the_finished_turns(desk):
    with pytest.raises(WorkflowRunError) as caught:
        await desk.pipeline("desk", script("pipeline", ConnectionError())).run("Go")
    assert caught.value.result.text == "t"


async def test_plain_approvals_are_request_info_events_answered_one_by_one(desk, topology):
    client = script(topology, REFUNDS, "Done.")
    workflow = build(desk, topology, client)
    first, second = (await workflow.run("Refund")).get_request_info_events()

    await workflow.run(
        responses={first.request_id: first.data.to_function_approval_response(False)}
    )
    assert desk.module.calls == []
    answer = second.data.to_function_approval_response(True)
    assert texts(await workflow.run(responses={second.request_id: answer}))[0] == "Done."
    assert desk.module.calls == [("refund", 2)]
    assert_well_formed(client)


async def test_an_approval_of_a_replaced_run_runs_nothing(desk):
    workflow = desk.handoff("Billing", ScriptedChatClient({"Billing": [REFUNDS[0], "Hello."]}))
    (request,) = (await workflow.run("Refund")).get_request_info_events()
    await workflow.run("Something else")
    answer = request.data.to_function_approval_response(True)
    with pytest.raises(ValueError, match="a new message replaced"):
        await workflow.run(responses={request.request_id: answer})
    assert desk.module.calls == []


@pytest.mark.parametrize("stream", [False, True])
async def test_as_agent_with_a_session_and_an_approval(desk, stream):
    client = script("chat", "b1", REFUNDS[0], "b2")
    agent = desk.chat("desk", client, max_iterations=2).as_agent()
    session = agent.create_session()

    async def ask(message):
        running = agent.run(
            message, session=session if isinstance(message, str) else None, stream=stream
        )
        return await (running.get_final_response() if stream else running)

    assert [message.text for message in (await ask("One")).messages] == ["b1"]
    (request,) = (await ask("Two")).user_input_requests
    assert seen(client.requests[-1])[:4] == [
        ("user", "One"),
        ("user", "Triage: t"),
        ("assistant", "b1"),
        ("user", "Two"),
    ]
    done = await ask(Message("user", [request.to_function_approval_response(True)]))
    assert (done.text, desk.module.calls) == ("b2", [("refund", 1)])


def test_the_diagram_has_the_declared_edges_alone(desk):
    diagram = WorkflowViz(desk.handoff("Triage", script("handoff"))).to_mermaid()
    assert sorted(re.findall(r"(\w+) --> (\w+)", diagram)) == [
        ("Billing", "Triage"),
        ("Triage", "Billing"),
        ("Triage", "Tech"),
    ]


async def test_the_helpers_refuse_a_workflow_that_is_not_ours():
    @executor
    async def echo(text: str) -> None: ...

    with pytest.raises(TypeError, match="WorkflowFactory"):
        await run_workflow(WorkflowBuilder(start_executor=echo).build(), "Hi")


async def test_approvals_resume_from_a_checkpoint_on_a_new_workflow(desk, topology, tmp_path):
    storage = FileCheckpointStorage(tmp_path / "checkpoints")
    client = script(topology, REFUNDS, "Done.")
    workflow = build(desk, topology, client, checkpoint_storage=storage)
    requests = (await workflow.run("Refund")).get_request_info_events()

    answers = {each.request_id: each.data.to_function_approval_response(True) for each in requests}
    resumed = build(desk, topology, client, checkpoint_storage=storage)
    result = await resumed.run(checkpoint_id=workflow.get_last_checkpoint_id(), responses=answers)
    assert texts(result)[0] == "Done."
    assert sorted(desk.module.calls) == [("refund", 1), ("refund", 2)]


KILLED_AND_RESUMED = """
import asyncio, json, os, signal, sys
from agent_framework import FileCheckpointStorage, chat_middleware
from needlr_core import run_workflow
from needlr_core.testing import ScriptedChatClient, handoff
from tests.support.projects import App
from tests.support.runs import build

@chat_middleware
async def die(context, call_next):
    os.kill(os.getpid(), signal.SIGKILL)

async def main(topology, phase):
    storage = FileCheckpointStorage("checkpoints")
    first = ["t", handoff("Billing")] if topology == "handoff" else "t"
    client = ScriptedChatClient({"Triage": [first], "Billing": ["b"], "Tech": ["x"]})
    victim = "Billing" if phase == "kill" else None
    doomed = lambda cls: {"middleware": [die]} if cls.__name__ == victim else None
    workflow = build(App(), topology, client, checkpoint_storage=storage, configure=doomed)
    if phase == "kill":
        await run_workflow(workflow, "Go", function_invocation_kwargs={"unpicklable": lambda: 0})
    latest = await storage.get_latest(workflow_name=workflow.name)
    await workflow.run(checkpoint_id=latest.checkpoint_id)
    print(json.dumps([[r.agent_id, *[m.text for m in r.messages]] for r in client.requests]))

asyncio.run(main(*sys.argv[1:]))
"""


def test_a_killed_process_resumes_from_its_checkpoint(desk, topology):
    def start(phase):
        env = {"PYTHONPATH": str(REPOSITORY)}
        return desk.project.python("-c", KILLED_AND_RESUMED, topology, phase, env=env)

    assert start("kill").returncode == -signal.SIGKILL
    resumed = start("resume")
    assert resumed.returncode == 0, resumed.stderr
    later = [] if topology == "handoff" else [["Tech", "Go", "Triage: t", "Billing: b"]]
    assert json.loads(resumed.stdout) == [["Billing", "Go", "Triage: t"], *later]


TRACED = """
import asyncio, json
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from agent_framework.observability import enable_instrumentation
from needlr_core import WorkflowFactory, run_workflow
from needlr_core.testing import *

exporter, provider = InMemorySpanExporter(), TracerProvider()
provider.add_span_processor(SimpleSpanProcessor(exporter))
trace.set_tracer_provider(provider)
enable_instrumentation()
client = ScriptedChatClient(
    {"Triage": [handoff("Billing")], "Billing": [tool_call("find_invoice", number=7), "Done."]}
)
workflow = WorkflowFactory(client, packages="shop").create_handoff_workflow("Triage")
asyncio.run(run_workflow(workflow, "Go"))
spans = exporter.get_finished_spans()
print(json.dumps({span.name: span.context.trace_id for span in spans}))
"""


def test_spans_name_the_workflow_and_its_agents_in_one_trace(desk):
    spans = json.loads(desk.project.python("-c", TRACED).stdout)
    for span in ("invoke_agent Triage", "invoke_agent Billing", "execute_tool find_invoice"):
        assert spans[span] == spans["invoke_workflow Triage handoff"]

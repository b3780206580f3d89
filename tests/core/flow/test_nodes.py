"""The ready-made nodes and graph."""

import asyncio
import threading

import pytest
from agent_framework import MiddlewareTermination, agent_middleware

from needlr_core import StopReason, WorkflowFactory
from needlr_core.flow import (
    FlowGraph,
    FlowRunner,
    FlowStepper,
    FunctionInvoker,
    NodeOutcome,
    RunArguments,
    ToolCallRequest,
    ToolCallResult,
    embodied_agent_flow,
    tool_call_node,
    workflow_node,
)
from needlr_core.store import Store
from needlr_core.testing import ScriptedChatClient, cut_off, handoff, tool_call

SUCCESS, CONTINUE, RETRY, FAILED, HALT = NodeOutcome


async def visit(node, state):
    return await FlowRunner(FlowGraph("a").add_node("a", node)).run(state)


class Answering:
    def __init__(self, answer):
        self.answer = answer

    async def invoke(self, request):
        if isinstance(self.answer, Exception):
            raise self.answer
        return self.answer


@pytest.mark.parametrize(
    ("answer", "outcome", "error"),
    [
        (ToolCallResult(True, 7), SUCCESS, None),
        (ToolCallResult(False, error="busy", retryable=True), RETRY, "busy"),
        (ToolCallResult(False, error="no"), FAILED, "no"),
        (TimeoutError("slow"), RETRY, "TimeoutError: slow"),
        (ConnectionResetError("gone"), RETRY, "ConnectionResetError: gone"),
        (ValueError("wrong"), FAILED, "ValueError: wrong"),
    ],
)
async def test_a_tool_call_writes_its_result_and_maps_it(answer, outcome, error):
    node = tool_call_node(Answering(answer), lambda state: ToolCallRequest("t"), list.append)
    result = await visit(node, [])
    assert (result.trace[0].outcome, result.state[0].error, result.error) == (outcome, error, None)


async def test_no_request_fails_without_a_call():
    result = await visit(tool_call_node(Answering(7), lambda state: None, list.append), [])
    assert (result.trace[0].outcome, result.state, result.error) == (FAILED, [], None)


@pytest.mark.parametrize(
    ("request_", "culprit"), [("t", "request_selector"), (ToolCallRequest("t"), "Answering.invoke")]
)
async def test_a_wrong_type_is_blamed_on_its_source(request_, culprit):
    result = await visit(tool_call_node(Answering(7), lambda state: request_, list.append), [])
    assert str(result.error).startswith(f"{culprit} returned")


async def test_functions_as_tools():
    def where():
        return threading.current_thread()

    async def add(a, b):
        return a + b

    def refuse():
        return ToolCallResult(False, error="busy", retryable=True)

    async def call(name, **arguments):
        return await FunctionInvoker([where, add, refuse]).invoke(ToolCallRequest(name, arguments))

    assert await call("add", a=1, b=2) == ToolCallResult(True, 3)
    assert (await call("where")).output is not threading.current_thread()
    assert await call("refuse") == refuse()
    assert "missing 1 required" in (await call("add", a=1)).error
    assert (await call("sub")).error == "No tool 'sub' among ['where', 'add', 'refuse']."
    named = FunctionInvoker({"nap": lambda: asyncio.sleep(0, "rested")})
    assert (await named.invoke(ToolCallRequest("nap"))).output == "rested"


async def test_a_sync_tool_may_raise_stop_iteration():
    invoker = FunctionInvoker({"first": lambda: next(iter([]))})
    assert (await invoker.invoke(ToolCallRequest("first"))).error.startswith("StopIteration")


def test_a_function_is_not_an_invoker_or_a_list():
    with pytest.raises(TypeError, match="no invoke method"):
        tool_call_node(len, print, print)
    with pytest.raises(TypeError, match="a list or a mapping"):
        FunctionInvoker(len)


@pytest.mark.parametrize("functions", [[lambda: 1], [len, len]])
def test_functions_need_names_of_their_own(functions):
    with pytest.raises(ValueError, match="give a mapping"):
        FunctionInvoker(functions)


@pytest.mark.parametrize(
    ("source", "targets"),
    [
        ("plan", ["execute", "execute", "recover", "recover", "done"]),
        ("execute", ["observe", "observe", "recover", "recover", "done"]),
        ("observe", ["execute", "plan", "recover", "recover", "done"]),
        ("recover", ["plan", "plan", None, None, "done"]),
        ("done", [None] * 5),
    ],
)
async def test_the_embodied_graph(source, targets):
    names = ["plan", "execute", "observe", "recover", "done"]
    graph = embodied_agent_flow(**dict.fromkeys(names, lambda outcome: outcome))
    start = FlowStepper(graph).snapshot()
    assert start["node_id"] == "plan"
    for outcome, target in zip([SUCCESS, CONTINUE, RETRY, FAILED, HALT], targets, strict=True):
        step = await FlowStepper.restore(graph, start | {"node_id": source}).step(outcome)
        assert step.trace_event.next_node_id == target


def desk_node(desk, script, **options):
    return workflow_node(
        lambda factory: desk.handoff("Triage", factory, max_iterations=2),
        WorkflowFactory(ScriptedChatClient(script), packages="shop"),
        **{"message_selector": lambda state: "Help.", "result_writer": list.append, **options},
    )


@pytest.mark.parametrize(
    ("reply", "reason", "outcome"),
    [
        ("Done.", StopReason.COMPLETED, SUCCESS),
        (cut_off("Refund every order unless"), StopReason.INCOMPLETE, RETRY),
        (handoff("Triage"), StopReason.MAX_ITERATIONS, RETRY),
        (tool_call("refund", number=7), StopReason.AWAITING_APPROVAL, HALT),
        (ConnectionError("down"), StopReason.FAILED, FAILED),
    ],
)
async def test_a_workflow_writes_its_result_and_maps_the_stop_reason(desk, reply, reason, outcome):
    script = {"Triage": [handoff("Billing")], "Billing": [reply]}
    result = await visit(desk_node(desk, script), [])
    assert (result.state[0].stop_reason, result.trace[0].outcome) == (reason, outcome)
    changed = await visit(desk_node(desk, script, outcomes={reason: CONTINUE}), [])
    assert changed.trace[0].outcome is CONTINUE


async def test_a_refused_workflow_fails_its_node(desk):
    @agent_middleware
    async def refuse(context, call_next):
        raise MiddlewareTermination("No.")

    node = workflow_node(
        lambda client: desk.handoff("Triage", client, configure=lambda _: {"middleware": [refuse]}),
        ScriptedChatClient({}),
        message_selector=lambda state: "Help.",
        result_writer=list.append,
    )
    result = await visit(node, [])
    assert (result.state[0].stop_reason, result.trace[0].outcome) == (StopReason.REFUSED, FAILED)


async def test_a_later_visit_can_answer_an_approval(desk):
    def resume(results):
        paused = results[-1] if results else None
        return {"previous": paused, "decisions": paused and {paused.pending[0].id: True}}

    node = desk_node(
        desk,
        {"Triage": [handoff("Billing")], "Billing": [tool_call("refund", number=7), "Done."]},
        message_selector=lambda results: None if results else "Refund me.",
        arguments_selector=resume,
    )
    graph = FlowGraph("a").add_node("a", node).add_transition("a", "a", HALT)
    result = await FlowRunner(graph).run([])
    assert (result.state[-1].text, desk.module.calls) == ("Done.", [("refund", 7)])


async def test_a_workflow_node_keeps_its_runs_in_a_conversation(desk, tmp_path):
    assert "conversation" in RunArguments.__optional_keys__
    async with Store(tmp_path / "desk.db") as store:
        node = desk_node(
            desk,
            {"Triage": ["One.", "Two."]},
            message_selector=lambda results: "Hello.",
            arguments_selector=lambda results: RunArguments(conversation=store.conversation("a")),
        )
        await visit(node, [])
        (result,) = (await visit(node, [])).state
    assert [message.text for message in result.history] == ["Hello.", "One.", "Hello.", "Two."]


def test_a_workflow_node_refuses_a_built_workflow(desk):
    workflow = desk.handoff("Triage", ScriptedChatClient({}))
    with pytest.raises(TypeError, match="fresh workflow"):
        workflow_node(workflow, None, message_selector=str, result_writer=print)

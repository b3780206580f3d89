from dataclasses import dataclass
from typing import Any, assert_type

from agent_framework import Workflow
from temporalio.client import Client

from needlr_core import (
    DeclaredWorkflow,
    RunFinished,
    WorkflowFactory,
    WorkflowResult,
    run_workflow,
    stream_workflow,
)
from needlr_core.flow import workflow_node
from needlr_core.temporal import start_workflow
from needlr_core.testing import tool_call

from .agents import Archive, Brief, Notes, Report, find_invoice, log, search
from .needlr_generated import ReportGraphData
from .needlr_generated import create_filing_sequential_workflow as create_filing
from .needlr_generated import create_report_graph_workflow as create_report
from .needlr_generated import create_triage_handoff_workflow as create_triage

BEES = Brief(topic="bees")
DATA: ReportGraphData = {"user": "u-17"}


class TracedData(ReportGraphData):
    trace_id: str


async def messages(factory: WorkflowFactory) -> None:
    report, triage = create_report(factory), create_triage(factory)
    await run_workflow(report, BEES, function_invocation_kwargs=DATA)
    await run_workflow(triage, "Hello")
    await run_workflow(triage, ["Hello", BEES])
    await run_workflow(report, "bees", function_invocation_kwargs=DATA)  # wrong
    await run_workflow(report, Report(title="Bees"), function_invocation_kwargs=DATA)  # wrong
    await run_workflow(triage, {"topic": "bees"})  # wrong
    await run_workflow(create_triage, "Hello")  # wrong


async def request_data(factory: WorkflowFactory, traced: TracedData) -> None:
    report, triage = create_report(factory), create_triage(factory)
    await run_workflow(report, BEES, function_invocation_kwargs={"user": "u", "language": "de"})
    await run_workflow(report, BEES, function_invocation_kwargs=traced)
    await run_workflow(triage, "Hello", function_invocation_kwargs={"currency": "USD"})
    await run_workflow(create_filing(factory), "File.", function_invocation_kwargs={"any": 1})
    await run_workflow(report, BEES)  # wrong
    await run_workflow(report, BEES, function_invocation_kwargs={"usr": "u-17"})  # wrong
    await run_workflow(report, BEES, function_invocation_kwargs={"language": "de"})  # wrong
    await run_workflow(report, BEES, function_invocation_kwargs={"user": 17})  # wrong
    await run_workflow(triage, "Hello", function_invocation_kwargs={"curency": "USD"})  # wrong


async def answers(factory: WorkflowFactory) -> None:
    report = create_report(factory)
    result = await run_workflow(report, BEES, function_invocation_kwargs=DATA)
    again = await run_workflow(report, previous=result, function_invocation_kwargs=DATA)
    stored: WorkflowResult[Report] = WorkflowResult.from_json(result.to_json())
    assert_type([result.answer, again.answer, stored.answer], list[Report])
    assert_type((await run_workflow(create_filing(factory), "File.")).answer, list[Report])
    assert_type(result.state_of(Notes).sources, list[str])
    print(result.answer.titel)  # wrong
    print(result.state_of(Notes).source)  # wrong
    print((await run_workflow(create_triage(factory), "Hello")).answer.upper())  # wrong
    await run_workflow(report, previous=result)  # wrong
    await run_workflow(create_triage(factory), "Hello", previous=result.to_json())  # wrong


async def streams(factory: WorkflowFactory) -> None:
    report = create_report(factory)
    async for event in stream_workflow(report, BEES, function_invocation_kwargs=DATA):
        if isinstance(event, RunFinished):
            assert_type(event.result.answer, Report)
            print(event.result.answer.topic)  # wrong
    stream_workflow(report, "bees", function_invocation_kwargs=DATA)  # wrong
    stream_workflow(report, BEES, function_invocation_kwargs={"usr": "u-17"})  # wrong


async def unchecked(factory: WorkflowFactory, plain: Workflow) -> None:
    table: dict[str, Workflow] = {"report": create_report(factory), "other": plain}
    assert_type(await run_workflow(table["report"], "Hello"), WorkflowResult[Any])
    await run_workflow(plain, BEES, function_invocation_kwargs={"any": 1})
    await run_workflow(factory.create_graph_workflow("report"), "Hello")
    by_hand: DeclaredWorkflow[Brief, Report] = factory.create_graph_workflow("report")
    assert_type((await run_workflow(by_hand, BEES)).answer, Report)


async def durable(client: Client) -> None:
    run = await start_workflow(
        client, create_report, BEES, id="1", task_queue="q", function_invocation_kwargs={"user": ""}
    )
    assert_type((await run.result()).answer, Report)
    await start_workflow(client, create_triage, "Hello", id="1", task_queue="q")
    await start_workflow(client, create_report, BEES, id="1", task_queue="q")  # wrong
    await start_workflow(client, create_triage, 17, id="1", task_queue="q")  # wrong


@dataclass
class Job:
    title: str


def title_of(job: Job) -> str:
    return job.title


def keep(job: Job, result: WorkflowResult[Report]) -> None:
    job.title = result.answer.title


def flows(factory: WorkflowFactory) -> None:
    workflow_node(
        create_report,
        factory,
        message_selector=lambda job: BEES,
        result_writer=keep,
        arguments_selector=lambda job: {"function_invocation_kwargs": {"user": "u-17"}},
    )
    workflow_node(create_report, factory, message_selector=title_of, result_writer=keep)  # wrong
    workflow_node(create_filing, factory, message_selector=title_of, result_writer=keep)  # wrong


def scripts() -> None:
    tool_call(search, query="bees")
    tool_call(log, line="A context is not for the script to give.")
    tool_call(Archive.store, title="Bees")
    tool_call("made_up", anything=1)
    tool_call(find_invoice)  # wrong
    tool_call(find_invoice, numbr=7)  # wrong
    tool_call(find_invoice, number="seven")  # wrong
    tool_call(search, number=7)  # wrong

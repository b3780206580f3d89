"""What one agent passes to another: shared tool results and handoff notes."""

import pytest
from agent_framework import Content, SlidingWindowStrategy, tool

from needlr_core import (
    Approve,
    Deny,
    Limits,
    StopReason,
    WorkflowFactory,
    agent,
    delegates_to,
    graph_node,
    handoffs_to,
    run_workflow,
)
from needlr_core.testing import ScriptedChatClient, delegate, handoff, tool_call
from tests.support.runs import failure_of, results_in, seen, speakers, stored

IMAGE = Content.from_data(b"a picture", "image/png")
SCAN = tool_call("scan", page=1)
SHARED = 'Scanner called scan({"page": 1}), and got: Page 1.'


async def scan(page: int) -> list[Content]:
    return [Content.from_text(f"Page {page}."), IMAGE]


@tool(approval_mode="always_require")
async def shred(page: int) -> str:
    return f"Shredded {page}."


@agent(instructions="Scan.", tools=[scan, shred], shares_tool_results=True)
@handoffs_to("Reader")
@graph_node("g")
class Scanner: ...


@agent(instructions="Read.", tools=[scan])
@handoffs_to("Writer", "To write", with_note=True)
@graph_node("g", after=Scanner)
class Reader: ...


@agent(instructions="Write.")
@handoffs_to(Reader)
@handoffs_to(Scanner)
@delegates_to(Scanner)
@graph_node("g", after=Reader)
class Writer: ...


@agent(instructions="Check.")
@graph_node("g", after=Writer, sees=[Scanner])
class Checker: ...


def factory_of(**script):
    client = ScriptedChatClient(script)
    return WorkflowFactory(client, agents=[Scanner, Reader, Writer, Checker]), client


def last_request(client, agent_id):
    return [each for each in client.requests if each.agent_id == agent_id][-1]


def shown_to(client, agent_id):
    """The text that the agent was last sent, and its number of images."""
    request = last_request(client, agent_id)
    contents = [c for m in request.messages for each in m.contents for c in each.items or [each]]
    text = "\n".join(each.text for each in contents if each.type == "text")
    return text, sum(each.uri == IMAGE.uri for each in contents)


@pytest.mark.parametrize("place", ["handoff", "pipeline", "previous_only", "graph"])
async def test_shared_results_reach_the_next_agent_after_a_retry_from_json(run, place):
    last = ["Scanned.", handoff(Reader)] if place == "handoff" else "Scanned."
    factory, client = factory_of(
        Scanner=[SCAN, last], Reader=[OSError("down"), "Read."], Writer=["A."], Checker=["B."]
    )
    workflow = factory.create_sequential_workflow(
        Scanner, Reader, previous_only=place != "pipeline"
    )
    if place == "handoff":
        workflow = factory.create_handoff_workflow(Scanner)
    elif place == "graph":
        workflow = factory.create_graph_workflow("g")
    failed = await failure_of(run(workflow, "Go."))
    text, images = shown_to(client, "Reader")
    assert (text.count(SHARED), images) == (1, 1)
    assert text.index(SHARED) < text.index("Scanned.")
    assert "handoff" not in text
    await run(workflow, previous=failed)
    assert shown_to(client, "Reader") == (text, images)


async def test_in_a_graph_only_those_who_see_the_text_see_the_results(run):
    factory, client = factory_of(
        Scanner=[SCAN, "Scanned."], Reader=[SCAN, "Read."], Writer=["A."], Checker=["B."]
    )
    result = await run(factory.create_graph_workflow("g"), "Go.")
    assert shown_to(client, "Writer") == ("Go.\nReader: Read.", 0)
    assert shown_to(client, "Checker")[0].count(SHARED) == shown_to(client, "Checker")[1] == 1
    assert [message.text for message in result.history] == ["Go.", "B."]


async def test_a_caller_sees_its_delegates_shared_results(run):
    factory, client = factory_of(
        Scanner=[SCAN, "Scanned."], Writer=[delegate(Scanner, "Scan."), "Done."]
    )
    held = await run(
        factory.create_delegation_workflow(Writer, limits=Limits(model_calls=3)), "Go."
    )
    await run(factory.create_delegation_workflow(Writer), previous=stored(held))
    assert shown_to(client, "Writer") == (f"Go.\n{SHARED}\nScanned.", 1)


async def test_only_what_really_ran_is_shared(run):
    shredding = [tool_call("shred", page=page) for page in (1, 2)]
    factory, client = factory_of(Scanner=[shredding, "Gone."], Reader=["Read."])
    workflow = factory.create_sequential_workflow(Scanner, Reader)
    paused = await run(workflow, "Go.")
    denied, edited = (each.id for each in paused.pending)
    decisions = {denied: Deny("Keep it."), edited: Approve(arguments={"page": 3})}
    await run(workflow, previous=stored(paused), decisions=decisions)
    text, _ = shown_to(client, "Reader")
    assert (text.count("Scanner called"), text.count('called shred({"page": 3})')) == (1, 1)


async def test_an_agent_sees_its_own_shared_results_once(run):
    factory, client = factory_of(Scanner=[SCAN, "Scanned.", "Welcome."])
    workflow = factory.create_sequential_workflow(Scanner)
    await run(workflow, "Thanks.", previous=stored(await run(workflow, "Go.")))
    assert shown_to(client, "Scanner") == ("Go.\nPage 1.\nScanned.\nThanks.", 1)


async def test_only_the_target_sees_a_note(run):
    factory, client = factory_of(
        Reader=[handoff(Writer, "Be brief.")], Writer=[handoff(Scanner)], Scanner=["Done."]
    )
    held = await run(factory.create_handoff_workflow(Reader, limits=Limits(model_calls=1)), "Go.")
    result = stored(await run(factory.create_handoff_workflow(Reader), previous=stored(held)))
    assert [turn.handoff_note for turn in result.turns] == ["Be brief.", None, None]
    assert seen(last_request(client, "Writer"))[-1] == ("user", "Note from Reader: Be brief.")
    assert seen(last_request(client, "Scanner")) == [("user", "Go.")]


@pytest.mark.parametrize("note", [None, " "])
async def test_a_handoff_without_its_note_is_sent_back(run, note):
    factory, client = factory_of(
        Reader=[handoff(Writer, note), handoff(Writer, "Be brief.")], Writer=["Done."]
    )
    result = await run(factory.create_handoff_workflow(Reader), "Go.")
    assert (speakers(result), result.turns[0].handoff_note) == (["Reader", "Writer"], "Be brief.")
    assert results_in(last_request(client, "Reader")) == ["Error: write a note for this handoff."]


async def test_a_note_outlasts_a_limit_on_the_call_beside_it(run):
    factory, _ = factory_of(Reader=[[handoff(Writer, "Be brief."), SCAN]], Writer=["Done."])
    held = await run(factory.create_handoff_workflow(Reader, limits=Limits(tool_calls=0)), "Go.")
    result = await run(factory.create_handoff_workflow(Reader), previous=stored(held))
    assert (len(result.turns[0].tool_calls), result.turns[0].handoff_note) == (1, "Be brief.")


async def test_a_note_reaches_its_target_in_the_next_run(run):
    factory, client = factory_of(Reader=[handoff(Writer, "Be brief.")], Writer=["Done."])
    workflow = factory.create_handoff_workflow(Reader, max_iterations=1)
    first = await run(workflow, "Go.")
    assert first.stop_reason is StopReason.MAX_ITERATIONS
    await run(workflow, "More.", previous=stored(first))
    assert shown_to(client, "Writer")[0] == "Go.\nNote from Reader: Be brief.\nMore."


async def test_2000_messages_under_compaction_send_a_bounded_prompt(run):
    factory, _ = factory_of(Scanner=[SCAN, "Scanned."], Reader=["Read."])
    first = await run_workflow(factory.create_sequential_workflow(Scanner, Reader), "Go.")
    messages = [*first.history] * 400
    assert len(messages) == 2000

    factory, client = factory_of(Scanner=[SCAN, "Scanned."], Reader=[SCAN, "Read."])
    window = {"compaction_strategy": SlidingWindowStrategy(keep_last_groups=6)}
    workflow = factory.create_sequential_workflow(Scanner, Reader, configure=lambda _: window)
    result = await run(workflow, [*messages, "Again."])
    assert max(len(request.messages) for request in client.requests) <= 12
    assert all(("user", "Again.") in seen(request) for request in client.requests)
    assert [each.to_dict() for each in result.history[:2000]] == [m.to_dict() for m in messages]

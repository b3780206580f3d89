import asyncio
import json
import os
import re

import pytest
from agent_framework import ChatResponse, Content, Message, chat_middleware
from hypothesis import given, seed, settings
from hypothesis import strategies as st
from pydantic import BaseModel

from needlr_core import (
    FormatError,
    Returns,
    WorkflowFactory,
    WorkflowRunError,
    agent,
    edge_from,
    graph_node,
    run_workflow,
)
from needlr_core.testing import (
    RecordedChatClient,
    ScriptedChatClient,
    ScriptError,
    filtered,
    tool_call,
)
from tests.support.projects import REPOSITORY
from tests.support.runs import failure_of

FIXTURE = REPOSITORY / "tests/fixtures" / "recording_v1.json"
looked_up = []


class Plan(BaseModel):
    topics: list[str]


async def look_up(topic: str) -> str:
    """Find a fact."""
    looked_up.append(topic)
    return f"a fact on {topic}"


@agent(instructions="Plan.")
@graph_node("study")
class Planner(Returns[Plan]): ...


@agent(instructions="Research.", tools=[look_up])
@graph_node("study", after=edge_from(Planner).each(lambda plan: plan.topics))
class Researcher: ...


@agent(instructions="Write.")
@graph_node("study", after=Researcher)
class Writer: ...


def model(topics=("bees", "ants", "wasps")):
    def research(request):
        topic = request.messages[0].text
        if len(request.messages) == 1:
            return ["Let me see.", tool_call("look_up", topic=topic)]
        return f"All about {topic}."

    plan = Plan(topics=list(topics))
    return ScriptedChatClient({Planner: [plan], Researcher: research, Writer: ["The end."]})


def study(client, **options):
    return WorkflowFactory(client, agents=[Writer]).create_graph_workflow("study", **options)


def alone(client):
    return WorkflowFactory(client).create_sequential_workflow(Writer)


@pytest.fixture
def path(tmp_path):
    looked_up.clear()
    return tmp_path / "recordings" / "study.json"


async def test_a_map_replays_in_any_order_and_its_tools_really_run(path, run):
    recorded = await run_workflow(study(RecordedChatClient(path, record=model())), "Insects.")
    assert looked_up == ["bees", "ants", "wasps"]

    @chat_middleware
    async def last_first(context, call_next):
        for _ in range({"bees": 200, "ants": 100}.get(context.messages[0].text, 0)):
            await asyncio.sleep(0)
        await call_next()

    workflow = study(RecordedChatClient(path), configure=lambda _: {"middleware": [last_first]})
    assert await run(workflow, "Insects.") == recorded
    assert looked_up[3:] == ["wasps", "ants", "bees"]


@seed(1)
@settings(max_examples=15, deadline=None)
@given(st.lists(st.text(min_size=1).filter(str.strip), max_size=3))
async def test_any_text_replays_as_it_was_recorded(tmp_path_factory, topics):
    path = tmp_path_factory.mktemp("any") / "study.json"
    recorded = await run_workflow(study(RecordedChatClient(path, record=model(topics))), "Go.")
    replayed = await run_workflow(study(RecordedChatClient(path)), "Go.")
    assert replayed.turns == recorded.turns


@pytest.mark.parametrize("number", [1, 2])
async def test_a_recording_of_each_format_replays(run, number):
    client = RecordedChatClient(FIXTURE.with_name(f"recording_v{number}.json"))
    result = await run(study(client), "Insects.")
    assert result.outputs_of(Researcher)[1] == "Let me see.\nAll about ants."
    assert (result.text, result.usage.output_tokens) == ("The end.", 24)


async def test_an_unknown_request_is_shown_beside_the_nearest_one():
    with pytest.raises(WorkflowRunError) as failure:
        await run_workflow(study(RecordedChatClient(FIXTURE)), "Spiders.")
    assert isinstance(failure.value.__cause__, ScriptError)
    changed = re.findall(r"^([-+]) +(.*)", str(failure.value.__cause__), re.M)
    assert changed == [("-", '"Insects."'), ("+", '"Spiders."')]


async def test_normalize_hides_text_in_the_file_and_in_matching(path):
    def normalize(text):
        return re.sub(r"\d+", "N", text)

    client = RecordedChatClient(path, record=model(["bee 4711"]), normalize=normalize)
    assert "4711" in (await run_workflow(study(client), "Day 4711.")).turns[1].text
    assert "4711" not in path.read_text()
    replayed = await run_workflow(study(RecordedChatClient(path, normalize=normalize)), "Day 2.")
    assert (replayed.text, looked_up) == ("The end.", ["bee 4711", "bee N"])


def replying(response):
    """A model that gives this response, which a script cannot."""

    @chat_middleware
    async def replace(context, call_next):
        context.result = response

    client = model()
    client.chat_middleware = [replace]
    return client


async def test_normalize_reaches_addresses_and_leaves_inline_files(path):
    def normalize(text):
        return re.sub(r"\d+", "N", text)

    def asking(key):
        return Message("user", [Content.from_uri(f"https://a.test/?{key}", media_type="image/png")])

    picture = Content.from_data(b"\xd7\x6d\xf8", "image/png")  # In base64, "1234".
    reply = ChatResponse(messages=Message("assistant", [*asking(4711).contents, picture]))
    recorder = RecordedChatClient(path, record=replying(reply), normalize=normalize)
    await run_workflow(alone(recorder), asking(1))
    assert "4711" not in path.read_text()
    replayed = await run_workflow(alone(RecordedChatClient(path, normalize=normalize)), asking(2))
    addresses = [each.uri for each in replayed.history[-1].contents]
    assert addresses == ["https://a.test/?N", picture.uri]


async def test_a_reply_with_no_message_fails_again(path, run):
    nothing = ChatResponse(finish_reason="stop", usage_details={"total_token_count": 9})
    recorder = RecordedChatClient(path, record=replying(nothing))
    await failure_of(run_workflow(alone(recorder), "Write."))
    failed = await failure_of(run(alone(RecordedChatClient(path)), "Write."))
    assert failed.usage.total_tokens == 9


async def test_a_call_is_added_to_the_file_without_writing_it_again(path):
    workflow = alone(RecordedChatClient(path, record=ScriptedChatClient(lambda _: "Né\u2028.")))
    await run_workflow(workflow, "One")
    path.write_bytes(path.read_bytes().replace(b"One", b"Uno"))
    await run_workflow(workflow, "Two")
    text = path.read_text(encoding="utf-8")
    assert "Uno" in text
    assert text == json.dumps(json.loads(text), indent=2, ensure_ascii=False) + "\n"

    for damage in (path.unlink, lambda: path.write_text("{}")):
        damage()
        await run_workflow(workflow, "Three")
    calls = json.loads(path.read_bytes())["calls"]
    said = [message["user"] for call in calls for message in call["request"]["messages"]]
    assert said == [["One"], ["Two"], ["Three"]]
    assert calls[3]["continues"] == {"call": 2, "messages": 1}


async def test_equal_requests_get_their_replies_in_order(path, run):
    recording = RecordedChatClient(
        path, record=ScriptedChatClient({Writer: [filtered("No"), "Yes \udce9"]})
    )
    for client in (lambda: recording, lambda: RecordedChatClient(path)):
        workflow = alone(client())
        failed = await failure_of(run(workflow, "Write."))
        assert (await run(workflow, previous=failed)).text == "Yes \udce9"


@pytest.fixture
async def old(path):
    await run_workflow(study(RecordedChatClient(path, record=model())), "Insects.")
    return path.read_bytes()


@pytest.mark.parametrize("ending", [ConnectionError("refused"), filtered("No")])
async def test_a_run_that_fails_leaves_the_old_recording(path, old, run, ending):
    def write(_):
        assert path.read_bytes() == old  # So a process that is killed here loses nothing.
        return endings.pop(0)

    endings = [ending, "Bye."]
    flaky = ScriptedChatClient({Planner: [Plan(topics=["x"])], Researcher: ["X."], Writer: write})
    workflow = study(RecordedChatClient(path, record=flaky))
    failed = await failure_of(run(workflow, "Letters."))
    assert path.read_bytes() == old

    assert (await run(workflow, previous=failed)).text == "Bye."
    assert b"Letters." in path.read_bytes()
    assert b"Insects." not in path.read_bytes()


@pytest.mark.parametrize("start", [run_workflow, lambda workflow, text: workflow.run(text)])
async def test_a_later_run_that_fails_brings_the_old_recording_back(path, old, start):
    client = RecordedChatClient(path, record=ScriptedChatClient({Writer: ["Hi.", OSError()]}))
    await start(alone(client), "One.")
    assert b"One." in path.read_bytes()
    await failure_of(start(alone(client), "Two."))
    assert path.read_bytes() == old


@pytest.mark.skipif(os.name != "posix", reason="file modes")
async def test_a_new_file_is_private_and_a_replaced_one_keeps_its_mode(path, old):
    assert path.stat().st_mode & 0o777 == 0o600
    path.chmod(0o640)
    await run_workflow(alone(RecordedChatClient(path, record=model())), "Write.")
    assert (path.read_bytes() != old, path.stat().st_mode & 0o777) == (True, 0o640)


async def test_a_recording_grows_in_step_with_the_conversation(path, run):
    async def talk(client, messages):
        result = None
        for number in range(messages):
            result = await run(alone(client), f"Message {number}.", previous=result)
        return [message.text for message in result.history]

    echo = ScriptedChatClient(lambda request: request.messages[-1].text * 20)
    sizes = []
    for messages in (3, 30):
        said = await talk(RecordedChatClient(path, record=echo), messages)
        sizes.append(path.stat().st_size)
    assert sizes[1] < 15 * sizes[0]
    assert await talk(RecordedChatClient(path), 30) == said


async def test_a_replay_shows_the_instructions_that_changed(path, run):
    def asking_for(unit, client):
        instructions = "Be polite and brief. " * 300 + f"Answer in {unit}."
        factory = WorkflowFactory(client, configure=lambda _: {"instructions": instructions})
        return factory.create_sequential_workflow(Writer)

    await run(asking_for("kilograms", RecordedChatClient(path, record=model())), "A ripe melon?")
    with pytest.raises(WorkflowRunError, match=r"\n-Answer in kilograms.*\n\+Answer in ounces"):
        await run(asking_for("ounces", RecordedChatClient(path)), "A ripe melon?")
    with pytest.raises(WorkflowRunError, match="A green melon"):
        await run(asking_for("kilograms", RecordedChatClient(path)), "A green melon?")


@pytest.mark.parametrize(
    ("damage", "problem"),
    [
        (lambda text: text[:200], "not valid JSON"),
        (lambda text: text.replace('"format": 1', '"format": 3'), "Upgrade"),
        (lambda text: text.replace('"bees"\n', "[" * 600 + "]" * 600), "more than 200 levels"),
        (
            lambda text: text.replace(
                '"reply"', '"continues": {"call": 9, "messages": 1}, "reply"'
            ),
            "call 0 continues messages that no earlier call has",
        ),
        (lambda _: (FIXTURE.parent / "result_v2/graph.json").read_text(), "is no recording"),
        (lambda text: text.replace('"reply"', '"answer"'), "'calls.0.reply' is missing"),
        (lambda text: text.replace('"call_id"', '"id"'), "'call_id' is missing"),
        (lambda _: json.dumps([]), "no format number"),
    ],
)
def test_a_damaged_recording_is_refused_at_once(tmp_path, damage, problem):
    path = tmp_path / "damaged.json"
    path.write_text(damage(FIXTURE.read_text()))
    with pytest.raises(FormatError, match=problem) as refusal:
        RecordedChatClient(path)
    assert str(path) in str(refusal.value)


def test_a_missing_recording_or_a_wrong_client_is_named(path):
    with pytest.raises(FileNotFoundError, match="no recording at"):
        RecordedChatClient(path)
    with pytest.raises(TypeError, match="record must be a chat client"):
        RecordedChatClient(path, record=True)
    with pytest.raises(TypeError, match="normalize must be a function"):
        RecordedChatClient(path, normalize=re.compile("secret"))

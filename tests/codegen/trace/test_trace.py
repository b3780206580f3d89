"""`needlr-gen trace`, on the stored results of real runs."""

import asyncio
import json
import re
from datetime import UTC, datetime, timedelta
from html.parser import HTMLParser

import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st

from needlr_codegen.cli.commands import main
from needlr_core import WorkflowResult, agent, delegates_to, handoffs_to, run_workflow, subworkflow
from needlr_core.testing import ScriptedChatClient, delegate, tool_call
from tests.support.graphs import broken, graph, node, step
from tests.support.projects import REPOSITORY
from tests.support.runs import failure_of

FIXTURES = REPOSITORY / "tests/fixtures"
NOON = datetime(2026, 1, 1, 12, tzinfo=UTC)
FORMATS = ["text", "html"]


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.bars, self.text = [], [], ""
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)
        if (attributes := dict(attrs)).get("class") == "bar":
            self.bars.append(tuple(map(float, re.findall(r"-?[\d.]+", attributes["style"]))))

    def handle_data(self, data):
        self.text += data


def invoke(path, style="text"):
    arguments = ["trace", str(path), "--format", style]
    return CliRunner().invoke(main, arguments, catch_exceptions=False, env={"COLUMNS": "100"})


@pytest.fixture(scope="module")
def trace(tmp_path_factory):
    path = tmp_path_factory.mktemp("trace") / "run.json"

    def trace(stored, style="text"):
        path.write_text(stored)
        done = invoke(path, style)
        assert done.exit_code == 0, done.output
        return done.stdout

    return trace


def turn(agent_id, start=0, seconds=1, tokens=0, **more):
    return {
        "agent_id": agent_id,
        "text": "",
        "started_at": (NOON + timedelta(seconds=start)).isoformat(),
        "duration": seconds,
        "usage": {"total_tokens": tokens},
        **more,
    }


def result(*turns, **more):
    """Result JSON with chosen times."""
    empty = {"history": [], "pending": [], "stopped_by": None, "cursor": None, "usage": {}}
    return json.dumps({"format": 2, "stop_reason": "completed", "turns": turns, **empty, **more})


def names(text):
    lines = text.split("\n\n")[0].splitlines()[1:]
    return [re.match(r" *\S+( \(.*\))?", line)[0] for line in lines if "  | " not in line]


@pytest.mark.parametrize("style", FORMATS)
@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("v1/condition", ["to Billing", "refund(number=7)", "KeywordTerminationCondition('DONE')"]),
        ("v1/failed", ["Stopped at Billing (unfinished).", "invoice 7: 49 EUR"]),
        ("v1/awaiting_approval", ["needs approval", "Stopped at Billing (waiting)."]),
        ("v2/graph", ["Which order?", "Stopped at Customer (waiting), Checker (waiting)."]),
        ("v2/handoff", ["refund(number=9)", "refund(number=4)"]),
    ],
)
def test_it_reads_every_stored_format(trace, name, expected, style):
    output = trace((FIXTURES / f"result_{name}.json").read_text(), style)
    text = Page(output).text if style == "html" else output
    assert [each for each in expected if each not in text] == []


def test_unfinished_work_is_nested_under_its_caller(trace):
    assert names(trace((FIXTURES / "result_v2/graph.json").read_text())) == [
        "greet",
        "Boss (unfinished)",
        "  Customer (waiting)",
        "  Pricing (unfinished)",
        "    Pricer",
        "    Checker (waiting)",
    ]


def test_nested_turns_follow_their_caller_and_are_not_its_own_time(trace):
    text = trace(
        result(
            turn("Clerk", 2, 1, parent="Expert"),
            turn("Expert", 1, 4, parent="Boss"),
            turn("Clerk", 1, 2, parent="Boss"),
            turn("Boss", 0, 10, tokens=7),
            turn("Clerk", 10, 1, parent="Closer"),
            usage={"total_tokens": 12},
        )
    )
    nested = ["Boss", "  Expert", "    Clerk", "  Clerk", "Closer (unfinished)", "  Clerk"]
    assert names(text) == nested
    assert re.search(r"Boss +1 +6.0 s +7 .*\nClerk +3 +4.0 s .*\nExpert +1 +3.0 s", text)
    assert re.search(r"\(other\) .* 5 ", text)


def test_a_caller_with_no_turn_stays_in_the_subworkflow_that_a_condition_ended(trace):
    inner = [turn("Planner", parent="Inner"), turn("Checker", parent="Writer")]
    text = trace(result(*inner, turn("Inner")))
    assert names(text) == ["Inner", "  Planner", "  Writer (unfinished)", "    Checker"]
    assert "Stopped" not in text


def test_it_shows_notes_rounds_items_and_errors(trace):
    text = trace(
        result(
            turn("Writer", handoff_to="Critic", handoff_note="Check the dates."),
            turn("Writer", round=2),
            turn("Reader", item=0, error="Reader failed with OSError: down"),
        )
    )
    assert names(text) == ["Writer (round 1)", "Writer (round 2)", "Reader (item 0, failed)"]
    assert "handoff: to Critic: Check the dates." in text
    assert "error: Reader failed with OSError: down" in text


async def test_parallel_turns_overlap(trace):
    both = asyncio.Barrier(2)
    start = step("start")
    left, right = (step(name, both.wait, after=start) for name in ("left", "right"))
    stored = (await run_workflow(graph(start, left, right), "Go")).to_json()
    _, one, other = Page(trace(stored, "html")).bars
    assert max(one[0], other[0]) < min(sum(one), sum(other))


async def test_a_failed_run_says_where_and_why(trace):
    start = step("start")
    failed = await failure_of(run_workflow(graph(start, step("save", broken, after=start)), "Go"))
    text = trace(failed.to_json())
    assert names(text) == ["start", "save (failed)"]
    assert text.endswith("save failed with OSError: down\nStopped at save (failed).\n")
    without_message = json.loads(failed.to_json())
    del without_message["failure"]
    assert WorkflowResult.from_json(json.dumps(without_message)) == failed


async def test_a_run_that_fails_in_its_first_turn(trace, desk):
    client = ScriptedChatClient({"Triage": [OSError("down")]})
    failed = await failure_of(run_workflow(desk.handoff("Triage", client), "Hello"))
    assert "Stopped at Triage (failed)." in Page(trace(failed.to_json(), "html")).text


def test_a_long_pause_does_not_squash_the_bars(trace):
    stored = result(turn("Before", 0, 1), turn("After", 7201, 1))
    assert all(width > 45 for _, width in Page(trace(stored, "html")).bars)
    assert "2.0 s, and 2 h 0 min in 1 pause" in trace(stored)


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.floats(0, 1e5), st.floats(0, 100)), max_size=8))
def test_bars_stay_on_the_axis_and_in_order(trace, times):
    stored = result(*(turn("A", *each) for each in sorted(times)))
    bars = Page(trace(stored, "html")).bars
    assert len(bars) == len(times)
    assert all(left >= 0 and width >= 0 and left + width < 100.01 for left, width in bars)
    assert [left for left, _ in bars] == sorted(left for left, _ in bars)


def test_a_models_text_stays_text(trace):
    def stored(text):
        call = {"name": text, "arguments": {text: text}, "result": text}
        fields = dict.fromkeys(["text", "handoff_to", "handoff_note", "error", "model"], text)
        return result(turn(text, tool_calls=[call], **fields), failure=text)

    odd = '"><script>x</script>[red]\x1b[2J\x9b\r\n{{ 7 }}é'
    html = trace(stored(odd), "html")
    assert Page(html).tags == Page(trace(stored("plain"), "html")).tags
    assert "<script>x</script>[red]" in Page(html).text
    assert not re.search(r"[^\n -~]|src=|url\(|https?:", html)
    text = trace(stored(odd))
    assert r"[red]\x1b[2J" in text
    assert all(line.isprintable() for line in text.split("\n"))


def test_emoji_and_other_scripts_stay_readable(trace):
    text = "\U0001f469\u200d\U0001f4bb \u0645\u06cc\u200c\u0634\u0648\u062f"
    assert f"said: {text}" in trace(result(turn("A", text=text)))


def test_any_date_has_a_place_on_the_axis(trace):
    assert names(trace(result(turn("A", started_at="0001-01-01T00:00:00")))) == ["A"]


def test_a_thousand_turns(trace):
    stored = result(*(turn("Reader", each, item=each, text="word " * 99) for each in range(1000)))
    text = trace(stored)
    assert len(names(text)) == len(Page(trace(stored, "html")).bars) == 1000
    assert max(map(len, text.splitlines())) <= 100


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "No such file"),
        (b"", "not valid JSON"),
        (b"\xff\xfe\x00", "not valid JSON"),
        (b"[]", "workflow result"),
        (result(format=99).encode(), "99"),
        (result({"agent_id": 7}).encode(), "agent_id"),
        (result(turn("A", seconds=float("nan"))).encode(), "damaged"),
    ],
)
def test_a_bad_file_gets_one_message(tmp_path, content, cause):
    path = tmp_path / "run.json"
    if content is not None:
        path.write_bytes(content)
    done = invoke(path)
    assert (done.exit_code, done.stdout) == (2, "")
    [line] = done.stderr.splitlines()
    assert line.startswith(f"Cannot trace {path}: ")
    assert cause in line


async def test_the_calls_of_an_earlier_try_are_shown(trace):
    def pay() -> str:
        return "Receipt 81"

    reporter = agent(type("Reporter", (), {}))
    payer = agent(tools=[pay])(handoffs_to(reporter)(type("Payer", (), {})))
    payment = subworkflow(handoff=payer, output_from=reporter)(node()(type("Payment", (), {})))
    client = ScriptedChatClient({payer: [tool_call("pay"), "I forgot to hand off."]})
    failed = await failure_of(run_workflow(graph(payer, reporter, payment, client=client), "Go."))
    assert "Receipt 81" in trace(failed.to_json(), "html")


async def test_the_calls_of_a_failed_delegate_are_shown(trace):
    def pay() -> str:
        return "Receipt 81"

    payer = agent(tools=[pay])(type("Payer", (), {}))
    clerk = agent(delegates_to(payer)(node(optional=True)(type("Clerk", (), {}))))
    script = {clerk: [delegate(payer, "Pay.")], payer: [tool_call("pay"), OSError("down")]}
    result = await run_workflow(graph(payer, clerk, client=ScriptedChatClient(script)), "Go.")
    assert "Receipt 81" in trace(result.to_json(), "html")


def timed_call(name, start, seconds, **more):
    began = (NOON + timedelta(seconds=start)).isoformat()
    return {"name": name, "started_at": began, "duration": seconds, **more}


def test_each_call_has_a_bar_and_a_failed_one_is_marked(trace):
    calls = [timed_call("look", 0, 5), timed_call("pay", 5, 5, failed=True), {"name": "old"}]
    stored = result(turn("A", seconds=10, tool_calls=calls))
    look, pay = re.findall(r"  \| (?!tool:).*", trace(stored))
    assert re.fullmatch(r"  \| look +0.0 ms +5.0 s +━{25}·{25}", look)
    assert re.fullmatch(r"  \| pay \(failed\) +5.0 s +5.0 s +·{25}x{25}", pay)
    marks = re.findall(r'class="(mark.*?)" style="(.*?)"', trace(stored, "html"))
    assert set(marks) == {
        ("mark", "left:0.000%;width:50.000%"),
        ("mark failed", "left:50.000%;width:50.000%"),
    }


@pytest.mark.parametrize("wait", [2, 3600])
def test_an_approved_call_comes_after_the_pause_and_counts_once(trace, wait):
    text = trace(result(turn("A", seconds=6, tool_calls=[timed_call("pay", 1 + wait, 5)])))
    assert re.search(r"\| pay +1.0 s +5.0 s +·+/·*━+\n", text)
    assert re.search(r"6.0 s, and (2.0 s|1 h 0 min) in 1 pause", text)


def test_a_call_of_endless_length_is_damage(tmp_path):
    (path := tmp_path / "run.json").write_text(
        result(turn("A", tool_calls=[timed_call("pay", 0, 1e300)]))
    )
    done = invoke(path)
    assert (done.exit_code, "pay took 1e+300 s" in done.output) == (2, True)

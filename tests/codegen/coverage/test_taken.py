"""What counts as taken, for each kind of link."""

from decimal import Decimal

import pytest

from needlr_codegen.coverage.report import report_on
from needlr_core import WorkflowResult, run_workflow
from needlr_core.testing import ScriptedChatClient, delegate, handoff
from needlr_core.topology import links


@pytest.fixture
def report(project, monkeypatch):
    """Turns the measurement on, and gives the report on what the test has taken so far."""
    monkeypatch.setattr(links, "taken", set())
    monkeypatch.chdir(project.root)
    return lambda required=None: report_on([project.root], links.taken, required)


@pytest.fixture
def missing(report):
    def missing():
        lines = report().lines
        assert any(line.startswith("TOTAL") for line in lines), lines
        return [line.removeprefix("shop/agents.py:") for line in lines if ".py:" in line]

    return missing


TEAM = """
@agent(name="front")
@handoffs_to("B")
@delegates_to("C")
@group_chat_moderator("chat")
class A: ...
@agent()
@group_chat_member("chat")
@handoffs_to("C")
class B: ...
@agent()
@group_chat_member("chat")
class C: ...
"""


async def test_a_handoff_counts_in_any_workflow_and_a_pick_is_no_handoff(declare, missing, run):
    app = declare(TEAM)
    script = {"front": [handoff("B"), "Done."], "B": ["Hi."]}
    await run(app.chat("chat", ScriptedChatClient(script)), "Go")
    await run(app.handoff("B", ScriptedChatClient({"B": [handoff("C")], "C": ["Hi."]})), "Go")
    assert missing() == [
        "3: handoff A -> B",
        "4: delegation A -> C",
        "12: edge A -> C in group chat 'chat'",
    ]


async def test_a_handoff_that_is_out_of_turns_is_not_taken(declare, missing):
    client = ScriptedChatClient({"B": [handoff("C")]})
    await run_workflow(declare(TEAM).handoff("B", client, max_iterations=1), "Go")
    assert "9: handoff B -> C" in missing()


async def test_each_stage_and_each_condition_counts_apart(declare, missing):
    app = declare("""
        @agent()
        @sequence_member("p", 1)
        @sequence_member("p", 3)
        class A: ...
        @agent()
        @sequence_member("p", 2)
        @sequence_member("p", 4)
        @agent_termination_condition(KeywordTerminationCondition, "STOP")
        @workflow_run_termination_condition(KeywordTerminationCondition, "STOP")
        class B: ...
    """)
    await run_workflow(app.pipeline("p", ScriptedChatClient({"A": ["a"], "B": ["STOP"]})), "Go")
    assert [line.split(":")[0] for line in missing()] == ["4", "8", "9"]


async def test_nested_work_counts(declare, missing):
    app = declare("""
        @agent()
        @delegates_to("Team")
        class Boss: ...
        @subworkflow(handoff="A")
        class Team: ...
        @agent()
        @handoffs_to("B")
        class A: ...
        @agent()
        @delegates_to("C")
        class B: ...
        @agent()
        @workflow_run_termination_condition(KeywordTerminationCondition, "STOP")
        class C: ...
    """)
    assert len(missing()) == 4
    script = {
        "Boss": [delegate("Team", "Work."), "Done."],
        "A": [handoff("B")],
        "B": [delegate("C", "Help.")],
        "C": ["STOP"],
    }
    await run_workflow(app.delegation("Boss", ScriptedChatClient(script)), "Go")
    assert missing() == []


GRAPH = """
@graph_node("g")
def start(text: str) -> str: return text
@graph_node("g", after=edge_from(start).when(lambda text: text == "yes"))
def yes() -> str: return "yes"
@graph_node("g", after=edge_from(start).otherwise())
def no() -> str: return "no"
@graph_node("g", after=edge_from(start).each(lambda text: text.split()[1:]))
def word(item: str) -> str: return item
@graph_node("g", join="all", after=[
    yes,
    word,
])
def both() -> str: return "both"
"""


@pytest.mark.parametrize(
    ("message", "lines"),
    [("yes", ["6", "8"]), ("no", ["4", "8", "11", "12"]), ("no more", ["4", "11", "12"])],
)
async def test_an_edge_counts_if_it_starts_its_target(declare, missing, message, lines):
    await run_workflow(declare(GRAPH).graph("g", ScriptedChatClient({})), message)
    assert [line.split(":")[0] for line in missing()] == lines


async def test_only_the_winner_of_a_race_counts(declare, missing):
    app = declare("""
        import asyncio
        @graph_node("g")
        async def fast() -> str: return "fast"
        @graph_node("g")
        async def slow() -> str: return await asyncio.Future()
        @graph_node("g", after=[fast, slow], join="race")
        def first() -> str: return "first"
    """)
    await run_workflow(app.graph("g", ScriptedChatClient({})), "Go")
    assert missing() == ["7: edge slow -> first in graph 'g'"]


@pytest.mark.parametrize(("rounds", "count"), [(1, 1), (2, 0)])
async def test_a_loop_counts_if_another_round_starts(declare, missing, rounds, count):
    app = declare(f"""
        @graph_node("g")
        def start() -> str: return "start"
        @graph_node("g", after=start)
        def head() -> str: return "head"
        @graph_node("g", after=head)
        @loops_to("g", head, when=lambda text: True, max_rounds={rounds})
        def tail() -> str: return "tail"
    """)
    await run_workflow(app.graph("g", ScriptedChatClient({})), "Go")
    assert [line.split(" in ")[0] for line in missing()] == ["7: loop tail -> head"] * count


async def test_a_resumed_run_counts_only_what_follows_the_pause(declare, missing):
    app = declare("""
        @graph_node("g")
        def start() -> str: return "start"
        @human()
        @graph_node("g", after=start)
        class Editor: ...
        @graph_node("g", after=Editor)
        def end() -> str: return "end"
    """)
    workflow = app.graph("g", ScriptedChatClient({}))
    paused = WorkflowResult.from_json((await run_workflow(workflow, "Go")).to_json())
    links.taken.clear()
    await run_workflow(workflow, previous=paused, answers={paused.questions[0].id: "Fine."})
    assert missing() == ["5: edge start -> Editor in graph 'g'"]


async def test_a_share_is_never_rounded_up(project, report):
    project.declare(
        "".join(f'@agent()\n@handoffs_to("A{n + 1}")\nclass A{n}: ...\n' for n in range(250))
        + "@agent()\nclass A250: ..."
    )
    refs = [links.ClassRef("shop.agents", f"A{n}") for n in range(250)]
    links.taken.update(links.Link(links.LinkKind.HANDOFF, *refs[n : n + 2]) for n in range(249))
    failed = report(Decimal(100))
    assert (failed.fails, failed.lines[4].split()) == (True, ["TOTAL", "250", "1", "99%"])
    assert failed.verdict.endswith("not reached. Total: 99.60%")
    assert not report(Decimal("99.6")).fails


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({}, "No handoff, delegation, edge, loop or stop condition is declared"),
        ({"shop/agents.py": "from needlr_core import *" + TEAM + "def ("}, "NDL001"),
        ({"pyproject.toml": "[tool.needlr]\npath = 1"}, "unknown key 'path'"),
    ],
)
def test_with_errors_or_nothing_declared_there_is_no_share(project, report, files, message):
    project.write(files)
    text = "\n".join(report().lines)
    assert message in text
    assert "%" not in text
    assert (report().fails, report(Decimal(1)).fails) == (False, True)

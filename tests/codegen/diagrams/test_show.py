import json
import re

import pytest

from tests.support.runs import DESK

TOOLS = "  Billing uses find_invoice\n  Billing uses refund [needs approval]"
STOP = '@agent_termination_condition(KeywordTerminationCondition, "OK", whole_line=flag())\n'


def test_text(project):
    project.declare(DESK.replace("class Tech", STOP + "class Tech"))
    assert project.gen("show").stdout.split("\n\n") == [
        "Triage, Billing (handoff)\n"
        "  starts at Triage: create_triage_handoff_workflow\n"
        "  starts at Billing: create_billing_handoff_workflow\n"
        f"  Triage -> Billing: Money matters\n  Triage -> Tech\n  Billing -> Triage\n{TOOLS}",
        "desk (group chat): create_desk_group_chat_workflow\n  1. Triage\n  2. Billing\n  3. Tech\n"
        f"{TOOLS}\n  Tech stops it on KeywordTerminationCondition('OK', whole_line=...)",
        "desk (pipeline): create_desk_sequential_workflow\n  1. Triage\n  2. Billing\n  3. Tech\n"
        f"{TOOLS}\n",
    ]
    assert not (project.root / "shop/needlr_generated.py").exists()


def test_mermaid_has_one_diagram_for_each_workflow_with_its_declared_edges(project):
    text = project.declare(DESK).gen("show", "--format", "mermaid").stdout
    diagrams = re.findall(r"```mermaid\nflowchart LR\n(.*?)```", text, re.DOTALL)
    assert [diagram.count("-->") for diagram in diagrams] == [3, 3, 2]
    assert 'n0 -->|"Money matters"| n1' in diagrams[0]
    assert re.findall(r"<b>(\w+)</b><br><i>can start here", diagrams[0]) == ["Triage", "Billing"]


def test_json_keeps_an_entry_for_each_helper_of_a_merged_diagram(project):
    workflows = json.loads(project.declare(DESK).gen("show", "--format=json").stdout)["workflows"]
    assert [found["name"] for found in workflows] == ["Billing", "Triage", "desk", "desk"]


def test_a_users_text_stays_text(project):
    hostile = 'end"] --> x\n<img src=x> `**b**` #35; %%{init}%% | \x1b[2J ```'
    project.declare(
        f"@agent(name={hostile!r})\nclass B: ...\n"
        f"@agent\n@handoffs_to(B, {hostile!r})\n@sequence_member({hostile!r}, 1)\nclass A: ..."
    )
    mermaid = project.gen("show", "--format", "mermaid").stdout
    for label in re.findall('"(.*?)"', mermaid):
        assert re.fullmatch(r"([A-Za-z0-9 ,.-]|#\d+;|</?[bi]>|<br>)+", label)
    assert (mermaid.count("-->"), mermaid.count("```")) == (1, 4)
    assert "\x1b" not in project.gen("show").stdout
    shown = json.loads(project.gen("show", "--format", "json").stdout)
    assert shown["workflows"][0]["edges"] == [{"source": "A", "target": hostile, "reason": hostile}]


@pytest.mark.parametrize(
    ("name", "helper"),
    [
        ("Triage", "create_triage_handoff_workflow"),
        ("create_desk_sequential_workflow", "create_desk_sequential_workflow"),
    ],
)
def test_one_workflow_by_its_name_or_its_helper(project, name, helper):
    shown = project.declare(DESK).gen("show", "--format=json", "--workflow", name).stdout
    assert [each["helper"] for each in json.loads(shown)["workflows"]] == [helper]


@pytest.mark.parametrize(
    ("name", "advice"),
    [
        ("triag", "did you mean 'Triage'? Known: 'Billing', 'Triage', 'desk'"),
        ("create_triage_workflow", "did you mean 'create_triage_handoff_workflow'?"),
        ("desk", "create_desk_group_chat_workflow or create_desk_sequential_workflow"),
        ("\x1b[2J", "No workflow is named '\\x1b[2J'"),
    ],
)
def test_an_unknown_or_ambiguous_workflow_is_an_error_with_advice(project, name, advice):
    run = project.declare(DESK).gen("show", "--workflow", name)
    assert (run.exit_code, run.stdout) == (2, "")
    assert advice in run.stderr


def test_a_path_tells_apart_the_workflows_of_two_packages(project):
    source = (
        "from needlr_core import *\n@agent\nclass B: ...\n@agent\n@handoffs_to(B)\nclass A: ..."
    )
    project.write({"one/__init__.py": source, "two/__init__.py": source})
    assert "(with two.A). Give" in project.gen("show", "--workflow=A").stderr
    assert '"two.A"' in project.gen("show", "--workflow=A", "--format=json", "two").stdout


GRAPH = """
class Plan: ...
@agent
@graph_node("g", route="first")
class Planner(Returns[Plan]): ...
@agent(name="Fast")
@graph_node("g", after=edge_from(Planner).when(lambda plan: plan.easy, order=2), optional=True)
class Quick: ...
@graph_node("g", after=edge_from(Planner).otherwise(), repeatable=True)
def slow() -> "list[int]": ...
@graph_node("g", after=edge_from(slow).each(sorted))
async def square(number: int) -> int | None: ...
@agent
@graph_node("g", after=[square, Quick], join="race", sees=Planner, answer=True)
@loops_to("g", when=lambda text: not text, max_rounds=3)
class Writer: ...
"""


def test_a_graph_as_text(project):
    assert project.declare(GRAPH).gen("show").stdout.splitlines() == [
        "g (graph): create_g_graph_workflow",
        "  Planner gives Plan [route: first]",
        "  Fast gives str [optional]",
        "    after Planner, when plan.easy (order 2)",
        "  slow() gives list[int] [repeatable]",
        "    after Planner, otherwise",
        "  square() gives int | None",
        "    after slow, for each of sorted",
        "  Writer gives str [join: race, answer]",
        "    after square",
        "    after Fast",
        "    loops to Writer, when not text",
        "    sees Planner",
    ]


def test_a_graph_as_mermaid(project):
    lines = project.declare(GRAPH).gen("show", "--format=mermaid").stdout.splitlines()
    assert set(map(str.strip, lines)) >= {
        'n1("<b>Fast</b><br>gives str<br><i>optional</i>")',
        'n2[["<b>slow()</b><br>gives list#91;int#93;<br><i>repeatable</i>"]]',
        'n0 -->|"otherwise"| n2',
        'n2 ==>|"for each of sorted"| n3',
        'n4 -.->|"when not text"| n4',
        "style n1 stroke-dasharray:5 4",
        "style n4 stroke-width:3px",
    }


def test_a_users_text_stays_text_in_a_graph(project):
    hostile = repr('end"] --> x\n<img src=x> `**b**` %%{init}%% | \x1b[2J').replace("\\x1b", "\x1b")
    source = GRAPH.replace('"Fast"', hostile).replace("plan.easy", hostile)
    project.declare(source.replace('"list[int]"', hostile).replace('"g"', hostile))
    mermaid = project.gen("show", "--format=mermaid").stdout
    for label in re.findall('"(.*?)"', mermaid):
        assert re.fullmatch(r"([A-Za-z0-9 ,.-]|#\d+;|</?[bi]>|<br>|\(\))+", label)
    assert (mermaid.count("-->"), mermaid.count("```")) == (4, 2)
    assert "\x1b" not in project.gen("show").stdout

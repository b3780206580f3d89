"""How `needlr-gen` reads and shows delegates, people, moderators and subworkflows."""

import importlib
import json
import re
import shutil

import pytest

from tests.support.projects import REPOSITORY

PIPELINE = '@agent\n@sequence_member("news", 1)\nclass Writer: ...\n'
INNER = '@graph_node("g")\nclass Inner: ...'


@pytest.fixture
def claims(project):
    shutil.copytree(REPOSITORY / "tests/cases/claims", project.root, dirs_exist_ok=True)
    return project


def shown(project, workflow, style):
    result = project.gen("show", "--workflow", workflow, "--format", style)
    assert result.exit_code == 0, result.output
    return result.stdout


@pytest.mark.parametrize(
    ("source", "code", "pointed_at"),
    [
        ('@agent\n@delegates_to(reason="x", target="Nobody")\nclass A: ...', "NDL101", '"Nobody")'),
        ("@agent\n@delegates_to(Later)\nclass A: ...\nclass Later: ...", "NDL104", "Later)"),
        ('@agent\n@delegates_to("A")\nclass A: ...', "NDL136", '"A")'),
        (
            '@agent\n@delegates_to("Writer")\n@delegates_to(Writer)\nclass A: ...',
            "NDL137",
            "Writer)",
        ),
        ("@human\n@delegates_to(Writer)\nclass A: ...", "NDL139", "@delegates_to(Writer)"),
        ("@agent\n@handoffs_to(Writer, with_note=1)\nclass A: ...", "NDL203", "1)"),
        ('@human(name=3)\n@sequence_member("news", 2)\nclass A: ...', "NDL203", "3)"),
        ('@agent\n@group_chat_moderator("chta")\nclass A: ...', "NDL146", '"chta")'),
        (f"@subworkflow\n{INNER}", "NDL203", "@subworkflow"),
        (f"@subworkflow()\n{INNER}", "NDL140", "@subworkflow()"),
        (f"@subworkflow(max_iterations=any(), pipeline=3)\n{INNER}", "NDL203", "3)"),
        (f'@subworkflow(graph=None, pipeline="new")\n{INNER}', "NDL141", '"new")'),
        (f"@subworkflow(handoff=Writer)\n{INNER}", "NDL141", "Writer)"),
        (f'@subworkflow(output_from="W", handoff="X")\n{INNER}', "NDL101", '"X")'),
        (f'@subworkflow(pipeline="news", output_from="W")\n{INNER}', "NDL142", '"W")'),
        (f'@subworkflow(graph="g")\n{INNER}', "NDL136", '"g")'),
    ],
)
def test_a_mistake_is_reported_once_at_its_argument_also_from_the_cache(
    project, source, code, pointed_at
):
    project.declare(PIPELINE + source)
    (problem,) = [each for each in project.problems() if each["severity"] == "error"]
    line = project.read(problem["path"]).splitlines()[problem["line"] - 1]
    assert (problem["code"], line[problem["column"] - 1 :]) == (code, pointed_at)

    project.write({"other.py": ""})  # So that the files' summaries are used, and not the result.
    assert problem in project.problems()


@pytest.mark.parametrize(
    "source",
    [
        '@agent\n@delegates_to("Hidden")\nclass A: ...',
        '@agent\n@group_chat_moderator("Hidden")\nclass A: ...',
        f'@subworkflow(pipeline="Hidden")\n{INNER}',
        f'@subworkflow(pipeline="news", output_from="Hidden")\n{INNER}',
    ],
)
def test_a_name_in_a_broken_file_is_not_reported_as_missing(project, source):
    project.declare(PIPELINE + source).declare("@agent\nclass Hidden(: ...", "shop/broken.py")
    assert [path for _, path, _ in project.errors()] == ["shop/broken.py"]


def test_delegates_that_make_modules_import_each_other_in_a_ring(project):
    for name, other in ("ab", "bc", "ca"):
        link = "@subworkflow(handoff={})" if name == "a" else "@agent\n@delegates_to({})"
        source = f"from .{other} import {other.upper()}\n{link}\nclass {name.upper()}: ..."
        project.declare(source.format(other.upper()), f"shop/{name}.py")
    hints = [each["hint"] for each in project.problems() if each["code"] == "NDL104"]
    assert hints == ["quote the name; a string target may be defined anywhere"] * 3


def test_text(claims):
    assert shown(claims, "Reception", "text").splitlines()[1:] == [
        "  Reception -> HandlerAgent: A new claim",
        "  Reception -> Customer [with a note]: A complaint",
        "  HandlerAgent delegates to Assessment: To value the damage",
        "  HandlerAgent delegates to Customer: For a missing fact",
        "  Customer is a person",
        "  Assessment is the group chat assessment, with the output of Chair",
    ]
    assert shown(claims, "assessment", "text").endswith("  Chair moderates\n  1. Surveyor\n")


def test_mermaid(claims):
    assert set(map(str.strip, shown(claims, "Reception", "mermaid").splitlines())) >= {
        'n2[/"<b>Customer</b><br><b>a person must answer</b>"\\]',
        'n0 -->|"A complaint<br><i>with a note</i>"| n2',
        'd0{{"<b>Assessment</b><br><i>the group chat assessment, with the output of Chair</i>"}}',
        'n1 -.-o|"<i>delegates</i><br>To value the damage"| d0',
        'n1 -.-o|"<i>delegates</i><br>For a missing fact"| n2',
    }
    assert 'n0(["<b>Chair</b><br><i>moderator</i><br><i>starts here</i>"])' in shown(
        claims, "assessment", "mermaid"
    )


def test_json(claims):
    (handoff,) = json.loads(shown(claims, "Reception", "json"))["workflows"]
    assert [each.get("human") for each in handoff["agents"]] == [None, None, True]
    assert [each.get("with_note") for each in handoff["edges"]] == [None, True]
    assert handoff["delegates"] == [
        {
            "id": "Assessment",
            "class": "claims.assessment.Assessment",
            "subworkflow": {"kind": "group_chat", "name": "assessment", "output_from": "Chair"},
        }
    ]
    assert [each["target"] for each in handoff["delegations"]] == ["Assessment", "Customer"]
    (chat,) = json.loads(shown(claims, "assessment", "json"))["workflows"]
    assert [each.get("moderator") for each in chat["agents"]] == [True, None]


def test_a_subworkflow_that_starts_outside_the_project(project):
    project.declare(f"from vendor import Desk\n@subworkflow(handoff=Desk)\n{INNER}")
    assert "  Inner is a subworkflow\n" in shown(project, "g", "text")
    (graph,) = json.loads(shown(project, "g", "json"))["workflows"]
    assert graph["agents"][0]["subworkflow"] == {"kind": None, "name": None, "output_from": None}


@pytest.mark.parametrize(
    ("front", "inner", "workflow"),
    [
        ('@sequence_member("desk", 1)', '@sequence_member("desk", 2)', "desk"),
        ('@group_chat_member("desk")', '@group_chat_member("desk")', "desk"),
        ('@handoffs_to("Inner")', "", "Front"),
    ],
)
def test_a_subworkflow_in_a_conversation_is_shown(project, front, inner, workflow):
    project.declare(
        f"{PIPELINE}@agent\n{front}\nclass Front: ...\n"
        f'@subworkflow(pipeline="news")\n{inner}\nclass Inner: ...'
    )
    for style in ("text", "mermaid", "json"):
        assert "news" in shown(project, workflow, style)


def test_the_user_is_shown(project):
    project.declare('@human(is_user=True)\n@sequence_member("ask", 1)\nclass Caller: ...')
    assert "  Caller is the user\n" in shown(project, "ask", "text")
    assert "<b>the user must answer</b>" in shown(project, "ask", "mermaid")
    (pipeline,) = json.loads(shown(project, "ask", "json"))["workflows"]
    assert pipeline["agents"][0]["is_user"] is True


def test_a_question_and_previous_only_are_shown(project):
    project.declare(
        '@human(asks="Why <b>?")\n@graph_node("g", previous_only=True)\nclass Boss: ...'
    )
    text = shown(project, "g", "text")
    assert "  Boss gives str [previous only]\n  Boss is a person, who is asked: Why <b>?" in text
    assert "Why #60;b#62;" in shown(project, "g", "mermaid")
    (boss,) = json.loads(shown(project, "g", "json"))["workflows"][0]["agents"]
    assert (boss["asks"], boss["previous_only"]) == ("Why <b>?", True)


def test_a_users_text_stays_text(project):
    hostile = 'end"}} --> x\n<img src=x> """ \\] `**b**` %%{init}%% | \x1b[2J ```'
    project.declare(f"""
        TEXT = {hostile!r}
        @human(name=TEXT)
        @sequence_member(TEXT, 1)
        class Person: ...
        @subworkflow(pipeline=TEXT, output_from=Person)
        @graph_node("g")
        class Inner: ...
        @agent
        @graph_node("g", after=Inner)
        @delegates_to(Person, {hostile!r})
        class Lead: ...
    """)
    mermaid = shown(project, "g", "mermaid")
    for label in re.findall('"(.*?)"', mermaid):
        assert re.fullmatch(r"([A-Za-z0-9 ,.()-]|#\d+;|</?[bi]>|<br>)+", label)
    assert [mermaid.count(each) for each in ("-->", "-.-o", "}}", "```")] == [1, 1, 1, 2]
    assert "\x1b" not in shown(project, "g", "text")
    project.generate()
    generated = importlib.import_module("shop.needlr_generated")
    assert f"People: {hostile}." in generated.create_lead_delegation_workflow.__doc__


def test_editing_a_subworkflow_a_note_or_a_reason_makes_nothing_stale(claims):
    claims.edit("claims/assessment.py", "output_from=Chair", 'output_from="Surveyor"')
    claims.edit("claims/desk.py", ", with_note=True", "")
    claims.edit("claims/desk.py", '"To value the damage"', "reason()")
    assert claims.gen("check").exit_code == 0

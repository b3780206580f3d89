"""Small mistakes and accidents, and what `needlr-gen` makes of them."""

import pytest

from needlr_core import WorkflowFactory, agent, run_workflow
from needlr_core.testing import ScriptedChatClient
from tests.codegen.project.test_layouts import stage

NAMES = "class Names:\n    LINE = 'old'\n    OTHER = 'other'\n"
USE = "@agent\n@sequence_member(Names.LINE, 1)\nclass A: ...\n"


@pytest.mark.parametrize(
    "change",
    [
        "Names.LINE = 'new'",
        "Names.LINE += 'er'",
        "setattr(Names, 'LINE', 'new')",
        "Alias = Names\nAlias.LINE = 'new'",
        "def rename():\n    Names.LINE = 'new'\nrename()",
    ],
)
@pytest.mark.parametrize("in_home", [False, True])
def test_a_class_constant_that_is_set_again_is_not_misread(project, change, in_home):
    home, here = (change, "") if in_home else ("", change)
    project.write({"shop/names.py": NAMES + home})
    project.declare(f"from shop.names import Names\n{here}\n{USE}")
    assert [code for code, _, _ in project.errors()] == ["NDL201"]


def test_setting_another_constant_or_setting_it_later_changes_nothing(project):
    project.declare(f"{NAMES}Names.OTHER = 'new'\n{USE}Names.LINE = 'new'")
    assert project.workflows() == {"old": ["A"]}


@pytest.mark.parametrize(
    ("one", "other", "order", "warnings"),
    [
        ("payout", "payuot", 2, 1),
        ("payout", "payot", 2, 1),
        ("daily-news", "daily-newz", 2, 1),
        ("order", "orders", 1, 0),
        ("eu", "us", 2, 0),
        ("tier-1", "tier-2", 2, 0),
        ("team-a", "team-b", 2, 0),
        ("import", "export", 2, 0),
    ],
)
def test_a_misspelt_pipeline_name(project, one, other, order, warnings):
    project.declare(stage("A", one) + stage("B", other, order))
    assert project.generate().stderr.count(f"pipeline {other!r} has only") == warnings
    assert project.gen("check", "--strict").exit_code == 2 * warnings


@pytest.mark.parametrize(
    ("keyword", "hint"),
    [("model", "`configure`"), ("instruction", "`instructions`"), ("top_p", "`default_options`")],
)
def test_both_readers_say_what_replaces_an_unknown_keyword(project, keyword, hint):
    (problem,) = project.declare(stage().replace("@agent", f"@agent({keyword}='x')")).problems()
    assert hint in problem["hint"]
    with pytest.raises(TypeError, match=hint):
        agent(**{keyword: "x"})


async def test_running_an_agent_as_a_workflow_says_how_to():
    @agent
    class Writer: ...

    for given in (Writer, WorkflowFactory(ScriptedChatClient({})).create_agent(Writer)):
        with pytest.raises(TypeError, match="create_sequential_workflow"):
            await run_workflow(given, "Hello")


def test_a_reason_cannot_set_the_direction_of_a_diagram(project):
    project.declare("@agent\nclass B: ...\n@agent\n@handoffs_to(B, 'direction  TB')\nclass A: ...")
    assert "direction#32; TB" in project.gen("show", "--format=mermaid").stdout


def test_a_new_module_has_the_usual_mode_and_a_replaced_one_keeps_its_own(project):
    project.declare(stage()).generate()
    module = project.root / "shop/needlr_generated.py"
    assert module.stat().st_mode == (project.root / "shop/agents.py").stat().st_mode
    project.declare(stage().replace("class ", "class Renamed"))
    module.chmod(0o640)
    project.generate()
    assert ("Renamed" in module.read_text(), module.stat().st_mode & 0o777) == (True, 0o640)
    assert list(project.root.glob("shop/.*")) == []

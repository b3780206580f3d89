import importlib
import inspect
import shutil
import tempfile
import warnings
from pathlib import Path

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from needlr_core import WorkflowFactory
from needlr_core.testing import ScriptedChatClient
from tests.support.projects import REPOSITORY, Project
from tests.support.runs import DESK

OUTPUT = "shop/needlr_generated.py"


def stage(pipeline, name="Writer"):
    return f"@agent\n@sequence_member({pipeline!r}, 1)\nclass {name}: ...\n"


def helpers():
    return importlib.import_module("shop.needlr_generated")


@pytest.mark.parametrize(
    ("name", "stem"),
    [
        ("content-pipeline", "content_pipeline"),
        ("ContentPipeline", "content_pipeline"),
        ("docs.v2", "docs_v2"),
        ("審査", "審査"),
        ("return", "return"),
        ("2nd-line", "2nd_line"),
        ("  S3Upload__now! ", "s3_upload_now"),
        ("\ufb01le", "file"),
    ],
)
def test_pipeline_helper_names(project, name, stem):
    project.declare(stage(name)).generate()
    assert helpers().__all__ == [f"create_{stem}_sequential_workflow"]
    assert callable(getattr(helpers(), helpers().__all__[0]))


@pytest.mark.parametrize(
    ("decorator", "name", "stem"),
    [
        ("agent", "HTTPRouterAgent", "http_router"),
        ("agent", "Agent", "agent"),
        ("agent", "AgentAgent", "agent"),
        ("agent(name='Front Desk Agent')", "Triage", "front_desk"),
    ],
)
def test_handoff_helper_names(project, decorator, name, stem):
    project.declare(
        stage("news") + f"@{decorator}\n@handoffs_to(Writer)\nclass {name}: ..."
    ).generate()
    assert f"create_{stem}_handoff_workflow" in helpers().__all__


def test_helpers_have_the_promised_signatures_and_docstrings(project):
    project.declare(DESK).generate()
    chat, pipeline = (
        helpers().create_desk_group_chat_workflow,
        helpers().create_desk_sequential_workflow,
    )
    assert list(inspect.signature(chat).parameters) == ["factory", "max_iterations", "options"]
    assert (chat.__kwdefaults__, pipeline.__kwdefaults__) == (
        {"max_iterations": 10},
        {"previous_only": False},
    )
    assert "Triage, Billing, Tech" in chat.__doc__
    assert "Billing, Tech" in helpers().create_triage_handoff_workflow.__doc__


def test_a_class_whose_name_python_reads_as_a_keyword(project):
    wide_class = "".join(chr(ord(letter) + 0xFEE0) for letter in "class")
    project.declare(stage("news", wide_class)).generate()
    factory = WorkflowFactory(ScriptedChatClient({}), packages="shop")
    assert helpers().create_news_sequential_workflow(factory).name == "news pipeline"


@given(st.text(st.characters()))
@example('"""\\ \\N \\x \n\r {{ x }} {% y %} \' 🎉 \0 \u2028 \ud800"')
def test_any_name_reaches_the_factory_unchanged(text):
    name = f"x{text}"
    with tempfile.TemporaryDirectory() as folder, Project(Path(folder)).importable() as project:
        project.declare(stage(name).replace("@agent", f"@agent(name={name!r})")).generate(
            "--no-cache"
        )
        with warnings.catch_warnings(action="error"):
            (helper,) = [getattr(helpers(), each) for each in helpers().__all__]
            factory = WorkflowFactory(ScriptedChatClient({}), packages="shop")
            assert helper(factory).name == f"{name} pipeline"
            factory.validate()
        assert project.gen("check").exit_code == 0


def test_the_same_input_gives_the_same_bytes(tmp_path):
    outputs = set()
    for seed, order, cwd in [("1", "abc", "."), ("2", "cab", "shop"), ("3", "bca", ".")]:
        project = Project(tmp_path / seed)
        for name in order:
            source = (
                f"@agent\n@group_chat_member('é')\n@handoffs_to('Z')\nclass {name.upper()}: ..."
            )
            project.declare(source, f"shop/{name}.py")
        project.declare("@agent\nclass Z: ...", "shop/z.py")
        env = {"PYTHONHASHSEED": seed}
        if seed == "3":
            env |= {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
        for command in ("generate", "show"):
            done = project.python("-m", "needlr_codegen", command, env=env, cwd=project.root / cwd)
            assert done.returncode == 0, done.stderr
        outputs.add((project.root / OUTPUT).read_bytes())
    (output,) = outputs
    assert str(tmp_path).encode() not in output


def test_editing_what_does_not_shape_the_topology_makes_nothing_stale(project):
    project.declare(DESK).generate()
    project.edit("shop/agents.py", '"Money matters"', "open('reason').read()")
    project.edit("shop/agents.py", 'instructions="Tech."', "instructions=load(), tools=[*more]")
    condition = "@agent_termination_condition(make(), *words, **flags)"
    project.edit("shop/agents.py", "class Tech", f"\n\n{condition}\nclass Tech")
    assert project.gen("check").exit_code == 0


def test_a_packages_text_depends_on_its_own_declarations_alone(project):
    member = "@agent\n@group_chat_member('review')\nclass {}: ..."
    project.declare(member.format("A")).declare(member.format("B"), "audit/agents.py").generate()
    before = project.read()
    project.declare(member.format("C"), "audit/more.py").generate()
    assert project.read() == before
    assert "create_review_group_chat_workflow" in project.read("audit/needlr_generated.py")


def test_the_module_grows_linearly_even_for_a_ring_of_handoffs(project):
    sizes = []
    for count in (50, 100):
        link = "@agent\n@handoffs_to('A{:03}')\nclass A{:03}: ...\n"
        project.declare("".join(link.format((n + 1) % count, n) for n in range(count))).generate()
        sizes.append(len(project.read()))
    assert sizes[1] < 2 * sizes[0]


TYPED = """\
from typing import Any, assert_type
from collections.abc import Mapping
from needlr_core import *
from shop.needlr_generated import *
import solo_needlr_generated, empty_needlr_generated

@agent(instructions="Hi")
@handoffs_to("Other")
@agent_termination_condition(KeywordTerminationCondition, "OK", whole_line=True)
class Typed:
    size = 1

Plain = DeclaredWorkflow[MessageInput, str, Mapping[str, Any] | None]

assert_type(Typed.size, int)
agent_termination_condition(KeywordTerminationCondition, "OK", whole=True)  # wrong
agent_termination_condition(int)  # wrong

async def use(factory: WorkflowFactory) -> None:
    assert_type(create_desk_group_chat_workflow(factory, max_iterations=3), Plain)
    workflow = create_desk_sequential_workflow(factory, configure=lambda cls: {"instructions": ""})
    assert_type((await run_workflow(workflow, "Hi")).text, str)
    create_desk_group_chat_workflow(factory, max_iterations="3")  # wrong
    create_desk_sequential_workflow(factory, max_iterations=3)  # wrong
    create_triage_handoff_workflow(factory, termination_conditions=["DONE"])  # wrong
    create_triage_handoff_workflow("factory")  # wrong
    assert_type(create_plan_graph_workflow(factory, termination_conditions=[]), Plain)
    create_plan_graph_workflow(factory, max_iterations=3)  # wrong
    assert_type(create_lead_delegation_workflow(factory), Plain)
    create_lead_delegation_workflow(factory, max_iterations=3)  # wrong
"""


def test_mypy_accepts_the_modules_and_refuses_wrong_arguments(project):
    project.declare(DESK).write({"shop/__init__.py": ""}).declare(stage("news"), "solo.py")
    project.declare('@graph_node("plan")\ndef step() -> str:\n  return ""', "shop/steps.py")
    project.declare('@agent\n@delegates_to("Tech")\nclass Lead: ...', "shop/lead.py")
    project.declare(stage("old"), "empty.py").generate()
    project.write({"empty.py": ""}).generate()
    project.write({"use.py": TYPED})
    wrong = {("use.py", n) for n, line in enumerate(TYPED.splitlines(), 1) if "# wrong" in line}
    assert {each for each in project.type_errors() if each[0] != "shop/agents.py"} == wrong


def test_a_generated_module_of_format_2_is_used(project):
    shutil.copytree(REPOSITORY / "tests/cases/article/press", project.root / "press")
    fixture = REPOSITORY / "tests/fixtures/generated_v2.py.txt"
    shutil.copy(fixture, project.root / "press/needlr_generated.py")
    project.write({"press/unneeded.py": "raise AssertionError('reflected')"})
    generated = importlib.import_module("press.needlr_generated")
    factory = WorkflowFactory(ScriptedChatClient({}), packages="press")
    workflow = generated.create_article_graph_workflow(factory)
    assert workflow.executors.keys() >= {"Planner", "Researcher", "brief", "Critic", "publish"}


def test_a_generated_module_of_format_2_with_delegates_and_roles_is_used(project):
    shutil.copytree(REPOSITORY / "tests/cases/claims/claims", project.root / "claims")
    fixture = REPOSITORY / "tests/fixtures/generated_v2_team.py.txt"
    shutil.copy(fixture, project.root / "claims/needlr_generated.py")
    project.write({"claims/unneeded.py": "raise AssertionError('reflected')"})
    generated = importlib.import_module("claims.needlr_generated")
    factory = WorkflowFactory(ScriptedChatClient({}), packages="claims")
    assert generated.create_handler_delegation_workflow(factory).start_executor_id == "HandlerAgent"
    assert generated.create_assessment_group_chat_workflow(factory).start_executor_id == "Chair"

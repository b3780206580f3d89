"""Each rule's own examples are its tests."""

import importlib
import re

import pytest

from needlr_codegen.cli.explain import rules_page
from needlr_core import TopologyError, WorkflowFactory
from needlr_core.testing import ScriptedChatClient
from needlr_core.topology.rules import RULES
from tests.support.projects import PRELUDE, REPOSITORY

# Their examples are sketches; other files have the real thing.
SKETCHED = {"NDL002", "NDL003", "NDL006", "NDL152", "NDL306"}
FACTORY_ONLY = {"NDL115", "NDL116", "NDL117", "NDL118", "NDL122", "NDL150", "NDL151"}


def write_example(project, example):
    first, *rest = re.split(r"^# (\S+\.(?:py|toml))\n", example, flags=re.MULTILINE)
    files = {"shop/agents.py": first, **dict(zip(rest[::2], rest[1::2], strict=True))}
    project.write(
        {name: (PRELUDE if name.endswith(".py") else "") + text for name, text in files.items()}
    )


@pytest.mark.parametrize("code", sorted(RULES.keys() - SKETCHED - FACTORY_ONLY))
def test_the_scanner_reports_the_wrong_example(project, code):
    write_example(project, RULES[code].wrong)
    project.gen("generate")  # So that a missing module is not among the problems.
    problems = project.problems()
    found = {each["code"] for each in problems if each["severity"] == "error"}
    assert found == ({code} if RULES[code].is_error else set())
    assert code in {each["code"] for each in problems}
    assert project.gen("generate", "--strict").exit_code == 2


@pytest.mark.parametrize("code", sorted(RULES.keys() - SKETCHED))
def test_the_scanner_accepts_the_right_example(project, code):
    write_example(project, RULES[code].right)
    assert project.generate("--strict").stderr == ""


def reflect_on(project, example):
    declarations, call, arguments = example.partition("factory.")
    write_example(project, declarations)
    factory = WorkflowFactory(ScriptedChatClient({}), packages="shop")
    importlib.import_module("shop.agents")
    try:
        factory.validate()
        exec(call + arguments, {"factory": factory})
    except TopologyError as error:
        return set(error.codes)
    return set()


@pytest.mark.parametrize(
    "code", [code for code in RULES if code[3] == "1" and code not in {"NDL104", *SKETCHED}]
)
def test_the_factory_agrees(project, code):
    assert reflect_on(project, RULES[code].wrong) == {code}
    project.forget_modules()
    assert reflect_on(project, RULES[code].right) == set()


@pytest.mark.parametrize(("code", "error"), [("NDL104", NameError), ("NDL203", TypeError)])
def test_python_itself_rejects_these(project, code, error):
    with pytest.raises(error):
        reflect_on(project, RULES[code].wrong)


def test_explain_prints_the_rule(project):
    text = project.gen("explain", "ndl110").stdout
    assert RULES["NDL110"].wrong in text
    assert RULES["NDL110"].right in text
    assert project.gen("explain", "NDL999").exit_code == 2


def test_the_docs_page_is_fresh():
    assert (REPOSITORY / "docs/rules.md").read_text() == rules_page(), "run `make docs`"

"""Golden projects. Each is generated afresh, compared with its committed modules, and run."""

import json
import shutil
from pkgutil import resolve_name

import pytest

from needlr_core import WorkflowFactory, run_workflow
from needlr_core.testing import ScriptedChatClient, handoff
from tests.support.projects import REPOSITORY
from tests.support.runs import speakers

CASES = sorted(path.parent for path in REPOSITORY.glob("tests/cases/*/runs.json"))


def generated_in(folder):
    return {path.relative_to(folder): path.read_text() for path in folder.rglob("*_generated.py")}


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
async def test_a_golden_project(project, case):
    ignore = shutil.ignore_patterns("*_generated.py", ".needlr_cache")
    shutil.copytree(case, project.root, ignore=ignore, dirs_exist_ok=True)
    project.generate("--strict")
    assert generated_in(project.root) == generated_in(case), f"run `needlr-gen {case}`"

    runs = json.loads(project.read("runs.json"))
    for helper, expected in runs["speakers"].items():
        script = {name: [f"I am {name}."] * 2 for name in expected}
        script |= runs.get("replies", {})
        if "handoff" in helper:
            script[expected[0]] = [handoff(expected[1])]
        factory = WorkflowFactory(ScriptedChatClient(script), packages=runs["packages"])
        assert speakers(await run_workflow(resolve_name(helper)(factory), "Go")) == expected
        factory.validate()

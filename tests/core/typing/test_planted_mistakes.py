"""Each mistake in `press` is found at its line with no model call, and no right line is flagged.

The README's project is checked in the same run of each type checker.
"""

import json
import re
import shutil
import sys
from pathlib import Path

import pytest

from tests.support.projects import REPOSITORY, Project
from tests.test_docs import README, blocks_of, write_if_file

PRESS = Path(__file__).with_name("press")


def lines_marked(mark, name):
    lines = (PRESS / name).read_text(encoding="utf-8").splitlines()
    return {(f"press/{name}", at) for at, line in enumerate(lines, 1) if line.endswith(mark)}


@pytest.fixture
def press(project: Project):
    shutil.copytree(PRESS, project.root / "press", ignore=shutil.ignore_patterns("declarations.py"))
    for _, block in blocks_of(README):
        write_if_file(project, block)
    project.write({"shop/__init__.py": ""}).generate()
    return project


def test_both_type_checkers_find_each_mistake_and_nothing_else(press):
    wrong = lines_marked("# wrong", "app.py")
    assert len(wrong) >= 15
    from_mypy = press.mypy_output()
    (shown,) = [block for language, block in blocks_of(README) if language == "log"]
    assert " ".join(shown.split()) in " ".join(from_mypy.split())
    wrong |= places_in(shown)
    assert places_in(from_mypy) == wrong, from_mypy

    press.write({"pyrightconfig.json": json.dumps({"extraPaths": [str(REPOSITORY)]})})
    # With --outputjson, the launcher does not ask PyPI for a newer release.
    output = press.python("-m", "pyright", "--outputjson", "--pythonpath", sys.executable).stdout
    from_pyright = {
        (
            Path(found["file"]).relative_to(press.root).as_posix(),
            found["range"]["start"]["line"] + 1,
        )
        for found in json.loads(output)["generalDiagnostics"]
    }
    assert from_pyright == wrong, output


def places_in(output):
    return {(path, int(line)) for path, line in re.findall(r"(?m)^(\S+):(\d+): error", output)}


def test_check_finds_each_wrong_declaration(press):
    shutil.copy(PRESS / "declarations.py", press.root / "press")
    found = {(path, line) for _, path, line in press.errors() if "needlr_generated" not in path}
    assert found == lines_marked("# breaks a rule", "declarations.py")


def test_the_readme_shows_the_real_helper(press):
    (shown,) = [block for language, block in blocks_of(README) if language == "py"]
    assert set(shown.replace(" ...", "").splitlines()) <= set(press.read().splitlines())

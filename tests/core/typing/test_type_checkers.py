"""Both type checkers know the output of each node, and so catch mistakes in wiring a graph."""

import json
import re
import subprocess
import sys
from pathlib import Path

from tests.support.projects import REPOSITORY

SAMPLE = Path(__file__).with_name("article.py")
WRONG_LINES = {
    number
    for number, line in enumerate(SAMPLE.read_text(encoding="utf-8").splitlines(), 1)
    if line.endswith("# wrong")
}


def output_of_checker(*arguments):
    command = [sys.executable, "-m", *arguments, str(SAMPLE)]
    run = subprocess.run(command, cwd=REPOSITORY, capture_output=True, text=True, check=False)
    assert run.returncode == 1, run.stdout + run.stderr
    return run.stdout


def test_mypy_reports_the_wrong_lines_and_no_others():
    # It shares the cache of `make lint`, which has already read Agent Framework.
    output = output_of_checker("mypy", "--strict")
    lines = re.findall(r"article\.py:(\d+): error", output)
    assert set(map(int, lines)) == WRONG_LINES, output


def test_pyright_reports_the_wrong_lines_and_no_others():
    # With --outputjson, the launcher does not ask PyPI for a newer release.
    output = output_of_checker("pyright", "--outputjson", "--pythonpath", sys.executable)
    found = json.loads(output)["generalDiagnostics"]
    assert {each["range"]["start"]["line"] + 1 for each in found} == WRONG_LINES, output

import re
import shutil
import subprocess
import sys
from pathlib import Path

from tests.support.projects import REPOSITORY as ROOT

PACKAGES = ("needlr_core", "needlr_codegen")
MUST_HANDLE_A_KIND = {
    "needlr_codegen/diagrams/data.py",
    "needlr_codegen/diagrams/describe.py",
    "needlr_codegen/diagrams/mermaid.py",
    "needlr_codegen/diagrams/text.py",
    "needlr_codegen/generate/render.py",
    "needlr_core/runtime/build/engines.py",
    "needlr_core/runtime/conversation/routing.py",
    "needlr_core/topology/assemble.py",
    "needlr_core/topology/kinds.py",
    "needlr_core/topology/naming.py",
}


def test_mypy_points_at_every_module_that_must_handle_a_new_kind(tmp_path):
    for package in PACKAGES:
        shutil.copytree(ROOT / package, tmp_path / package, ignore=shutil.ignore_patterns("*.pyc"))
    kinds = tmp_path / "needlr_core/topology/kinds.py"
    last = '    SEQUENTIAL = "sequential"\n'
    kinds.write_text(kinds.read_text().replace(last, f'{last}    NEW = "new"\n'))

    # The libraries and the scanner are most of mypy's time, and no kind comes from them.
    options = ["--no-site-packages", "--ignore-missing-imports", "--follow-imports=skip"]
    folders = ["needlr_core/topology", "needlr_core/discovery", "needlr_codegen/diagrams"]
    files = [each for each in MUST_HANDLE_A_KIND if not each.startswith(tuple(folders))]
    command = [sys.executable, "-m", "mypy", *options, *folders, *files]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)

    flagged = re.findall(r'^(\S+):\d+: error: .*"assert_never".*Kind\.NEW', run.stdout, re.M)
    assert {Path(each).as_posix() for each in flagged} >= MUST_HANDLE_A_KIND, (
        run.stdout + run.stderr
    )


def test_no_code_tests_for_one_kind_and_lets_the_others_fall_through():
    comparison = re.compile(r"(\bis|\bis not|[=!]=) Kind\.[A-Z]")
    sources = [path for package in PACKAGES for path in (ROOT / package).rglob("*.py")]
    assert sources
    assert [path for path in sources if comparison.search(path.read_text(encoding="utf-8"))] == []

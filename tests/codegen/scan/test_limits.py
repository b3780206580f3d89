"""Hostile files and a hostile disk. These run in a process of their own, under caps."""

import os
import resource
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from tests.support.projects import Project

STAGE = "@agent\n@sequence_member('news', 1)\nclass Writer: ...\n"
OUTPUT = "shop/needlr_generated.py"

NESTINGS = {
    "brackets": lambda n: "x = " + "(" * (n // 12) + "1" + ")" * (n // 12),
    "terms": lambda n: "x = " + " + ".join("a" * n),
    "terms in brackets": lambda n: "x = (" + "a  # ,\n+ " * n + "a)",
    "calls": lambda n: "x = a" + ".b(1, 2)" * (n // 2),
    "negations": lambda n: "x = " + "not " * n + "a",
    "lambdas": lambda n: "x = " + "lambda a, b: " * n + "a",
    "conditionals": lambda n: "x = " + "a if b else " * n + "a",
    "comprehensions": lambda n: "x = [a " + "for a, b in c " * n + "]",
    "strings": lambda n: "x = " + "'a' " * n,
    "elifs": lambda n: "if a:\n  b\n" + "elif a:\n  b\n" * n,
    "f-string": lambda n: "x = f'''{a:'>{w}} {{ {" + "+".join("a" * n) + "}'''",
}


def run_capped(project, megabytes=2048):
    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (megabytes << 20, megabytes << 20))
        resource.setrlimit(resource.RLIMIT_CPU, (60, 60))

    done = project.python("-m", "needlr_codegen", preexec_fn=cap)
    assert "Traceback" not in done.stderr
    return done


@pytest.mark.parametrize("nesting", NESTINGS.values(), ids=NESTINGS)
def test_nesting_within_the_limit_is_read_and_beyond_it_is_refused(project, nesting):
    project.declare(f"@agent\nclass Idle: ...\n{nesting(2390)}\n")
    within = run_capped(project)
    # Python 3.12 cannot recurse deeply enough to find the line, so there it may name the file.
    lines = (2, 1) if sys.version_info[:2] == (3, 12) else (2,)
    assert within.returncode == 0
    assert within.stderr[:26] in [f"shop/agents.py:{line}:1: NDL303" for line in lines]

    beyond = run_capped(project.declare(STAGE + nesting(60_000)))
    assert beyond.returncode == 2
    assert beyond.stderr.startswith("shop/agents.py:")
    assert "NDL002 this file is nested too deeply for the parser: the limit is 2" in beyond.stderr


def test_long_but_flat_code_is_not_nesting(project):
    flat = [
        "a = [" + "-b.c(), " * 3000 + "]",
        "d = {" + "1: lambda x, y: x + y, " * 3000 + "}",
        "e = f'''" + "It's (a. {b} " * 3000 + "'''",
        "# " + "(" * 3000,
        "if a:\n  b\nelif a:\n  b\n" * 3000,
    ]
    assert project.declare(STAGE + "\n".join(flat)).workflows() == {"news": ["Writer"]}


def test_a_file_over_two_megabytes(project):
    done = run_capped(project.declare(STAGE + "#" * 2_000_000))
    assert done.returncode == 2
    assert "shop/agents.py:1:1: NDL002" in done.stderr
    assert "the limit is 2 MB" in done.stderr


def test_a_file_that_exhausts_the_memory(project):
    done = run_capped(project.declare(STAGE + "x = [1, 2, 3]\n" * 130_000), megabytes=400)
    assert done.returncode == 2
    assert "shop/agents.py:1:1: NDL002" in done.stderr


@pytest.mark.parametrize(
    "tail",
    [b"x = '\xff'", b"\0", b"x = 'a' b'b'", b"x = '''", b"  x\n y", b"x = f'{", b"f(a=1, 2)", b")"],
)
def test_any_broken_source_is_a_located_syntax_error(project, tail):
    project.write({"shop/agents.py": b"from needlr_core import agent\n" + tail})
    assert [error[:2] for error in project.errors()] == [("NDL001", "shop/agents.py")]


def test_an_unknown_coding(project):
    project.write({"shop/agents.py": "# coding: klingon\nfrom needlr_core import agent\n"})
    assert project.errors() == [("NDL001", "shop/agents.py", 1)]


# Root may read and write anything, so it gives up its rights once the tool is loaded.
AS_A_USER = """
import os, needlr_codegen.scan.analysis, needlr_codegen.generate.render
from needlr_codegen.cli.commands import main
try:
    main(["check", "--no-cache", os.environ["WARM_UP"]])
except SystemExit:
    if os.geteuid() == 0:
        os.setuid(65534)
main(["generate"])
"""


@pytest.mark.parametrize(
    ("path", "mode", "problem"),
    [
        ("shop", 0o555, f"{OUTPUT}:1:1: NDL003 cannot write this: Permission denied"),
        ("shop/agents.py", 0o000, "shop/agents.py:1:1: NDL003 cannot read this"),
        ("shop/inner", 0o000, "shop/inner:1:1: NDL003 cannot read this"),
        ("pyproject.toml", 0o000, "pyproject.toml:1:1: NDL003 cannot read this"),
    ],
)
def test_what_cannot_be_read_or_written(project, path, mode, problem):
    project.declare(STAGE)
    with tempfile.TemporaryDirectory() as folder:
        locked = Project(Path(folder)).declare(STAGE).write({"shop/inner/x.py": ""})
        locked.declare(STAGE.replace("news", "audit"), "audit/agents.py")
        for each in (locked.root, *locked.root.rglob("*")):
            each.chmod(0o777)
        (locked.root / path).chmod(mode)
        done = locked.python("-c", AS_A_USER, env={"WARM_UP": str(project.root)})
        (locked.root / path).chmod(0o777)
        assert (done.returncode, done.stderr[: len(problem)]) == (2, problem)
        assert [each.name for each in (locked.root / "audit").iterdir()] == ["agents.py"]


def test_a_run_killed_while_writing_leaves_the_old_module(project):
    before = project.declare(STAGE).generate() and project.read()
    project.declare(STAGE.replace("news", "sport"))
    die_on_a_long_write = """
import resource, signal
from needlr_codegen.cli.commands import main
signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
resource.setrlimit(resource.RLIMIT_FSIZE, (500, 500))
main(["--no-cache"])
"""
    assert project.python("-B", "-c", die_on_a_long_write).returncode == -signal.SIGXFSZ
    assert project.read() == before
    project.generate()
    assert "sport" in project.read()


def test_runs_at_once_leave_one_whole_module(project):
    project.declare(STAGE)
    command = [sys.executable, "-m", "needlr_codegen"]
    runs = [subprocess.Popen(command, cwd=project.root) for _ in range(4)]
    assert [run.wait(60) for run in runs] == [0] * 4
    assert sorted(os.listdir(project.root / "shop")) == ["agents.py", "needlr_generated.py"]
    assert project.gen("check").exit_code == 0

"""`needlr-gen` as whole processes, on Django, SymPy and 200 modules of 5 agents."""

import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from importlib.util import find_spec
from itertools import count
from pathlib import Path
from time import perf_counter

from .measure import medians, report

ROUNDS = 21
BIN = Path(sys.executable).parent
GENERATE, CHECK = [BIN / "needlr-gen", "generate"], [BIN / "needlr-gen", "check"]

MODULE = '''\
"""The desk of team {n}."""

from agent_framework import tool

from needlr_core import (
    KeywordTerminationCondition,
    agent,
    agent_termination_condition,
    group_chat_member,
    handoffs_to,
    sequence_member,
)


@tool
def find_invoice(number: int) -> str:
    """Look up an invoice."""
    return f"Invoice {{number}} of team {n}"


@agent(instructions="Find out what the customer needs.")
@handoffs_to("Billing{n}", reason="Invoices and refunds")
class Triage{n}: ...


@agent(instructions="Settle billing questions.", tools=[find_invoice])
class Billing{n}:
    """Knows the invoices."""


@agent(instructions="Write a draft.")
@group_chat_member("review-{n}", order=1)
@sequence_member("publish-{n}", 1)
class Writer{n}: ...


@agent(instructions="Review the draft.")
@group_chat_member("review-{n}", order=2)
@agent_termination_condition(KeywordTerminationCondition, "APPROVED", whole_line=True)
class Reviewer{n}: ...


@agent(instructions="Publish it.")
@sequence_member("publish-{n}", 2)
class Publisher{n}: ...
'''
READ = """
import os
sources = {}
for folder, _, names in os.walk("."):
    for name in names:
        if name.endswith(".py"):
            with open(os.path.join(folder, name), "rb") as file:
                sources[folder, name] = file.read()
"""
PARSE = (
    READ
    + """
import libcst
for (folder, name), source in sources.items():
    if folder == "./shop" and name.startswith("team_"):
        libcst.parse_module(source)
"""
)
FIRST_WORKFLOW = """
import time
from agent_framework import Agent, BaseChatClient, FunctionInvocationLayer, WorkflowBuilder

class Client(FunctionInvocationLayer, BaseChatClient):
    def _inner_get_response(self, **arguments): ...

WorkflowBuilder(start_executor=Agent(Client())).build().as_agent()  # It imports itself lazily.
start = time.perf_counter()
from needlr_core import WorkflowFactory
WorkflowFactory(Client(), packages=["shop"]).create_group_chat_workflow("review-7")
print(time.perf_counter() - start)
"""


def write_project(root, modules, *, libraries=("django", "sympy")):
    def only_python(folder, names):
        files = [name for name in names if Path(folder, name).is_file()]
        return ["__pycache__", *(name for name in files if not name.endswith(".py"))]

    (root / "shop").mkdir(parents=True)
    for name in libraries:
        shutil.copytree(Path(find_spec(name).origin).parent, root / name, ignore=only_python)
    (root / "pyproject.toml").touch()
    (root / "shop/__init__.py").touch()
    for n in range(modules):
        (root / f"shop/team_{n}.py").write_text(MODULE.format(n=n))
    return root


def run(command, root, *, allowed=(0,)):
    """The seconds, and the peak memory in bytes of the process or its child: whichever is more."""
    start = perf_counter()
    errors = subprocess.DEVNULL if 2 in allowed else None
    process = subprocess.Popen(command, cwd=root, stdout=subprocess.DEVNULL, stderr=errors)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    assert process.returncode in allowed, command
    return perf_counter() - start, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def cold(root):
    shutil.rmtree(root / ".needlr_cache", ignore_errors=True)
    (root / "shop/needlr_generated.py").unlink(missing_ok=True)
    return run(GENERATE, root)


@contextmanager
def on_cores(cores):
    """The commands that start meanwhile share this many cores."""
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, sorted(allowed)[:cores])
    try:
        yield
    finally:
        os.sched_setaffinity(0, allowed)


def everyday_use(root, note=""):
    numbers = count(3)

    def after_edit(n, old, new):
        (root / f"shop/team_{n}.py").write_text(MODULE.format(n=n).replace(old, new))
        return run(GENERATE, root)[0]

    ruff = [BIN / "ruff", "check", "--no-cache", "--silent"]
    time = medians(
        {
            "parse": lambda: run([sys.executable, "-c", PARSE], root)[0],
            "cold": lambda: cold(root)[0],
            "an order": lambda: after_edit(0, "order=2", f"order={next(numbers)}"),
            "instructions": lambda: after_edit(1, "a draft", f"{next(numbers)} drafts"),
            "check": lambda: run(CHECK, root)[0],
            "read": lambda: run([sys.executable, "-c", READ], root)[0],
            "ruff": lambda: run(ruff, root, allowed=(0, 1))[0],
        },
        ROUNDS,
    )
    report(f"Cold `generate`{note}", time["cold"], "read all, parse 200", time["parse"])
    report(f"`check`, nothing changed{note}", time["check"], "read all", time["read"])
    report(
        f"`check`, nothing changed{note}", time["check"], "`ruff check --no-cache`", time["ruff"]
    )
    for what in ("instructions", "an order"):
        report(
            f"`generate` after editing {what}{note}",
            time[what],
            "read all, parse 200",
            time["parse"],
        )


def scaling(small, large):
    time = medians({root: lambda root=root: cold(root)[0] for root in (small, large)}, 3)
    report("2,000 agent modules, time", time[large], "200 modules", time[small])
    memory = cold(large)[1], cold(small)[1]
    megabytes = lambda size: f"{size / 1e6:.0f} MB"  # noqa: E731
    report("2,000 agent modules, memory", memory[0], "200 modules", memory[1], megabytes)


def fixing(root, typos):
    """Each module has one misspelt target. Both commands start with no cache."""
    write_project(root, 0, libraries=())

    def timed(command):
        for n in range(typos):
            source = MODULE.format(n=n).replace('to("Billing', 'to("Biling')
            (root / f"shop/team_{n}.py").write_text(source)
        arguments = [BIN / "needlr-gen", command, "--no-cache"]
        return run(arguments, root, allowed=(0,) if command == "fix" else (2,))[0]

    time = medians({name: lambda name=name: timed(name) for name in ("fix", "check")}, 3)
    report(f"`fix` of {typos} typos", time["fix"], "`check` of them", time["check"])


def first_workflow(generated, reflected):
    def first(root):
        return float(subprocess.check_output([sys.executable, "-c", FIRST_WORKFLOW], cwd=root))

    run(GENERATE, generated)
    time = medians({root: lambda root=root: first(root) for root in (generated, reflected)}, 41)
    report("First workflow, generated", time[generated], "reflected", time[reflected])


def main():
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        project = write_project(folder / "project", 200)
        if hasattr(os, "sched_setaffinity"):
            for cores, note in [(1, ", one core"), (2, ", two cores")][
                : len(os.sched_getaffinity(0))
            ]:
                with on_cores(cores):
                    everyday_use(project, note)
        else:
            everyday_use(project)
        scaling(project, write_project(folder / "large", 2000))
        for typos in (30, 300):
            fixing(folder / f"typos-{typos}", typos)
        first_workflow(*(write_project(folder / name, 200, libraries=()) for name in "gr"))

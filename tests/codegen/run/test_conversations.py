"""Runs that the terminal saves as they go, and the commands that read a store."""

import asyncio
import signal
import socket
import subprocess

import pytest
from hatchling.builders.sdist import SdistBuilder

from needlr_codegen.run import command
from needlr_core.store import Store

AGENTS = """
import os, pathlib, sys, time
from agent_framework import tool

@tool(approval_mode="always_require")
def refund(euros: int) -> str:
    with open("paid", "a") as file:
        file.write("x")
    return "Refunded."

@agent(tools=[refund])
@sequence_member("desk", 1)
class Clerk: ...

@agent
@sequence_member("desk", 2)
@sequence_member("mail", 1)
class Mailer: ...
"""
FACTORY = """
import os, pathlib, signal, sys
from needlr_core import WorkflowFactory
from needlr_core.testing import ScriptedChatClient, tool_call

def clerk(request):
    return "Done." if request.messages[-1].role == "tool" else tool_call("refund", euros=40)

def mailer(request):
    if (trouble := pathlib.Path("trouble")).exists():
        code = trouble.read_text()
        trouble.unlink()
        exec(code)
    return f"Sent after {len(request.messages)}."

factory = WorkflowFactory(ScriptedChatClient({"Clerk": clerk, "Mailer": mailer}), packages=["shop"])
"""
# The command, as if on a terminal where a person approves every call. Its lease is short.
APPROVING = """
import builtins
from needlr_codegen.cli.commands import main
from needlr_codegen.run import command
from needlr_core.store import Store
command._is_on_terminal, builtins.input = lambda: True, lambda prompt: "y"
Store.__init__.__kwdefaults__["lease"] = 0.5
main()
"""
TICKET = ["--conversation", "t-1"]


@pytest.fixture
def shop(project):
    project.write({"shop/__init__.py": "", "shop/factory.py": FACTORY.encode()}).declare(AGENTS)
    return project.configure(factory="shop.factory:factory")


def listed(shop, *arguments):
    done = shop.gen("conversations", *arguments)
    assert (done.exit_code, done.stderr) == (0, "")
    return done.stdout


@pytest.mark.parametrize(
    ("trouble", "status"),
    [
        ("os.kill(os.getpid(), signal.SIGKILL)", -signal.SIGKILL),
        ("os.kill(os.getpid(), signal.SIGTERM)", 143),
        ("sys.exit(0)", 1),
    ],
)
@pytest.mark.parametrize(
    ("start", "resume"), [(["--save", "run.json"], ["--resume", "run.json"]), (TICKET, TICKET)]
)
def test_a_killed_run_does_not_ask_again_for_a_refund_that_it_paid(
    shop, trouble, status, start, resume
):
    killed = shop.write({"trouble": trouble}).python("-c", APPROVING, "run", "desk", "Hi", *start)
    assert (killed.returncode, shop.read("paid")) == (status, "x")
    assert "Traceback" not in killed.stderr
    while ": running" in listed(shop):
        assert status == -signal.SIGKILL
    done = shop.gen("run", "desk", *resume)
    assert (done.exit_code, shop.read("paid")) == (0, "x")
    assert "Completed: 2 turns" in done.stdout


def test_a_file_that_cannot_be_written_stops_the_run(shop):
    shop.write({"trouble": "os.remove('run.json'); os.mkdir('run.json')"})
    done = shop.gen("run", "mail", "Hi", "--save", "run.json")
    assert (done.exit_code, done.stderr) == (1, "Error: Cannot write run.json: Is a directory.\n")


def test_a_conversation_waits_is_decided_once_and_is_traced(shop, monkeypatch):
    named = [*TICKET, "--owner", "u 17", "--tenant", "acme"]
    waiting = shop.gen("run", "desk", "Hi", *named)
    assert waiting.exit_code == 3
    assert "--conversation t-1 --owner 'u 17' --tenant acme" in waiting.stderr
    heading, request = listed(shop, "--status", "waiting", "--owner", "u 17").splitlines()
    assert heading.startswith("t-1 (owner u 17, tenant acme): waiting, desk pipeline, ")
    assert request == "  Clerk wants to call refund(euros=40)"
    assert listed(shop, "--tenant", "other") == "No conversations found.\n"
    assert shop.gen("run", "desk", "Never mind.", *named).exit_code == 2
    assert shop.gen("trace", *TICKET).exit_code == 2

    with monkeypatch.context() as patch:
        patch.setattr(command, "_is_on_terminal", lambda: True)
        patch.setattr("builtins.input", lambda prompt: "y")
        assert shop.gen("run", "desk", *named).exit_code == 0
    assert "is over" in shop.gen("run", "desk", *named).stderr
    assert shop.read("paid") == "x"
    assert "refund(euros=40) -> Refunded." in shop.gen("trace", *named).stdout


def test_a_cancelled_conversation_takes_only_a_message(shop, store_url):
    async def cancel():
        async with Store(store_url) as store:
            await store.conversation("t-1").cancel()

    store = ["--store", str(store_url)]
    shop.gen("run", "desk", "Hi", *TICKET, *store)
    assert listed(shop, "--check", *store) == "1 unfinished conversation can go on.\n"
    asyncio.run(cancel())
    assert listed(shop, "--check", *store) == "No conversation is unfinished.\n"
    assert "is over" in shop.gen("run", "desk", *TICKET, *store).stderr
    assert shop.gen("run", "desk", "Again", *TICKET, *store).exit_code == 3


def test_a_message_continues_the_conversation(shop):
    replies = [shop.gen("run", "mail", "Hi", *TICKET).stdout.splitlines()[0] for _ in range(2)]
    assert replies == ["Mailer: Sent after 1.", "Mailer: Sent after 3."]


def test_the_default_store_is_private_and_stays_out_of_git_and_of_a_release(shop):
    assert listed(shop) == "No conversations found.\n"
    assert not (shop.root / ".needlr").exists()
    shop.gen("run", "mail", "Hi", *TICKET)
    assert (shop.root / ".needlr").stat().st_mode & 0o077 == 0
    subprocess.run(["git", "init", "-q"], cwd=shop.root, check=True)
    assert b".needlr" not in subprocess.check_output(["git", "status", "-s"], cwd=shop.root)
    builder = SdistBuilder(str(shop.root), config={"project": {"name": "shop", "version": "1"}})
    released = [file.relative_path for file in builder.recurse_included_files()]
    assert "shop/factory.py" in released
    assert not any(".db" in path for path in released)


def test_a_configured_store_is_found_from_any_folder(shop, monkeypatch):
    shop.configure(factory="shop.factory:factory", store="desk.db")
    assert "There is no store at" in shop.gen("conversations").stderr
    shop.gen("run", "mail", "Hi", *TICKET)
    shop.gen("run", "mail", "Hi", "--conversation", "t-2", "--store", "other.db")
    done = shop.python("-c", f"import os; os.chdir('shop')\n{APPROVING}", "conversations")
    assert [line.split(":")[0] for line in done.stdout.splitlines()] == ["t-1"]


@pytest.mark.parametrize("name", ["\x1b[2J\nt-2: ended", "::error::x", "'; DROP TABLE x; --"])
def test_an_id_stays_text(shop, name):
    done = shop.gen("run", "desk", "Hi", "--conversation", name, "--owner", name)
    shown = listed(shop)
    assert (done.exit_code, shown.count("\n"), done.stderr.count("\n")) == (3, 2, 1)
    assert "\x1b" not in shown + done.stderr
    assert not shown.startswith("::")


@pytest.mark.parametrize(
    "url", ["postgresql://me:hunter2@127.0.0.1:{}/db", "mysql://me:hunter2@127.0.0.1:{}/db"]
)
@pytest.mark.parametrize(
    "arguments", [["run", "mail", "Hi", *TICKET], ["trace", *TICKET], ["conversations"]]
)
def test_a_store_that_cannot_be_opened_gets_one_message_with_no_password(shop, url, arguments):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        done = shop.gen(*arguments, "--store", url.format(closed.getsockname()[1]))
    assert (done.exit_code, done.stderr.count("\n")) == (2, 1)
    assert "hunter2" not in done.stdout + done.stderr


def test_a_mistake_in_the_configuration_shows_no_password(shop):
    done = shop.configure(stor="postgresql://me:hunter2@127.0.0.1/db").gen("conversations")
    assert (done.exit_code, "NDL004" in done.stderr, "hunter2" in done.stderr) == (2, True, False)


@pytest.mark.parametrize(
    ("old", "new", "problem"),
    [
        ("@agent(tools=[refund])", "@agent", "refund"),
        ("euros: int", "cents: int", "refund"),
        ('"desk"', '"counter"', "No workflow 'desk pipeline' is declared"),
        ('@sequence_member("desk", 1)', '@sequence_member("other", 1)', "Clerk"),
    ],
)
def test_check_names_what_could_not_go_on_and_runs_nothing(shop, old, new, problem):
    shop.gen("run", "desk", "Hi", *TICKET)
    shop.gen("run", "mail", "Hi", "--conversation", "ended")
    shop.write({"trouble": "1 / 0"}).gen("run", "mail", "Hi", "--conversation", "failed")
    before = listed(shop)
    assert listed(shop, "--check") == "2 unfinished conversations can go on.\n"

    shop.forget_modules()
    done = shop.declare(AGENTS.replace(old, new)).gen("conversations", "--check")
    named, total = done.stdout.splitlines()
    assert (done.exit_code, total) == (1, "1 of 2 unfinished conversations cannot go on.")
    assert named.startswith("t-1: ")
    assert problem in named
    assert listed(shop) == before
    assert not (shop.root / "paid").exists()


def test_check_knows_a_pipeline_that_is_a_list_of_agents(shop):
    program = """
import asyncio
from needlr_core import run_workflow
from needlr_core.store import Store
from shop.agents import Clerk, Mailer
from shop.factory import factory
workflow = factory.create_sequential_workflow(Mailer, Clerk)
asyncio.run(run_workflow(workflow, "Hi", conversation=Store("desk.db").conversation("t-1")))
"""
    assert shop.python("-c", program).stderr == ""
    check = ["--check", "--store", "desk.db"]
    assert listed(shop, *check) == "1 unfinished conversation can go on.\n"
    shop.forget_modules()
    done = shop.declare(AGENTS.replace("tools=[refund]", "")).gen("conversations", *check)
    assert (done.exit_code, "refund" in done.stdout) == (1, True)

"""`needlr-gen run`."""

import json
import os
import pty
import select
import shutil
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager
from types import SimpleNamespace

import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st

from needlr_codegen.cli.commands import main
from needlr_codegen.escaping import safe_lines
from needlr_codegen.run import command, prompts
from needlr_core import ApprovalRequest, StopReason, WorkflowResult
from tests.support.openai_server import API_KEY, OpenAIServer, Status
from tests.support.projects import REPOSITORY
from tests.support.providers import OpenAIChat, say

AGENTS = """
import asyncio, pathlib, sys, time, warnings
from agent_framework import tool

@tool(approval_mode="always_require")
def refund(order: str, amount: int) -> str:
    return f"refunded {amount} on {order!r}"

@agent
@handoffs_to("Billing")
@sequence_member("desk", 1)
@sequence_member("ask", 1)
@group_chat_member("talk")
class Triage: ...

@agent(tools=[refund])
@group_chat_member("talk")
class Billing: ...

@human(is_user=True)
@sequence_member("ask", 2)
class Caller: ...

@human
@sequence_member("desk", 2)
class Boss: ...

@agent
@delegates_to(Billing)
class Manager: ...

@graph_node("map")
def split(message: str, *, separator: str = " ") -> list[str]:
    print("splitting")
    return message.split(separator)

@agent
@graph_node("map", after=edge_from(split).each(lambda words: words))
class Echo: ...

@agent
@graph_node("slow")
class First: ...

@graph_node("slow", after=First)
async def stall(text: str) -> str:
    if text == "leave":
        warnings.warn("\\x1b[2J")
        sys.exit(0)
    if text == "block":
        print("blocking")
        time.sleep(100)
    if not pathlib.Path("go").exists():
        await asyncio.sleep(100)
    return "at last"
"""
FACTORY = """
from needlr_core import WorkflowFactory
from needlr_core.testing import *

def create():
    return WorkflowFactory(ScriptedChatClient({script}), packages=["shop"])
"""
REFUND = """{
    "Triage": [handoff("Billing")],
    "Billing": lambda request: (
        f"Told: {request.messages[-1].contents[0].result}"
        if request.messages[-1].role == "tool"
        else tool_call("refund", order="17", amount=90)
    ),
}"""
MARKUP = "[bold]a[/] \x1b]0;title\x07\rb"


@pytest.fixture
def shop(project):
    project.write({"shop/__init__.py": ""}).declare(AGENTS)
    return script(project, "lambda request: 'Hello.'")


@pytest.fixture
def typed(monkeypatch):
    """Lines for the command to read as if from a terminal. After them comes Ctrl+D."""
    lines = []

    def read(prompt):
        if not lines:
            raise EOFError
        if isinstance(line := lines.pop(0), BaseException):
            raise line
        return line

    monkeypatch.setattr(command, "_is_on_terminal", lambda: True)
    monkeypatch.setattr("builtins.input", read)
    yield lines
    assert lines == []


def script(project, source):
    project.forget_modules()
    project.write({"shop/factory.py": FACTORY.format(script=source).encode()})
    return project.configure(factory="shop.factory:create")


def stored(project, name="run.json"):
    return WorkflowResult.from_json(project.read(name))


def use_server(monkeypatch, url):
    for name, value in {"BASE_URL": url, "API_KEY": API_KEY, "MODEL": "test"}.items():
        monkeypatch.setenv(f"OPENAI_{name}", value)


@pytest.mark.parametrize(
    ("name", "line"),
    [
        ("Triage", "Triage: Hello."),
        ("create_triage_handoff_workflow", "Triage: Hello."),
        ("talk", "Billing: Hello."),
        ("Manager", "Manager: Hello."),
        ("map", "Echo, item 1: Hello."),
    ],
)
def test_runs_each_kind(shop, name, line):
    done = shop.gen("run", name, "a b")
    assert (done.exit_code, done.stderr) == (0, "")
    assert line in done.stdout.splitlines()
    assert " tokens (" in done.stdout.splitlines()[-1]


def test_json_is_alone_on_stdout_and_request_data_arrives(shop):
    done = shop.gen("run", "map", "a,b,c", "--json", "--kwarg", "separator=,")
    assert len(WorkflowResult.from_json(done.stdout).turns) == 4
    assert done.stderr == "splitting\n"


@pytest.mark.parametrize(
    ("reply", "reason"), [("cut_off('Hal')", "incomplete"), ("filtered()", "failed")]
)
def test_an_unfinished_run_is_saved_and_has_status_1(shop, reply, reason):
    script(shop, f"{{'Triage': [{reply}]}}")
    done = shop.gen("run", "Triage", "Hi", "--json", "--save", "new/run.json")
    assert (done.exit_code, json.loads(done.stdout)["stop_reason"]) == (1, reason)
    assert stored(shop, "new/run.json").stop_reason == reason


def test_a_refused_loop_has_status_1_but_a_chat_that_used_its_turns_does_not(shop):
    loop = (
        '@agent\n@graph_node("redo")\n@loops_to("redo", when=bool, max_rounds=2)\nclass Redo: ...'
    )
    shop.declare(AGENTS + loop)
    for name, status in [("redo", 1), ("talk", 0)]:
        done = shop.gen("run", name, "Hi", "--json")
        assert (done.exit_code, json.loads(done.stdout)["stop_reason"]) == (
            status,
            "max_iterations",
        )


def test_a_refused_run_has_status_1_and_shows_no_refused_text(shop):
    guard = (
        "import needlr_core\n"
        "def refuse(text):\n    raise needlr_core.RefusedError('a card number')\n"
    )
    source = FACTORY.format(script="{'Triage': ['4111']}")
    source = source.replace("packages=", "output_guards=[refuse], packages=")
    shop.write({"shop/factory.py": (guard + source).encode()})
    done = shop.gen("run", "Triage", "Hi", "--save", "run.json")
    assert (done.exit_code, "4111" in done.stdout) == (1, False)
    assert "Refused (Triage: a card number)" in done.stdout
    assert "Refused (Triage: a card number)" in shop.gen("trace", "run.json").stdout


def test_a_limit_has_status_1_and_a_larger_one_goes_on(shop):
    script(shop, "{'Triage': [handoff('Billing')], 'Billing': ['Done.']}")
    stopped = shop.gen("run", "Triage", "Hi", "--limit", "model_calls=1", "--save", "run.json")
    assert stopped.exit_code == 1
    ending = "Stopped at a limit (Billing: Limits(model_calls=1)): 1 turn, "
    assert ending in stopped.stdout
    assert ending in shop.gen("trace", "run.json").stdout
    done = shop.gen("run", "Triage", "--resume", "run.json", "--limit", "seconds=99.5")
    assert (done.exit_code, done.stdout.splitlines()[0]) == (0, "Billing: Done.")


def test_code_that_exits_is_a_failure_and_loses_nothing(shop):
    script(shop, "{'First': ['leave']}")
    done = shop.python("-m", "needlr_codegen", "run", "slow", "Hi", "--save", "run.json")
    assert (done.returncode, "Traceback" in done.stderr) == (1, False)
    assert "Warning: \\x1b[2J\n" in done.stderr
    assert "called sys.exit(0) (at " in done.stderr
    assert (stored(shop).stop_reason, stored(shop).turns[0].text) == (StopReason.FAILED, "leave")


def test_a_run_of_another_workflow_is_refused_before_any_question(shop, typed):
    shop.gen("run", "desk", "Hi", "--save", "run.json")
    done = shop.gen("run", "talk", "--resume", "run.json")
    assert (done.exit_code, done.stdout) == (2, "")
    assert "Use the workflow that it ran on" in done.stderr


def test_a_resumed_run_adds_to_its_recording(shop, typed):
    files = ["--record", "all.json", "--save", "run.json"]
    assert script(shop, REFUND).gen("run", "Triage", "Hi", *files).exit_code == 3
    typed += ["y", "y"]
    assert shop.gen("run", "Triage", "--resume", "run.json", *files).exit_code == 0
    assert script(shop, "{}").gen("run", "Triage", "Hi", "--replay", "all.json").exit_code == 0


def test_a_resumed_failure_replaces_an_old_recording_with_all_its_replies(shop):
    start = ("run", "Triage", "Hi")
    files = ["--record", "all.json", "--save", "run.json"]
    assert script(shop, '{"Triage": ["Old."]}').gen(*start, *files).exit_code == 0
    old = shop.read("all.json")
    assert script(shop, '{"Triage": [handoff("Billing")]}').gen(*start, *files).exit_code == 1
    assert shop.read("all.json") == old
    script(shop, '{"Billing": ["New."]}')
    assert shop.gen("run", "Triage", "--resume", "run.json", *files).exit_code == 0
    assert not (shop.root / "all.json.failed").exists()
    assert "New." in script(shop, "{}").gen(*start, "--replay", "all.json").stdout


def test_a_message_that_is_not_text_gets_one_message(shop):
    done = CliRunner().invoke(main, ["run", "desk", "-"], input=b"\xff", catch_exceptions=False)
    assert done.exit_code == 2
    assert "standard input is not utf-8 text" in done.stderr


def test_standard_input_is_utf_8_whatever_the_locale(shop):
    command = [sys.executable, "-m", "needlr_codegen", "run", "talk", "-", "--save", "run.json"]
    environment = os.environ | {"PYTHONIOENCODING": "cp1252"}
    subprocess.run(command, cwd=shop.root, env=environment, input="Größe".encode(), check=True)
    assert stored(shop).history[0].text == "Größe"


def test_on_windows_keys_typed_ahead_are_dropped(monkeypatch):
    keys = list("y\r")
    console = SimpleNamespace(kbhit=lambda: bool(keys), getwch=keys.pop)
    monkeypatch.setitem(sys.modules, "msvcrt", console)
    monkeypatch.setattr(prompts, "sys", SimpleNamespace(platform="win32"))
    monkeypatch.setattr("builtins.input", lambda prompt: "y" if keys else "n" * ("[n]o" in prompt))
    request = ApprovalRequest(id="1", agent_id="Billing", tool_name="refund", arguments={})
    assert prompts.ask_decision(request) is False


@pytest.mark.parametrize("also", [[], ["--save", "other.json"]])
def test_a_second_resume_repeats_no_work(shop, also):
    script(shop, "{'Triage': [handoff('Billing')], 'Billing': [ConnectionError()]}")
    assert shop.gen("run", "Triage", "Hi", "--save", "run.json").exit_code == 1
    script(shop, "{'Billing': ['Paid.']}")
    assert "Paid." in shop.gen("run", "Triage", "--resume", "run.json", *also).stdout
    assert "is over" in shop.gen("run", "Triage", "--resume", "run.json", *also).stderr


@pytest.mark.parametrize("reply", ["'Hi\\n ::error::x'", "ValueError('Hi\\n::error::x')"])
def test_no_line_starts_with_a_command_of_a_ci_log(shop, reply):
    done = script(shop, f"{{'Triage': [{reply}]}}").gen("run", "desk", "Go", "--save", "run.json")
    for output in (done.output, shop.gen("trace", "run.json").output):
        assert "error::x" in output
        assert not [line for line in output.splitlines() if line.lstrip().startswith("::")]


def test_a_refused_message_does_not_end_a_chat(shop, typed):
    guard = """
        from needlr_core import RefusedError
        def no_cards(text):
            if "4111" in text:
                raise RefusedError("a card number")
            return text
    """
    shop.write({"shop/guards.py": guard})
    shop.edit("shop/factory.py", '["shop"]', '["shop"], input_guards=[guards.no_cards]')
    shop.edit("shop/factory.py", "def create", "from . import guards\ndef create")
    typed += ["4111", "Hi"]
    done = shop.gen("run", "Triage")
    assert (done.exit_code, done.stderr) == (0, "Error: a card number\n")
    assert "Triage: Hello." in done.stdout


def test_off_a_terminal_it_waits_and_a_message_answers_only_the_user(shop):
    waiting = shop.gen("run", "desk", "Hi", "--save", "run.json")
    assert waiting.exit_code == 3
    assert "A question for Boss:\n  Hello.\n" in waiting.stdout
    assert shop.gen("run", "desk", "--resume", "run.json").exit_code == 3
    refused = shop.gen("run", "desk", "Agreed", "--resume", "run.json")
    assert (refused.exit_code, len(stored(shop).questions)) == (2, 1)
    assert "on a terminal with no MESSAGE" in refused.stderr

    command = ["run", "ask", "--save", "run.json"]
    assert shop.gen(*command, "Hi").exit_code == 3
    done = shop.gen(*command, "Agreed", "--resume", "run.json")
    assert (done.exit_code, stored(shop).text) == (0, "Agreed")
    assert "is over" in shop.gen("run", "ask", "--resume", "run.json").stderr


@pytest.mark.parametrize(
    ("keys", "told"),
    [
        (["", "what", "y"], "refunded 90 on '17'"),
        (["n", "Too much"], "Their reason: Too much"),
        (["e", "18", "40", "y"], "refunded 40 on '18'"),
        (["e", "", "40", "n", "y"], "refunded 90 on '17'"),
        (["e", "", "lots", "y", "e", "", "5", "y"], "refunded 5 on '17'"),
    ],
)
def test_approvals(shop, typed, keys, told):
    typed += keys
    done = script(shop, REFUND).gen("run", "Triage", "Hi", "--save", "run.json")
    assert done.exit_code == 0
    assert 'Billing wants to call refund(order="17", amount=90)' in done.stdout
    assert told in stored(shop).text


@pytest.mark.parametrize(("keys", "status"), [([], 3), ([KeyboardInterrupt()], 130)])
def test_leaving_an_approval_loses_nothing(shop, typed, keys, status):
    typed += keys
    assert script(shop, REFUND).gen("run", "Triage", "Hi", "--save", "run.json").exit_code == status
    typed.append("y")
    done = shop.gen("run", "Triage", "--resume", "run.json")
    assert done.exit_code == 0
    assert """Billing * tool refund(order="17", amount=90) -> refunded 90""" in done.stdout


def test_a_chat_asks_questions_retries_and_keeps_the_conversation(shop, typed):
    script(shop, "{'Triage': ['One', filtered(), 'Two']}")
    typed += ["First", "Yes", "Second", "", "No"]
    assert shop.gen("run", "desk", "--save", "run.json").exit_code == 0
    said = [message.text for message in stored(shop).history]
    assert said == ["First", "One", "Yes", "Second", "Two", "No"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["dsk", "Hi"], "No workflow is named 'dsk'"),
        (["desk"], "Give a MESSAGE"),
        (["desk", " "], "The message is blank"),
        (["desk", "Hi", "--factory", "shop"], "--factory takes module:name"),
        (["desk", "Hi", "--factory", "nowhere:x"], "No module named 'nowhere'"),
        (["desk", "Hi", "--factory", "shop.factory:x"], "has no attribute 'x'"),
        (["desk", "Hi", "--factory", "shop:__name__"], "It gave a str"),
        (["desk", "Hi", "--factory", "broken:x"], "broken.py:1)"),
        (["desk", "--resume", "none.json"], "Cannot read none.json"),
        (["desk", "--resume", "damaged.json"], "Cannot resume from damaged.json"),
        (["desk", "Hi", "--replay", "none.json"], "no recording at none.json"),
        (["desk", "Hi", "--replay", "damaged.json"], "(damaged.json) is not valid JSON"),
        (["desk", "Hi", "--save", "damaged.json/x"], "Cannot write damaged.json/x"),
        (["desk", "Hi", "--save", "x" * 300], "Cannot write xxx"),
        (["desk", "Hi", "--limit", "5"], "--limit takes NAME=NUMBER"),
        (["desk", "Hi", "--limit", "turns=5"], "--limit takes one of seconds, "),
        (["desk", "Hi", "--limit", "tokens=many"], "tokens must be an integer"),
        (["desk", "Hi", "--record", "a", "--replay", "b"], "either --record or --replay"),
        (["desk", "Hi", "--replay", "a", "--save", "a"], "cannot share a file"),
        (["desk", "Hi", "--conversation", "a", "--save", "a"], "either --conversation, or"),
        (["desk", "Hi", "--store", "a.db"], "need --conversation ID"),
    ],
)
def test_what_cannot_start_gets_one_message(shop, arguments, message):
    shop.write({"damaged.json": "{", "broken.py": "x = 1 / 0\n"})
    done = shop.gen("run", *arguments)
    assert (done.exit_code, done.stdout) == (2, "")
    assert message in done.stderr


def test_with_no_factory_it_says_what_to_set(shop):
    done = shop.configure().gen("run", "desk", "Hi")
    assert done.exit_code == 2
    assert "Set OPENAI_API_KEY and OPENAI_MODEL" in done.stderr
    assert shop.configure(factory=["shop"]).errors() == [("NDL004", "pyproject.toml", 2)]


def test_the_public_prices_give_a_cost_and_a_limit(shop, monkeypatch, tmp_path):
    saved = str(tmp_path / "run.json")
    with OpenAIChat(lambda _: say("Hello.")) as mock:
        answer = mock.answer

        def as_known_model(*arguments):
            kind, data = answer(*arguments)
            return kind, data.replace(b'"model": "m"', b'"model": "gpt-4o"')

        mock.answer = as_known_model
        use_server(monkeypatch, f"{mock.url}/v1")
        done = shop.configure().gen("run", "desk", "Hi", "--limit", "cost=0.50", "--save", saved)
        stopped = shop.gen("run", "desk", "Hi", "--limit", "cost=0.00")
    assert (len(mock.requests), "Limits(cost=0.00)" in stopped.stdout) == (1, True)
    assert "(100 in, 30 out), cost 0.000475" in done.stdout
    assert "cost 0.000475" in shop.gen("trace", saved).stdout
    assert "<dd>0.000475</dd>" in shop.gen("trace", saved, "--format", "html").stdout


def test_a_larger_limit_is_not_advised_for_an_unknown_cost(shop, monkeypatch, tmp_path):
    with OpenAIChat(lambda _: say("Hello.")) as mock:
        use_server(monkeypatch, f"{mock.url}/v1")
        options = ["--limit", "cost=0.50", "--save", str(tmp_path / "run.json")]
        stopped = shop.configure().gen("run", "talk", "Hi", *options)
    assert "and no cost limit" in stopped.stderr


def test_an_unreachable_model_gets_one_message(shop, monkeypatch):
    monkeypatch.setattr("openai._base_client.BaseClient._calculate_retry_timeout", lambda *_: 0)
    with socket.socket() as closed:  # It never listens.
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        use_server(monkeypatch, f"http://{address}/v1")
        done = shop.configure().gen("run", "desk", "Hi")
    assert (done.exit_code, done.stderr.count("\n")) == (1, 1)
    assert f"Triage could not connect to {address}." in done.stderr


def test_a_providers_refusal_is_shown_in_its_own_words(shop, monkeypatch):
    with OpenAIServer([Status(401)]) as server:
        use_server(monkeypatch, server.url)
        done = shop.configure().gen("run", "desk", "Hi")
    assert done.exit_code == 1
    assert done.stderr.startswith("Error: Triage failed: Error code: 401")


def test_every_client_is_recorded_and_a_replay_needs_no_key(shop, monkeypatch):
    factory = """
        from agent_framework.openai import OpenAIChatCompletionClient
        from needlr_core import WorkflowFactory
        from needlr_core.testing import ScriptedChatClient

        other = {"client": ScriptedChatClient(lambda request: "From the other.")}
        create = WorkflowFactory(
            OpenAIChatCompletionClient(),
            packages=["shop"],
            configure=lambda cls: other if cls.__name__ == "Billing" else None,
        )
    """
    shop.write({"shop/factory.py": factory})
    with OpenAIServer(lambda body: "From the server.") as server, monkeypatch.context() as patch:
        use_server(patch, server.url)
        real = shop.gen("run", "talk", "Hi", "--record", "talk.json").stdout.splitlines()[:-1]
    assert set(real) == {"Triage: From the server.", "Billing: From the other."}
    shop.forget_modules()
    shop.edit("shop/factory.py", "From the other.", "Never said.")
    assert shop.gen("run", "talk", "Hi", "--replay", "talk.json").stdout.splitlines()[:-1] == real
    assert "OPENAI_API_KEY" not in os.environ


def test_the_recording_of_a_real_model_replays(project):
    example = REPOSITORY / "generated_examples/content_pipeline"
    shutil.copytree(example, project.root, dirs_exist_ok=True)
    replay = ["--replay", "recording.json"]
    done = project.gen("run", "content-pipeline", "Why bees dance", *replay)
    assert done.exit_code == 0
    assert done.stdout.startswith("WriterAgent: Bees dance to communicate")
    assert "Stopped by a condition (FactCheckerAgent" in done.stdout
    other = project.gen("run", "content-pipeline", "Why ants march", *replay)
    assert other.exit_code == 1
    assert "has no reply for this request of WriterAgent" in other.stderr


def test_a_models_text_cannot_pass_for_another_line(shop):
    reply = f"{MARKUP}\r\nCompleted: 0 turns"
    done = script(shop, f"lambda request: {reply!r}").gen("run", "Triage", "Hi")
    assert done.stdout.splitlines()[:-1] == [
        r"Triage: [bold]a[/] \x1b]0;title\x07\rb",
        "Triage: Completed: 0 turns",
    ]


@given(st.text(st.characters(max_codepoint=0x2070)))
def test_no_control_character_is_shown(text):
    shown = "".join(safe_lines(text))
    assert not [char for char in shown if char < " " or "\x7f" <= char <= "\x9f"]
    assert not set(shown) & set("\u2028\u2029\u202a\u202b\u202d\u202e\u2066\u2067")


def read_until(terminal, expected):
    seen = b""
    while expected not in seen:
        assert select.select([terminal], [], [], 60)[0], seen
        seen += os.read(terminal, 65536)
    return seen


@contextmanager
def on_a_terminal(project, *arguments):
    terminal, child = pty.openpty()
    with subprocess.Popen(
        [sys.executable, "-m", "needlr_codegen", "run", *arguments, "--save", "run.json"],
        cwd=project.root,
        env={**os.environ, "TERM": "xterm", "COLUMNS": "100", "LINES": "30"},
        stdin=child,
        stdout=child,
        stderr=child,
    ) as process:
        try:
            yield process, terminal
        finally:
            process.kill()
            os.close(terminal)
            os.close(child)


def test_keys_that_were_typed_before_an_approval_do_not_answer_it(shop):
    with on_a_terminal(script(shop, REFUND), "Triage", "Hi") as (process, terminal):
        os.write(terminal, b"y\n")
        read_until(terminal, b"Approve?")
        os.write(terminal, b"n\nToo much\n")
        read_until(terminal, b"Completed")
        assert process.wait(60) == 0
    assert "Too much" in stored(shop).text


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_on_a_terminal_text_stays_text_and_a_signal_keeps_the_finished_turns(shop, typed, number):
    script(shop, f"{{'First': [{MARKUP!r}]}}")
    with on_a_terminal(shop, "slow", "Hi") as (process, terminal):
        seen = read_until(terminal, b"stall")
        process.send_signal(number)
        seen += read_until(terminal, b"--resume run.json")
        assert process.wait(60) == 128 + number
    assert rb"[bold]a[/] \x1b]0;title\x07\rb" in seen
    assert b"Traceback" not in seen
    assert stored(shop).stop_reason is StopReason.FAILED
    assert "The run was interrupted." in shop.gen("trace", "run.json").stdout

    typed.append("y")  # The function was interrupted, so it runs again only if approved.
    done = script(shop, "{}").write({"go": ""}).gen("run", "slow", "--resume", "run.json")
    assert (done.exit_code, typed) == (0, [])
    assert "stall: at last" in done.stdout.splitlines()


def test_sigterm_ends_a_saved_run_even_if_async_code_blocks(shop):
    with on_a_terminal(script(shop, "{'First': ['block']}"), "slow", "Hi") as (process, terminal):
        read_until(terminal, b"blocking")
        process.terminate()
        assert process.wait(60) == 143
    assert stored(shop).turns[0].text == "block"


def test_other_commands_load_neither_rich_nor_the_runtime(shop):
    loaded = shop.python("-X", "importtime", "-m", "needlr_codegen", "show").stderr
    assert "needlr_codegen.cli.commands" in loaded
    assert " rich" not in loaded
    assert "agent_framework" not in loaded


def test_a_run_with_no_conversation_does_not_load_the_store(shop):
    command = ["run", "Triage", "Hi", "--save", "run.json"]
    loaded = shop.python("-X", "importtime", "-m", "needlr_codegen", *command).stderr
    assert "needlr_codegen.run.session" in loaded
    assert "needlr_core.store" not in loaded

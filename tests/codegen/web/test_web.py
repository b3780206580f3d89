"""`needlr-gen web`, in a new project with no key."""

import os
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager

import httpx
import pytest

from tests.support.openai_server import API_KEY, OpenAIServer
from tests.support.web_clients import chromium

PAYING = """
from agent_framework import tool
from needlr_core import agent, from_request, sequence_member

@tool(approval_mode="always_require")
def pay(euros: int, user: str = from_request()) -> str:
    return f"Paid {euros} euros to {user}."

@agent(tools=[pay])
@sequence_member("Pay out", order=1)
class Payer: ...
"""


@pytest.fixture
def desk(project, monkeypatch):
    for name in ("OPENAI_BASE_URL", "OPENAI_API_KEY", "OPENAI_MODEL"):
        monkeypatch.delenv(name, raising=False)
    project.gen("init", "desk")
    return project


@contextmanager
def web(project, *options):
    """Gives the process, and a client for the link that it printed."""
    command = [sys.executable, "-m", "needlr_codegen", "web", *options]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, cwd=project.root / "desk", env=os.environ, **pipes) as process:
        try:
            line = process.stdout.readline()
            assert line.startswith("Open http://127.0.0.1:"), process.stderr.read()
            with httpx.Client(base_url=line.split()[1], trust_env=False, timeout=60) as http:
                yield process, http
        finally:
            process.kill()


def say(http, conversation, number, workflow="triage_agent"):
    message = {"id": f"m-{number}", "role": "user", "content": "Hello"}
    http.post(
        f"agui/{workflow}", json={"threadId": conversation, "runId": "r", "messages": [message]}
    )
    return http.get(f"conversations/{conversation}").json()


def test_a_new_project_chats_for_as_long_as_one_likes_and_only_through_the_link(desk):
    with web(desk) as (process, http):
        for number in range(40):
            said = say(http, "long" if number % 4 else f"short-{number}", number)
            assert said["status"] == "ended"
            assert said["messages"][-1]["text"] == "Invoice 7: 40 euros, charged twice."

        assert "find_invoice" in http.get("trace?conversation=long").text
        assert http.get("trace?conversation=other").status_code == 404
        link = str(http.base_url)
        for wrong in (http.base_url.join("/"), f"{link[:-2]}/", f"{link[:-1]}%C3%A9/"):
            assert http.get(f"{wrong}conversations").status_code == 401
        assert http.get("inbox", headers={"Host": "rebound.test"}).status_code == 401
        assert http.get(link[:-1], follow_redirects=True).status_code == 200
        assert not http.cookies

        process.send_signal(signal.SIGINT)
        assert process.communicate(timeout=30)[1].count("\n") == 1  # That no real model is used.
        assert process.returncode == 130
    assert "find_invoice" in desk.gen("trace", "--conversation", "long", cwd="desk").stdout


def test_its_one_caller_edits_their_own_approval_and_gives_the_request_data(desk):
    desk.write({"desk/desk/paying.py": PAYING})
    desk.edit("desk/desk/offline.py", "= {", '= {"Payer": tool_call("pay", euros=9),')
    desk.gen("generate", cwd="desk")
    with web(desk, "--kwarg", "user=u-17") as (process, http):
        assert say(http, "c", 1, "pay_out")["status"] == "waiting"
        (item,) = http.get("inbox").json()["items"]
        http.post(f"inbox/{item['id']}", json={"approved": True, "arguments": {"euros": 5}})
        assert "Paid 5 euros to u-17." in say(http, "c", 1, "pay_out")["messages"][-1]["text"]
        process.send_signal(signal.SIGINT)
        assert "The operator changed ['euros'] and approved" in process.communicate(timeout=30)[1]


def test_a_limit_applies_and_the_terminal_has_the_cause_of_a_failure(desk):
    desk.write({"desk/desk/paying.py": PAYING})
    desk.edit("desk/desk/offline.py", "= {", '= {"Payer": RuntimeError("no credit"),')
    desk.gen("generate", cwd="desk")
    with web(desk, "--limit", "model_calls=1", "--kwarg", "user=u") as (process, http):
        assert say(http, "a", 1)["stop_reason"] == "limit"
        assert say(http, "b", 1, "pay_out")["stop_reason"] == "failed"
        process.terminate()
        assert "no credit" in process.communicate(timeout=30)[1]


def test_its_own_factory_has_the_public_prices(desk, monkeypatch):
    desk.edit("desk/pyproject.toml", "factory = ", "# factory = ")
    monkeypatch.setattr("tests.support.openai_server.MODEL", "gpt-4o")
    with OpenAIServer(["Hello."]) as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        monkeypatch.setenv("OPENAI_API_KEY", API_KEY)
        monkeypatch.setenv("OPENAI_MODEL", "gpt-4o")
        with web(desk, "--limit", "cost=0.50") as (_, http):
            assert say(http, "c", 1)["status"] == "ended"
            # 10 tokens at 2.50 dollars a million, and 2 at 10 dollars.
            assert "<dt>Cost</dt><dd>0.000045<" in http.get("trace?conversation=c").text


def test_it_says_why_it_cannot_start(desk, monkeypatch):
    def refusal(*options, cwd="desk"):
        result = desk.gen("web", *options, cwd=cwd)
        assert result.exit_code == 2
        return result.stderr

    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "Give another --port" in refusal("--port", str(taken.getsockname()[1]))
    assert "--limit takes one of" in refusal("--limit", "euros=1")
    desk.write({"empty/pyproject.toml": ""})
    assert "No workflows found" in refusal(cwd="empty")
    monkeypatch.setitem(sys.modules, "uvicorn", None)
    assert "needs uvicorn: install the `web` extra" in refusal()


@pytest.mark.web
async def test_the_link_opens_a_chat_that_links_to_its_trace(desk):
    with web(desk) as (_, http):
        async with chromium() as browser:
            page = await browser.new_page()
            await page.goto(str(http.base_url))
            await page.get_by_label("Your message").fill("Was invoice 7 charged twice?")
            await page.keyboard.press("Enter")
            await page.locator("#messages").get_by_text("40 euros").wait_for()
            async with page.expect_popup() as trace:
                await page.get_by_role("link", name="Trace").click()
            assert "Finished turns" in await (await trace.value).inner_text("body")

"""The CPU that a server spends on a streamed handoff over AG-UI."""

import asyncio
import gc
import json
from pathlib import Path
from tempfile import TemporaryDirectory
from time import process_time
from uuid import uuid4

from needlr_core import WorkflowFactory, handoffs_to, run_workflow, stream_workflow
from needlr_core.store import Store
from needlr_core.testing import ScriptedChatClient, handoff
from needlr_core.web import Caller, create_app
from tests.support.serving import served

from .measure import medians, report
from .sides.model import PROMPT
from .sides.ours import declare

WORDS, REPEATS = 100, 10
REPLY = " ".join(f"word{number}" for number in range(WORDS))

client = ScriptedChatClient(
    {"A": lambda _: handoff("B"), "B": lambda _: handoff("C"), "C": lambda _: REPLY}
)
factory = WorkflowFactory(
    client, agents=[declare("A", handoffs_to("B")), declare("B", handoffs_to("C")), declare("C")]
)


def create_desk(factory):
    return factory.create_handoff_workflow("A")


async def identify(request):
    return Caller("customer")


async def over_ag_ui(url):
    """The client is a bare socket, so that nearly all of the CPU is the server's."""
    message = {"id": "m-1", "role": "user", "content": PROMPT}
    body = json.dumps({"threadId": uuid4().hex, "runId": "run", "messages": [message]})
    reader, writer = await asyncio.open_connection(url.host, url.port)
    writer.write(
        f"POST /agui/desk HTTP/1.1\r\nHost: {url.host}\r\nConnection: close\r\n"
        f"Content-Type: application/json\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode()
    )
    stream = await reader.read()
    writer.close()
    assert b"TEXT_MESSAGE_CONTENT" in stream
    assert b'"success"' in stream


async def streamed(store):
    chat = store.conversation(uuid4().hex)
    events = [e async for e in stream_workflow(create_desk(factory), PROMPT, conversation=chat)]
    assert events[-1].result.text == REPLY


async def whole(store):
    chat = store.conversation(uuid4().hex)
    assert (await run_workflow(create_desk(factory), PROMPT, conversation=chat)).text == REPLY


async def cpu_seconds(side, argument):
    client.requests.clear()
    gc.collect()
    start = process_time()
    for _ in range(REPEATS):
        await side(argument)
    assert len(client.requests) == 3 * REPEATS
    return (process_time() - start) / REPEATS


def main():
    with TemporaryDirectory() as folder, asyncio.Runner() as runner:
        store = Store(Path(folder, "web.db"))
        app = create_app(factory, store, workflows={"desk": create_desk}, authenticate=identify)
        serving = served(app)
        url = runner.run(serving.__aenter__()).base_url
        sides = {
            "web": lambda: runner.run(cpu_seconds(over_ag_ui, url)),
            "streamed": lambda: runner.run(cpu_seconds(streamed, store)),
            "whole": lambda: runner.run(cpu_seconds(whole, store)),
        }
        time = medians(sides, 9)
        work = "Streamed handoff over AG-UI, CPU"
        report(work, time["web"], "`stream_workflow` with `conversation=`", time["streamed"])
        report(work, time["web"], "`run_workflow` with `conversation=`", time["whole"])
        runner.run(serving.__aexit__(None, None, None))
        runner.run(store.close())

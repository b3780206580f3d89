"""Records the histories that `test_replay.py` replays. Run it once for each new payload format:

    python -m tests.core.temporal.record_histories

It writes to the folder of the format that `needlr_core` has, and overwrites nothing.
"""

import asyncio
import json
import subprocess
import sys
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

from temporalio.client import Client

from needlr_core import RefusedError, WorkflowFactory
from needlr_core.temporal import create_worker, start_workflow, wire
from tests.core.temporal import graphs, screened, teams, trips, unfinished
from tests.core.temporal.support import FLOWS
from tests.support.costs import prices
from tests.support.openai_server import OpenAIServer
from tests.support.projects import REPOSITORY
from tests.support.providers import OpenAIChat, Reply, call, say
from tests.support.runs import DESK
from tests.support.temporal import TemporalServer

FOLDER = REPOSITORY / "tests/fixtures" / f"history_v{wire.FORMAT}"
GRAPHS = graphs.SOURCE + teams.SOURCE + unfinished.SOURCE + screened.SOURCE + trips.SOURCE

# The workflow and the model's replies of each run. The formats take different paths through them.
RUNS = {
    "filtered": ("pipeline", [say("Draft."), say("Red", finish="filter"), say("Sent.")]),
    "thinking": ("review", [say("<think>Approved?</think>No."), say("Billing: Approved.")]),
    "malformed": ("billing", [Reply(calls=(("refund", '{"number": 7'),)), say("Done.")]),
    "paused": ("billing", [call("refund", number=7)]),
    "approved": ("billing", [call("refund", number=7), say("Done.")]),
    "approving": ("approving", [call("refund", number=7), say("Done.")]),
    "redacting": ("redacting", [say("A"), call("find_invoice", number=7), say("B"), say("C")]),
    "guarded": ("guarded", []),
}


class Lenient(OpenAIChat):
    """Accepts any request, such as the malformed arguments that format 1 sends back."""

    def check(self, body):
        return ()


def without_paths(fields):
    return {key: value for key, value in fields.items() if key != "stackTrace"}


async def answer_wrongly_and_then_well(run):
    said = teams.responses(await run.pending(), await run.questions())
    with suppress(ValueError):
        await run.decide(said["decisions"], answers=dict.fromkeys(said["answers"], "Visa"))
    await run.decide(**said)


async def answer_with_a_card_and_then_cash(run):
    (question,) = await run.questions()
    with suppress(RefusedError):
        await run.decide(answers={question.id: "By card"})
    await run.decide(answers={question.id: "Cash"})


async def record(client, name):
    if name == "graph":
        function, server = import_module("shop.graphs").claims, OpenAIServer(graphs.reply_to)
        arguments = {"message": graphs.ORDER, "function_invocation_kwargs": graphs.USER}
    elif name == "team":
        function, server = import_module("shop.graphs").case, OpenAIServer(teams.reply_to)
        arguments = {"message": "Refund"}
    elif name == "screened":
        function, server = import_module("shop.graphs").screened, Lenient(screened.REPLIES)
        arguments = {"message": "Go"}
    elif name == "trip":
        function, server = import_module("shop.graphs").trip, Lenient(trips.REPLIES)
        arguments = {"message": "Go", "function_invocation_kwargs": trips.USER}
    elif name in unfinished.NAMES:
        function = getattr(import_module("shop.graphs"), name)
        server, arguments = OpenAIServer(unfinished.reply_to), {"message": "Go"}
    else:
        flow, replies = RUNS["approved" if name == "priced" else name]
        function, server = getattr(import_module("shop.flows"), flow), Lenient(replies)
        arguments = {"message": "Go"}
    with server as model:
        factory = WorkflowFactory(
            model.client(), packages="shop", prices=prices if name == "priced" else None
        )
        async with create_worker(
            client, factory, task_queue=name, workflows=[function], build_id="fixture"
        ):
            run = await start_workflow(client, function, id=name, task_queue=name, **arguments)
            if name == "team":
                await answer_wrongly_and_then_well(run)
            if name == "screened":
                await answer_with_a_card_and_then_cash(run)
            while (requests := await run.pending()) and name != "paused":
                await run.decide({request.id: True for request in requests})
            history = await run.handle.fetch_history()
    events = json.loads(history.to_json(), object_hook=without_paths)
    compact = json.dumps(events, separators=(",", ":"))
    (FOLDER / f"{name}.json").write_text(compact + "\n")


def write_shop(root):
    (root / "shop").mkdir()
    (root / "pyproject.toml").touch()
    (root / "shop/__init__.py").touch()
    (root / "shop/agents.py").write_text("from needlr_core import *\n" + DESK)
    (root / "shop/flows.py").write_text(FLOWS)
    (root / "shop/graphs.py").write_text(GRAPHS)
    subprocess.run(["needlr-gen", "generate"], cwd=root, check=True)
    sys.path.insert(0, str(root))


async def main():
    FOLDER.mkdir(exist_ok=True)
    with TemporaryDirectory() as folder, TemporalServer(Path(folder)) as server:
        write_shop(Path(folder))
        # The default identity holds the name of this machine.
        client = await Client.connect(server.address, identity="fixture")
        for name in [*RUNS, "graph", "team", "screened", "trip", "priced", *unfinished.NAMES]:
            if not (FOLDER / f"{name}.json").exists():
                await record(client, name)


if __name__ == "__main__":
    asyncio.run(main())

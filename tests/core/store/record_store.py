"""Makes the stored databases. Run it, with `postgres` on PATH, when the schema gets a version:

    python -m tests.core.store.record_store

It writes to the folder of the version that `needlr_core` has, and overwrites nothing.
"""

import asyncio
import shutil
import subprocess
import tempfile
from pathlib import Path

from needlr_core import Approve, Limits, run_workflow
from needlr_core.store import Store
from needlr_core.store.schema import VERSION
from tests.core.store.support import Desk, shipping
from tests.support.postgres import PostgresServer, find_programs
from tests.support.projects import REPOSITORY


async def fill(url):
    """One conversation in each state, named for that state."""
    with tempfile.TemporaryDirectory() as folder:
        desk = Desk(folder)
        async with Store(url) as store:
            ended = store.conversation("ended", owner="Zo\u00eb\0", tenant="a\\cme")
            for message in ("add:1", "add:2"):
                await desk.run(ended, message)

            approvals = store.conversation("approvals")
            first, _ = (await desk.run(approvals, "pay:1,pay:2")).pending
            await desk.run(approvals, decisions={first.id: Approve(arguments={"number": 10})})

            questions = store.conversation("questions")
            paused = await desk.run(questions, "rate:1,ask:1")
            await desk.run(questions, answers={paused.questions[0].id: {"stars": 4}})

            limited = desk.workflow(limits=Limits(model_calls=1))
            await run_workflow(limited, "look:1 look:2", conversation=store.conversation("limit"))

            await desk.run(store.conversation("cancelled"), "pay:3")
            await store.conversation("cancelled").cancel()

            await desk.interrupt(store.conversation("tool"), "look:3 hold:1 look:4")

            function = store.conversation("function")
            task = asyncio.create_task(run_workflow(shipping(desk), "Go", conversation=function))
            await desk.until("ship")
            task.cancel()
            await asyncio.wait([task])


def record_sqlite(path):
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(fill(f"{folder}/store.db"))
        shutil.copyfile(Path(folder, "store.db"), path)


def record_postgres(path):
    """The statements of a dump, without the settings that differ between versions of the server."""
    with PostgresServer().running() as server, server.database() as url:
        asyncio.run(fill(url))
        command = [find_programs() / "pg_dump", "--inserts", "--no-owner", url]
        lines = subprocess.check_output(command, text=True).splitlines(keepends=True)
    skipped = ("--", "\\", "SET ", "SELECT ", "\n")
    path.write_text("".join(line for line in lines if not line.startswith(skipped)))


if __name__ == "__main__":
    folder = REPOSITORY / f"tests/fixtures/store_v{VERSION}"
    folder.mkdir(exist_ok=True)
    for name, record in [("store.sqlite", record_sqlite), ("postgres.sql", record_postgres)]:
        if not (folder / name).exists():
            record(folder / name)

"""Conversations in SQLite: the cost of a saved step, a large map, and a long list."""

import asyncio
import sqlite3
from contextlib import closing
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from uuid import uuid4

from agent_framework import tool
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver

from needlr_core import WorkflowFactory, agent, run_workflow
from needlr_core.store import Store

from .measure import report, seconds
from .sides import langgraph, our_graphs, ours
from .sides.model import PROMPT, InstantClient, replies

WAITING = 100


@tool(approval_mode="always_require")
def refund() -> str:
    return "Refunded."


@agent(tools=[refund])
class Clerk: ...


def steps(runner, folder):
    store = Store(folder / "ours.db")
    opening = AsyncSqliteSaver.from_conn_string(str(folder / "theirs.db"))
    saver = runner.run(opening.__aenter__())
    for turns, rounds in ((10, 31), (200, 3)):
        sides = {
            "ours": lambda turns=turns: ours.chat(turns, store.conversation(uuid4().hex)),
            "theirs": partial(langgraph.chat, turns, saver),
        }
        time = seconds(sides, rounds, expect=turns, runner=runner)
        work = f"Saved step of a {turns}-turn chat"
        report(work, time["ours"] / turns, "LangGraph on SQLite", time["theirs"] / turns)
    runner.run(opening.__aexit__(None, None, None))
    runner.run(store.close())


def large_map(runner, folder):
    store = Store(folder / "map.db")

    async def share_done(items, graph):
        await our_graphs.run_map(items, store.conversation(uuid4().hex), graph)
        return replies.take_count() / items

    for graph, place in (("map", ""), ("nested", ", in a subworkflow")):
        sides = {items: partial(share_done, items, graph) for items in (500, 5000)}
        time = seconds(sides, 3, expect=1, runner=runner)
        report(f"Saved map of 5,000 items{place}", time[5000], "500 items", time[500])
    runner.run(store.close())


async def filled_store(path, size):
    """Some conversations wait. The others are older, and are copies of one that has ended."""
    factory, store = WorkflowFactory(InstantClient(), agents=[Clerk]), Store(path)
    await ours.chat(2, store.conversation("ended"))
    for number in range(WAITING):
        workflow = factory.create_sequential_workflow(Clerk)
        await run_workflow(workflow, PROMPT, conversation=store.conversation(str(number)))
    replies.take_count()
    with closing(sqlite3.connect(path)) as database, database:
        database.executescript(f"""
            CREATE TEMP TABLE ended AS SELECT * FROM needlr_conversations WHERE status = 'ended';
            WITH RECURSIVE copies(n) AS (
                SELECT 2 UNION ALL SELECT n + 1 FROM copies WHERE n < {size - WAITING}
            )
            INSERT INTO needlr_conversations (
                key, owner_digest, tenant_digest, workflow, status, token, updated_at,
                id, owner, tenant
            )
            SELECT hex(randomblob(32)), owner_digest, tenant_digest, workflow, status, token, n,
                'copy-' || n, owner, tenant
            FROM copies, ended;
        """)
        assert database.execute("SELECT count(*) FROM needlr_conversations").fetchone() == (size,)
    return store


def long_list(runner, folder):
    async def list_waiting(store):
        return sum(len(found.pending) for found in await store.conversations(status="waiting"))

    few, many = 10_000, 100_000
    stores = {size: runner.run(filled_store(folder / f"{size}.db", size)) for size in (few, many)}
    sides = {size: partial(list_waiting, store) for size, store in stores.items()}
    time = seconds(sides, 15, repeats=5, expect=WAITING, runner=runner)
    report(f"List the waiting among {many:,}", time[many], f"among {few:,}", time[few])
    for store in stores.values():
        runner.run(store.close())


def main():
    with TemporaryDirectory() as folder, asyncio.Runner() as runner:
        for measure in (steps, large_map, long_list):
            measure(runner, Path(folder))

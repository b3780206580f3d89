"""A desk whose model does what the message says, and whose effects any process can read."""

import asyncio
import sqlite3
import time
from contextlib import closing
from pathlib import Path
from typing import Annotated

from agent_framework import tool
from pydantic import BaseModel, Field

from needlr_core import (
    NeedlrError,
    Returns,
    WorkflowFactory,
    agent,
    delegates_to,
    from_request,
    human,
    run_workflow,
    shared_state,
)
from needlr_core.store import Store
from needlr_core.testing import ScriptedChatClient, delegate, tool_call
from tests.support.graphs import graph, step

# Long enough for a busy machine to renew a claim, and short enough to wait for.
LEASE = 1.0


class Rating(BaseModel):
    stars: Annotated[int, Field(le=5)]


class Basket(BaseModel):
    items: list[int] = []


@human(is_user=True)
class Caller: ...


@human
class Manager(Returns[Rating]): ...


class Desk:
    """In the message "look:1 pay:2,pay:3", each word is a reply, and commas join its calls.

    The model echoes any other message.
    """

    def __init__(self, folder):
        self.folder = Path(folder)
        self.client = ScriptedChatClient(reply_to)
        self.during_look = lambda: None

    @property
    def effects(self):
        journal = self.folder / "journal"
        return journal.read_text().splitlines() if journal.exists() else []

    def note(self, effect):
        with (self.folder / "journal").open("a") as journal:
            journal.write(f"{effect}\n")

    def let_go(self):
        (self.folder / "go").touch()

    async def hold(self, effect):
        self.note(effect)
        while not (self.folder / "go").exists():
            await asyncio.sleep(0.01)

    async def until(self, effect):
        async with asyncio.timeout(20):
            while effect not in self.effects:
                await asyncio.sleep(0.01)

    def workflow(self, **options):
        @tool(approval_mode="always_require")
        async def pay(number: Annotated[int, Field(gt=0)]) -> str:
            self.note(f"pay:{number}")
            return f"paid {number}"

        async def look(number: int, token: str = from_request(default="")) -> str:
            self.note(f"look:{number}{token}")
            self.during_look()
            return f"found {number}"

        async def add(number: int, basket: Basket = shared_state()) -> str:
            basket.items.append(number)
            return "added"

        async def hold(number: int) -> str:
            await self.hold(f"hold:{number}")
            return "held"

        async def block(number: int) -> str:
            self.note(f"block:{number}")
            while not (self.folder / "go").exists():
                time.sleep(0.01)
            return "blocked"

        @agent(instructions="Serve.", tools=[pay, look, add, hold, block])
        @delegates_to(Caller)
        @delegates_to(Manager)
        class Clerk: ...

        factory = WorkflowFactory(self.client, agents=[Clerk, Caller, Manager])
        return factory.create_sequential_workflow(Clerk, **options)

    async def run(self, conversation, message=None, **arguments):
        return await run_workflow(self.workflow(), message, conversation=conversation, **arguments)

    async def start(self, conversation, message="hold:1", **arguments):
        """A task whose run has reached the tool `hold`."""
        task = asyncio.create_task(self.run(conversation, message, **arguments))
        reached = asyncio.create_task(self.until("hold:1"))
        await asyncio.wait([task, reached], return_when=asyncio.FIRST_COMPLETED)
        assert not task.done(), task.result()
        return task

    async def interrupt(self, conversation, message="hold:1"):
        task = await self.start(conversation, message)
        task.cancel()
        await asyncio.wait([task])
        assert task.cancelled()


class RepeatsIds(ScriptedChatClient):
    """A provider that gives every call the same id."""

    def _content(self, *arguments):
        content = super()._content(*arguments)
        content.id = "same~1"
        return content


def shipping(desk):
    """A graph of two functions. The second waits for `let_go`."""

    async def note():
        desk.note("pack")

    pack = step("pack", note)
    return graph(pack, step("ship", lambda: desk.hold("ship"), after=pack))


def reply_to(request):
    messages = request.messages
    start = max(at for at, message in enumerate(messages) if message.role == "user")
    text = messages[start].text
    done = sum(message.role == "assistant" for message in messages[start:])
    words = text.split() if text.partition(":")[0] in CALLS else []
    if done >= len(words):
        return "Done." if words else f"Echo: {text}"
    calls = [call.split(":") for call in words[done].split(",")]
    return [CALLS[name](name, int(number)) for name, number in calls]


def fail(name, number):
    raise OSError("The model is down.")


CALLS = {
    **dict.fromkeys(
        ["pay", "look", "add", "hold", "block"], lambda name, number: tool_call(name, number=number)
    ),
    "ask": lambda name, number: delegate(Caller, f"Question {number}?"),
    "rate": lambda name, number: delegate(Manager, f"Rating {number}?"),
    "fail": fail,
}


def calls_in(result):
    return [(call.name, call.failed) for turn in result.turns for call in turn.tool_calls]


async def status_of(store):
    (info,) = await store.conversations()
    return info.status


async def until_status(store, status):
    async with asyncio.timeout(20):
        while await status_of(store) != status:
            await asyncio.sleep(0.05)


def is_postgres(url):
    return url.startswith("postgresql://")


def sql(url, statement):
    """Run a statement behind the store's back."""
    if is_postgres(url):
        import psycopg

        with psycopg.connect(url, autocommit=True) as connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else []
    with closing(sqlite3.connect(url)) as connection, connection:
        return connection.execute(statement).fetchall()


def tables_in(url):
    if is_postgres(url):
        query = "SELECT tablename FROM pg_tables WHERE schemaname = 'public'"
    else:
        query = "SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT LIKE 'sqlite%'"
    return sorted(name for (name,) in sql(url, query))


def contents_of(url):
    """Every value in every table."""
    rows = [row for table in tables_in(url) for row in sql(url, f"SELECT * FROM {table}")]
    values = [value for row in rows for value in row]
    return b" ".join(value if isinstance(value, bytes) else str(value).encode() for value in values)


def bytes_of(url):
    """What a reader of the database could find. SQLite's files also have what was overwritten."""
    files = [] if is_postgres(url) else Path(url).parent.glob(f"{Path(url).name}*")
    return contents_of(url) + b"".join(file.read_bytes() for file in files)


def run_in_process(url, folder, barrier, conversation_id, message, arguments):
    """Run the desk, and note how that ended. All who share `barrier` open the store at once."""

    async def main():
        desk = Desk(folder)
        barrier.wait()
        async with Store(url, lease=LEASE) as store:
            barrier.wait()
            try:
                result = await desk.run(store.conversation(conversation_id), message, **arguments)
            except NeedlrError as error:
                desk.note(type(error).__name__)
            else:
                desk.note(result.stop_reason)

    asyncio.run(main())

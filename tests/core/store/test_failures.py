"""A database that fails gives a clear error with no password, and no tool runs unrecorded."""

import asyncio
import resource
import socket
import traceback
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

import pytest
from agent_framework import function_middleware

from needlr_core import FormatError, NeedlrError, WorkflowFactory, agent
from needlr_core.store import Store
from needlr_core.store.database import Database, StoreError
from tests.core.store.support import LEASE, calls_in, is_postgres, sql, tables_in, until_status

PASSWORD = "hunter2"


def shown(error):
    """All that a log would show of an error and its causes."""
    return "".join(traceback.format_exception(error)) + repr(error)


async def error_of_opening(url):
    with pytest.raises((NeedlrError, ValueError)) as caught:
        async with Store(url):
            pass
    return caught.value


@contextmanager
def full_disk(url):
    if not is_postgres(url):
        before = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (4096, before[1]))
        try:
            yield
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, before)
        return
    body = "BEGIN RAISE disk_full USING MESSAGE = 'No space left on the disk'; END"
    sql(url, f"CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $$ {body} $$")
    for table in tables_in(url):
        sql(
            url,
            f"CREATE TRIGGER refuse BEFORE INSERT OR UPDATE ON {table} EXECUTE FUNCTION refuse()",
        )
    yield
    sql(url, "DROP FUNCTION refuse CASCADE")


def drop_connections(postgres, url):
    name = url.rpartition("/")[2]
    query = f"SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE datname = '{name}'"
    postgres.execute(query)


@contextmanager
def unreachable(postgres, url):
    name = url.rpartition("/")[2]
    postgres.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS false")
    drop_connections(postgres, url)
    yield
    postgres.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS true")


async def error_during(outage, url, desk, run):
    """Let a save fail. Afterwards the same store must go on, and repeat nothing."""
    async with Store(url, lease=LEASE) as store:
        ticket = store.conversation("ticket")
        task = asyncio.create_task(run(desk.workflow(), "hold:1 look:2", conversation=ticket))
        await desk.until("hold:1")
        with outage:
            desk.let_go()
            with pytest.raises(NeedlrError) as caught:
                await task
        assert desk.effects == ["hold:1"]
        await until_status(store, "interrupted")
        assert calls_in(await desk.run(ticket)) == [("hold", True), ("look", False)]
        assert desk.effects == ["hold:1", "look:2"]
    return caught.value


async def test_a_full_disk_stops_the_run(store_url, desk, run):
    assert "disk" in str(await error_during(full_disk(store_url), store_url, desk, run))


async def test_on_a_full_disk_nothing_starts_and_no_decision_is_lost(
    store, store_url, ticket, desk
):
    paused = await desk.run(ticket, "pay:1")
    decisions = {paused.pending[0].id: True}
    with full_disk(store_url):
        with pytest.raises(NeedlrError, match="disk"):
            await desk.run(store.conversation("new"), "look:1")
        with pytest.raises(NeedlrError, match="disk"):
            await desk.run(ticket, decisions=decisions)
    assert (desk.effects, len(desk.client.requests)) == ([], 1)
    assert (await desk.run(ticket, decisions=decisions)).text == "Done."


@pytest.mark.parametrize("was_written", [False, True])
async def test_an_approved_call_still_runs_after_the_save_before_it_failed(
    ticket, desk, run, monkeypatch, was_written
):
    paused = await run(desk.workflow(), "pay:1,pay:2", conversation=ticket)
    decisions, writes, write = {one.id: True for one in paused.pending}, count(1), Database.write

    async def fail_second(*arguments):
        if next(writes) != 2:
            return await write(*arguments)
        if was_written:
            await write(*arguments)
        raise StoreError("The connection broke.")

    monkeypatch.setattr(Database, "write", fail_second)
    with pytest.raises(StoreError):
        await run(desk.workflow(), decisions=decisions, conversation=ticket)
    assert desk.effects == []
    assert calls_in(await run(desk.workflow(), conversation=ticket)) == [("pay", False)] * 2
    assert desk.effects == ["pay:1", "pay:2"]


async def test_middleware_cannot_swallow_a_failed_save(store_url, ticket, desk, run):
    @function_middleware
    async def retry(context, call_next):
        with full_disk(store_url), suppress(Exception):
            await call_next()
        await call_next()

    async def look(number: int) -> None:
        desk.note(f"look:{number}")

    @agent(tools=[look], middleware=[retry])
    class Stubborn: ...

    workflow = WorkflowFactory(desk.client).create_sequential_workflow(Stubborn)
    with pytest.raises(NeedlrError, match="disk"):
        await run(workflow, "look:1 look:2", conversation=ticket)
    assert "look:2" not in desk.effects
    assert len(desk.effects) <= 1


@pytest.mark.postgres
async def test_a_lost_connection_stops_the_run(postgres, desk, run):
    with postgres.database() as url:
        error = await error_during(unreachable(postgres, url), url, desk, run)
    assert "connection" in str(error)
    assert postgres.password not in shown(error)


@pytest.mark.postgres
async def test_a_connection_that_was_dropped_while_idle_is_replaced(postgres, desk):
    with postgres.database() as url:
        async with Store(url) as store:
            task = await desk.start(store.conversation("ticket"), "hold:1 look:2")
            drop_connections(postgres, url)
            desk.let_go()
            assert calls_in(await task) == [("hold", False), ("look", False)]
            drop_connections(postgres, url)
            assert len(await store.conversations()) == 1


@pytest.mark.postgres
async def test_a_wrong_password_or_database_is_named(postgres):
    url = postgres.url().replace(postgres.password, PASSWORD)
    error = await error_of_opening(url)
    assert "authentication failed" in str(error)
    assert PASSWORD not in shown(error) + repr(Store(url)) + repr(Store(url).conversation("7"))
    error = await error_of_opening(postgres.url("missing"))
    assert "missing" in str(error)
    assert postgres.password not in shown(error)


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://ann:{password}@127.0.0.1:{port}/desk",
        "postgres://ann:{password}@127.0.0.1:{port}/desk",
        "postgresql://127.0.0.1:{port}/desk?password={password}",
        "postgresql://ann:{password}%zz@127.0.0.1:{port}/desk",
        "postgresql://ann:{password} x@127.0.0.1:{port}/desk",
        "postgresql://ann:{password}@[::1:{port}/desk",
        "postgresql://ann:{password}@127.0.0.1:{port}/desk?unknown=1",
        "postgresql://127.0.0.1:{password}/desk",
        "postgresql+psycopg://ann:{password}@127.0.0.1:{port}/desk",
        "mysql://ann:{password}@127.0.0.1:{port}/desk",
        "postgresql:/ann:{password}@127.0.0.1:{port}/desk",
        " postgresql://ann:{password}@127.0.0.1:{port}/desk",
        "host=127.0.0.1 port={port} password={password}",
        "",
    ],
)
async def test_a_wrong_url_shows_no_password_and_makes_no_file(url, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with socket.socket() as closed:  # Holds a port, and accepts no connection.
        closed.bind(("127.0.0.1", 0))
        error = await error_of_opening(url.format(password=PASSWORD, port=closed.getsockname()[1]))
    assert PASSWORD not in shown(error)
    assert list(tmp_path.iterdir()) == []


async def test_a_path_that_is_no_database_is_named_and_left_alone(tmp_path):
    notes = tmp_path / "notes.txt"
    notes.write_text("Dear diary. " * 100)
    for path in (notes, tmp_path, notes / "store.db"):
        assert str(path) in str(await error_of_opening(str(path)))
    assert notes.read_text() == "Dear diary. " * 100


async def test_a_damaged_file_is_named(tmp_path, desk):
    url = str(tmp_path / "store.db")
    async with Store(url) as store:
        await desk.run(store.conversation("ticket"), "Hello")
    whole = Path(url).read_bytes()
    for damaged in (whole[: len(whole) // 2], whole[:4096].ljust(len(whole), b"\xff")):
        Path(url).write_bytes(damaged)
        with pytest.raises(FormatError, match=r"store\.db"):
            async with Store(url) as store:
                await store.conversation("ticket").result()


async def test_only_its_owner_can_read_a_new_file(tmp_path, desk):
    async with Store(str(tmp_path / "store.db")) as store:
        await desk.run(store.conversation("ticket"), "Hello")
        assert {file.stat().st_mode & 0o777 for file in tmp_path.glob("store.db*")} == {0o600}


@pytest.mark.parametrize("lease", [0, -1, float("nan"), float("inf"), "30"])
def test_a_bad_lease_is_refused(tmp_path, lease):
    with pytest.raises((ValueError, TypeError), match="lease"):
        Store(str(tmp_path / "store.db"), lease=lease)

"""The database of every release still opens, and a newer or damaged one is refused."""

import shutil

import pytest

from needlr_core import ConflictError, FormatError, run_workflow
from needlr_core.store import Store
from needlr_core.store.schema import VERSION
from tests.core.store.support import (
    Basket,
    Manager,
    calls_in,
    contents_of,
    is_postgres,
    shipping,
    sql,
)
from tests.support.projects import REPOSITORY


@pytest.fixture(params=range(1, VERSION + 1))
async def old(request, store_url):
    folder = REPOSITORY / f"tests/fixtures/store_v{request.param}"
    if is_postgres(store_url):
        sql(store_url, (folder / "postgres.sql").read_text())
    else:
        shutil.copyfile(folder / "store.sqlite", store_url)
    async with Store(store_url) as store:
        yield store


async def test_an_old_store_is_listed(old):
    listed = await old.conversations()
    assert [(one.id, one.status, len(one.pending), len(one.questions)) for one in listed] == [
        ("ended", "ended", 0, 0),
        ("approvals", "waiting", 1, 0),
        ("questions", "waiting", 0, 1),
        ("limit", "stopped", 0, 0),
        ("cancelled", "stopped", 0, 0),
        ("tool", "interrupted", 0, 0),
        ("function", "interrupted", 0, 0),
    ]
    assert await old.conversations(owner="Zo\u00eb\0", tenant="a\\cme") == listed[:1]


async def test_old_conversations_take_new_messages(old, desk):
    result = await desk.run(old.conversation("ended", owner="Zo\u00eb\0", tenant="a\\cme"), "add:3")
    assert result.state_of(Basket).items == [1, 2, 3]
    with pytest.raises(ConflictError):
        await desk.run(old.conversation("cancelled"))
    assert (await desk.run(old.conversation("cancelled"), "Hello")).text == "Echo: Hello"


async def test_old_decisions_and_answers_are_used(old, desk):
    approvals = old.conversation("approvals")
    (request,) = (await approvals.result()).pending
    await desk.run(approvals, decisions={request.id: True})
    assert sorted(desk.effects) == ["pay:10", "pay:2"]
    assert (await desk.run(old.conversation("questions"), "Yes.")).output_of(Manager).stars == 4


async def test_old_unfinished_runs_go_on(old, desk):
    await desk.run(old.conversation("limit"))
    result = await desk.run(old.conversation("tool"))
    assert calls_in(result) == [("look", False), ("hold", True), ("look", False)]
    desk.let_go()
    function = old.conversation("function")
    (request,) = (await run_workflow(shipping(desk), conversation=function)).pending
    result = await run_workflow(shipping(desk), decisions={request.id: True}, conversation=function)
    assert (result.text, desk.effects) == ("ship", ["look:2", "look:4", "ship"])


async def test_a_newer_schema_is_refused_and_left_alone(store_url, ticket, desk):
    await desk.run(ticket, "Hello")
    sql(store_url, "UPDATE needlr_schema SET version = 99")
    before = contents_of(store_url)
    with pytest.raises(FormatError, match=r"version 99.*Upgrade"):
        async with Store(store_url):
            pass
    assert contents_of(store_url) == before


@pytest.mark.parametrize(
    "damage",
    [
        "UPDATE needlr_journal SET entry = 'x'",
        "UPDATE needlr_journal SET entry = '[1,[[[],7]]]'",
        "UPDATE needlr_journal SET entry = '[1,[[[],{}]]]'",
        "DELETE FROM needlr_journal",
        "DELETE FROM needlr_journal WHERE position = (SELECT min(position) FROM needlr_journal)",
        "DELETE FROM needlr_journal WHERE position = (SELECT max(position) FROM needlr_journal)",
        "DELETE FROM needlr_journal WHERE position = 2",
    ],
)
async def test_a_damaged_conversation_is_named_and_can_be_deleted(store_url, ticket, desk, damage):
    await desk.run(ticket, "look:1 pay:1")
    sql(store_url, damage)
    with pytest.raises(FormatError, match="ticket"):
        await ticket.result()
    with pytest.raises(FormatError, match="ticket"):
        await desk.run(ticket)
    await ticket.delete()
    assert (await desk.run(ticket, "Hello")).text == "Echo: Hello"


async def test_a_damaged_request_is_a_format_error(store, store_url, ticket, desk):
    await desk.run(ticket, "pay:1")
    sql(store_url, "UPDATE needlr_requests SET request = 'x'")
    with pytest.raises(FormatError):
        await store.conversations()

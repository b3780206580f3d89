"""Keys, pages of conversations, and `prune`."""

import asyncio
import random
from datetime import UTC, datetime, timedelta

import pytest

from needlr_core import WorkflowRunError
from tests.core.store.support import contents_of

# Pieces that SQL, a driver, an encoding or a joined key could get wrong.
PIECES = [
    *"aA \0\n'\"\\%_?/:,*\u00e9\U0001f600\ud800",
    "e\u0301",
    "%s",
    "\\u0000",
    "%00",
    "--",
    "01",
    "1",
]


@pytest.fixture
async def one_of_each(store, desk):
    """Conversations whose ids are their statuses."""
    await desk.run(store.conversation("ended"), "Hello")
    await desk.run(store.conversation("waiting"), "pay:1")
    with pytest.raises(WorkflowRunError):
        await desk.run(store.conversation("stopped"), "fail:1")
    await desk.interrupt(store.conversation("interrupted"))
    task = asyncio.create_task(desk.run(store.conversation("running"), "hold:2"))
    await desk.until("hold:2")
    yield ["ended", "waiting", "stopped", "interrupted", "running"]
    desk.let_go()
    await task


async def ids(store, **filters):
    return [info.id for info in await store.conversations(**filters)]


async def paged(store, limit, **filters):
    found, after = [], None
    while page := await store.conversations(limit=limit, after=after, **filters):
        assert len(page) <= limit
        found, after = [*found, *page], page[-1]
    return found


async def test_each_status_is_listed_and_found(store, one_of_each):
    assert [info.status for info in await store.conversations()] == one_of_each
    for status in one_of_each:
        assert await ids(store, status=status) == [status]


async def test_what_a_listing_says(store, desk):
    paused = await desk.run(store.conversation("7", owner="ann", tenant="acme"), "pay:1")
    (info,) = await store.conversations()
    assert (info.id, info.owner, info.tenant) == ("7", "ann", "acme")
    assert info.workflow == desk.workflow().name
    assert (info.pending, info.questions) == (paused.pending, ())
    assert abs(datetime.now(UTC) - info.updated_at) < timedelta(minutes=1)


async def test_id_owner_and_tenant_together_are_the_key(store, desk):
    keys = [(owner, tenant) for owner in ("", "x") for tenant in ("", "x")]
    for owner, tenant in keys:
        result = await desk.run(store.conversation("7", owner=owner, tenant=tenant), "Hello")
        assert len(result.history) == 2
    assert [(info.owner, info.tenant) for info in await store.conversations()] == keys
    assert [info.tenant for info in await store.conversations(owner="")] == ["", "x"]
    assert [info.owner for info in await store.conversations(tenant="")] == ["", "x"]
    await store.conversation("7").delete()
    assert [(info.owner, info.tenant) for info in await store.conversations()] == keys[1:]


async def test_keys_are_data_whatever_characters_they_hold(store, desk):
    chance = random.Random(21)

    def text():
        return "".join(chance.choices(PIECES, k=chance.randint(1, 3)))

    keys = {(text(), text(), text()) for _ in range(25)} | {(p, p, p) for p in PIECES}
    keys = sorted(keys | {("a/b", "c", ""), ("a", "b/c", ""), ("a", "", "b/c")})
    for number, (name, owner, tenant) in enumerate(keys):
        await desk.run(store.conversation(name, owner=owner, tenant=tenant), str(number))
    assert sorted((info.id, info.owner, info.tenant) for info in await paged(store, 7)) == keys
    for number, (name, owner, tenant) in enumerate(keys):
        result = await store.conversation(name, owner=owner, tenant=tenant).result()
        assert [message.text for message in result.history] == [str(number), f"Echo: {number}"]
        assert sorted(await ids(store, owner=owner)) == [key[0] for key in keys if key[1] == owner]
        assert sorted(await ids(store, tenant=tenant)) == [k[0] for k in keys if k[2] == tenant]


@pytest.mark.parametrize("key", [{"id": 7}, {"id": "7", "owner": None}, {"id": "7", "tenant": 1}])
async def test_a_key_must_be_text(store, key):
    with pytest.raises(TypeError, match=list(key)[-1]):
        store.conversation(**key)


async def test_pages_go_from_the_oldest_change_to_the_newest(store, desk):
    names = [str(number) for number in range(12)]
    await asyncio.gather(*(desk.run(store.conversation(name), "Hello") for name in names))
    await asyncio.sleep(0.01)
    await desk.run(store.conversation("3"), "pay:1")
    everything = await store.conversations()
    assert (sorted(info.id for info in everything), everything[-1].id) == (sorted(names), "3")
    assert everything == sorted(everything, key=lambda info: info.updated_at)
    for limit in (1, 5, 12):
        assert await paged(store, limit) == everything
        assert await paged(store, limit, status="ended") == everything[:-1]
    await store.conversation(everything[4].id).delete()
    assert await store.conversations(after=everything[4]) == everything[5:]


@pytest.mark.parametrize("filters", [{"status": "paused"}, {"limit": -1}, {"after": "ticket"}])
async def test_a_bad_filter_is_named(store, filters):
    with pytest.raises((ValueError, TypeError), match=next(iter(filters))):
        await store.conversations(**filters)


async def test_prune_deletes_only_old_ended_conversations(store, store_url, one_of_each):
    assert await store.prune(timedelta(hours=1)) == await store.prune(timedelta.max) == 0
    await asyncio.sleep(0.01)
    assert await store.prune(timedelta(0)) == 1
    assert await ids(store) == one_of_each[1:]
    assert b"Hello" not in contents_of(store_url)


@pytest.mark.parametrize("age", [30, timedelta(days=-1)])
async def test_prune_refuses_a_bad_age(store, ticket, desk, age):
    await desk.run(ticket, "Hello")
    with pytest.raises((ValueError, TypeError), match="older_than"):
        await store.prune(age)
    assert await ids(store) == ["ticket"]

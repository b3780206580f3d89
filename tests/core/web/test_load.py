"""Two server processes on one store carry many payments at once, and one of them is killed.

A payment that is under way at the kill may have reached the bank. It runs again only if the model
asks and a reviewer approves again, and then it has the same idempotency key.
"""

import asyncio
import json
import os
from collections import defaultdict
from contextlib import ExitStack, suppress

import httpx
import pytest

from needlr_core.store import Store
from tests.core.web.bank import GIVEN_UP, MOMENTS, PAID, UNSURE
from tests.support.projects import REPOSITORY
from tests.support.serving import served_apart

pytestmark = pytest.mark.web

INVOICES = range(200)
# The doomed server gets these first, so it surely holds a run at each moment of a payment.
SURELY_DOOMED = range(16)
# Each reviewer edits the amount, so a payment shows whose decision it followed.
EUROS = {"reviewer-1": 80, "reviewer-2": 90}


class Site:
    """The servers, and the people who use them."""

    def __init__(self, stack, store_url, ledger):
        self.ledger, self.processes, self.urls = ledger, {}, {}
        self.decisions = defaultdict(list)
        ledger.touch()
        for server in ("doomed", "survivor"):
            env = {**os.environ, "SERVER": server, "STORE": store_url, "LEDGER": str(ledger)}
            serving = served_apart("tests.core.web.bank:make_app", cwd=REPOSITORY, env=env)
            self.processes[server], self.urls[server] = stack.enter_context(serving)
        self.is_killed = False

    def kill(self):
        self.is_killed = True
        self.processes["doomed"].kill()

    def entries(self, kind):
        entries = map(json.loads, self.ledger.read_text().split("\n")[:-1])
        return [entry for entry in entries if entry["kind"] == kind]

    def servers_for(self, invoice):
        """Both servers. Which is first differs between the invoices that are held alike."""
        return list(self.urls)[:: 1 if invoice in SURELY_DOOMED or invoice // 8 % 2 else -1]

    async def call(self, server, caller, path, body=None, *, hangs_up=False):
        """The response, or None if the server was killed."""
        headers = {"Authorization": f"Bearer {caller}"}
        method, url = "GET" if body is None else "POST", self.urls[server] + path
        try:
            async with (
                httpx.AsyncClient(trust_env=False, verify=False, timeout=None) as http,
                http.stream(method, url, json=body, headers=headers) as response,
            ):
                await (anext(response.aiter_raw()) if hangs_up else response.aread())
                return response
        except httpx.TransportError:
            if server == "doomed" and self.is_killed:
                return None
            raise

    async def ask(self, server, invoice, **options):
        """Every customer uses the same ids, and sends the same request each time."""
        message = {"id": "m-1", "role": "user", "content": f"Pay invoice {invoice}"}
        body = {"threadId": "chat", "runId": "run", "messages": [message]}
        response = await self.call(server, f"customer-{invoice}", "/agui/desk", body, **options)
        if response is None or options:
            return None
        lines = [line for line in response.text.splitlines() if line.startswith("data:")]
        events = [json.loads(line.removeprefix("data:")) for line in lines]
        assert [event["type"] for event in events[-1:]] == ["RUN_FINISHED"], response.text
        return events

    async def customer(self, invoice):
        first, second = self.servers_for(invoice)
        if invoice % 3 or invoice in SURELY_DOOMED:
            await self.ask(first, invoice, hangs_up=True)
            await self.ask(second, invoice)
        else:
            await asyncio.gather(self.ask(first, invoice), self.ask(second, invoice))

    async def rivals(self, item):
        """Both reviewers decide at once, each on another server."""
        invoice = item["arguments"]["invoice"]

        async def decide(server, reviewer):
            body = {"approved": True, "arguments": {"euros": EUROS[reviewer]}}
            response = await self.call(server, reviewer, f"/inbox/{item['id']}", body)
            return reviewer, response and response.status_code

        if invoice in SURELY_DOOMED:
            statuses = [await decision for decision in map(decide, self.urls, EUROS)]
        else:
            statuses = await asyncio.gather(*map(decide, self.servers_for(invoice), EUROS))
        self.decisions[invoice].append(dict(statuses))

    async def reviewers(self, tasks):
        seen = set()
        while True:
            for item in (await self.call("survivor", "reviewer-1", "/inbox")).json()["items"]:
                if item["id"] not in seen:
                    seen.add(item["id"])
                    tasks.create_task(self.rivals(item))
                    await asyncio.sleep(0.01)
            await asyncio.sleep(0.5)


async def until(condition):
    while not await condition():
        await asyncio.sleep(0.1)


async def carry_all(site, store):
    async def count(**filters):
        return len(await store.conversations(limit=1000, **filters))

    async def all_are_open():
        return await count() == len(INVOICES)

    async def one_is_held_at_each_moment():
        held = {entry["invoice"] for entry in site.entries("held")}
        return held >= {invoice for invoice in SURELY_DOOMED if invoice % 8 < len(MOMENTS)}

    async def half_are_paid():
        return len(site.entries("sent")) >= len(INVOICES) / 2

    async def all_have_ended():
        return await count(status="ended") == len(INVOICES)

    for server in site.urls:
        assert (await site.call(server, "reviewer-1", "/inbox")).json() == {"items": []}
    async with asyncio.TaskGroup() as tasks:
        for invoice in INVOICES:
            tasks.create_task(site.customer(invoice))
        await until(all_are_open)
        reviewing = tasks.create_task(site.reviewers(tasks))
        await until(one_is_held_at_each_moment)
        await until(half_are_paid)
        site.kill()
        await until(all_have_ended)
        reviewing.cancel()


async def test_every_payment_is_made_once(store_url, tmp_path):
    with ExitStack() as stack:
        site = Site(stack, store_url, tmp_path / "ledger")
        async with Store(store_url) as store:
            with suppress(TimeoutError):
                async with asyncio.timeout(180):
                    await carry_all(site, store)
            found = await store.conversations(limit=1000)
        assert {info.owner: info.status for info in found if info.status != "ended"} == {}
        assert site.is_killed
        async with asyncio.timeout(120):
            replies = await asyncio.gather(*(site.ask("survivor", number) for number in INVOICES))

    started, sent = site.entries("started"), site.entries("sent")
    held = {entry["invoice"]: entry["moment"] for entry in site.entries("held")}
    assert len({entry["key"] for entry in started}) == len(INVOICES)
    for invoice, events in zip(INVOICES, replies, strict=True):
        tries = [entry for entry in started if entry["invoice"] == invoice]
        payments = [entry for entry in sent if entry["invoice"] == invoice]
        decisions = site.decisions[invoice]
        (messages,) = (event["messages"] for event in events if "messages" in event)
        assert [message["id"] for message in messages if message["role"] == "user"] == ["m-1"]
        assert events[-1]["outcome"]["type"] == "success"

        # Of two rivals, one wins. A killed server may have won without saying so.
        for statuses in decisions:
            assert list(statuses.values()).count(202) <= 1
            assert 202 in statuses.values() or None in statuses.values()
            assert set(statuses.values()) <= {202, 404, 409, None}
        losers = [name for name, status in decisions[0].items() if status in (404, 409)]

        # No call runs without an approval of its own. Only the kill makes the model ask again.
        assert len(tries) <= len(decisions) <= 2
        if len(decisions) == 1:
            assert not any(
                payment["euros"] == EUROS[name] for payment in payments for name in losers
            )
        else:
            assert [entry["server"] for entry in tries] in (["doomed", "survivor"], ["survivor"])
        if held.get(invoice) in ("unsent", "sent"):
            assert len(tries) == (1 if invoice == GIVEN_UP else 2)
        elif invoice in held:
            assert len(tries) == 1

        # A bank takes each key once.
        taken = {(payment["key"], payment["user"]) for payment in payments}
        assert [user for _, user in taken] == [f"customer-{invoice}"]
        assert messages[-1]["content"].endswith(UNSURE if invoice == GIVEN_UP else PAID)

"""The store tests' desk as an app, and people who use it in this process."""

import asyncio
import json
from contextlib import asynccontextmanager
from urllib.parse import quote
from uuid import uuid4

import httpx

from needlr_core import WorkflowFactory
from needlr_core.web import Caller, create_app


async def identify(request):
    """The header holds the fields of the caller, as JSON."""
    fields = request.headers.get("x-caller")
    return Caller(**json.loads(fields)) if fields else None


def app_of(desk, store, **options):
    options.setdefault("workflows", {"desk": lambda factory: desk.workflow()})
    options.setdefault("authenticate", identify)
    return create_app(WorkflowFactory(desk.client), store, **options)


@asynccontextmanager
async def running(app):
    async with app.router.lifespan_context(app):
        yield app


class Person(httpx.AsyncClient):
    def __init__(self, app, id=None, *, prefix="", **fields):
        headers = {"x-caller": json.dumps({"id": id, **fields})} if id else {}
        transport = httpx.ASGITransport(app)
        super().__init__(transport=transport, base_url=f"http://desk.test{prefix}", headers=headers)

    async def say(self, text, conversation="c", workflow="desk", message_id=None):
        """Returns the last event of the reply."""
        message = {"id": message_id or uuid4().hex, "role": "user", "content": text}
        body = {"threadId": conversation, "runId": "r", "messages": [message]}
        body |= {"state": {}, "tools": [], "context": [], "forwardedProps": {}}
        reply = await self.post(f"/agui/{workflow}", json=body)
        assert reply.status_code == 200, reply.text
        return json.loads(reply.text.strip().rpartition("\ndata: ")[2])

    async def read(self, conversation="c"):
        return (await self.get(path_of(conversation))).json()

    async def texts(self, conversation="c"):
        return [message["text"] for message in (await self.read(conversation))["messages"]]

    async def until(self, status, conversation="c"):
        async with asyncio.timeout(20):
            while (found := await self.read(conversation)).get("status") != status:
                await asyncio.sleep(0.02)
        return found

    async def inbox(self):
        return (await self.get("/inbox")).json()["items"]

    async def decide(self, item, **body):
        return await self.post(f"/inbox/{item['id']}", json=body)


def path_of(conversation):
    return f"/conversations/{quote(conversation, safe='')}"

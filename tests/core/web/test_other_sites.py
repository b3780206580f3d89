"""A page of another site cannot make a real, signed-in browser send a message or a decision."""

import json

import pytest
from agent_framework import tool
from fastapi import FastAPI
from fastapi.responses import HTMLResponse

from needlr_core import WorkflowFactory, agent
from needlr_core.store import Store
from needlr_core.testing import ScriptedChatClient, tool_call
from needlr_core.web import Caller, create_app
from tests.support.serving import served
from tests.support.web_clients import chromium

pytestmark = pytest.mark.web

# Each way in which a page can post without asking first, and one that must ask.
POST_IN_EVERY_WAY = """async ([url, body]) => {
    const post = (options) =>
        fetch(url, { method: "POST", credentials: "include", ...options }).catch(() => {});
    const headers = { "Content-Type": "application/json" };
    await post({ body, headers });
    await post({ body, headers, mode: "no-cors" });
    await post({ body, headers: { "Content-Type": "text/plain; application/json" } });
    await post({ body: new Blob([body]), mode: "no-cors", referrerPolicy: "no-referrer" });
    await post({ body: new Blob([body], { type: "application/json" }), mode: "no-cors" });
}"""


@tool(approval_mode="always_require")
def book_seat() -> str:
    return "Booked."


@agent(tools=[book_seat])
class Clerk: ...


async def identify(request):
    return Caller("ann") if request.cookies.get("session") == "ann" else None


def message(thread):
    messages = [{"id": "m-1", "role": "user", "content": "Book."}]
    return {"threadId": thread, "runId": "r", "messages": messages}


async def test_only_the_apps_own_origin_can_post(tmp_path):
    client = ScriptedChatClient({Clerk: lambda request: tool_call(book_seat)})
    app = create_app(
        WorkflowFactory(client),
        Store(tmp_path / "store.db"),
        workflows={"desk": lambda factory: factory.create_sequential_workflow(Clerk)},
        authenticate=identify,
        user_approves=["book_seat"],
    )
    other_site = FastAPI()
    other_site.get("/")(lambda: HTMLResponse("<p>Another site</p>"))

    # The two differ only in their port, so the browser sends the cookie from both.
    async with (
        served(app, cookies={"session": "ann"}) as ann,
        served(other_site) as other,
        chromium() as browser,
    ):
        await ann.post("/agui/desk", json=message("own"))
        (item,) = (await ann.get("/inbox")).json()["items"]
        call = {"name": "desk", "arguments": {"message": "Book."}}
        posts = {
            f"/inbox/{item['id']}": {"approved": True},
            "/conversations/own/cancel": {},
            "/agui/desk": message("forged"),
            "/mcp": {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call},
        }
        page = await browser.new_page()
        cookie = {"name": "session", "value": "ann", "url": str(ann.base_url)}
        await page.context.add_cookies([cookie])

        async def conversations_after_posts_from(site):
            await page.goto(str(site.base_url))
            for path, body in posts.items():
                url = str(ann.base_url.join(path))
                await page.evaluate(POST_IN_EVERY_WAY, [url, json.dumps(body)])
            found = (await ann.get("/conversations")).json()["items"]
            return {conversation["id"]: conversation["status"] for conversation in found}

        assert await conversations_after_posts_from(other) == {"own": "waiting"}
        assert len(client.requests) == 1
        assert (await conversations_after_posts_from(ann))["forged"] == "waiting"

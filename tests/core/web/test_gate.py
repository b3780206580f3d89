"""What every request must pass, on every route."""

import pytest
from fastapi import HTTPException
from fastapi.middleware.cors import CORSMiddleware

from tests.core.web.desk_app import Person, app_of, running

POSTS = ["/agui/desk", "/mcp", "/inbox/x", "/conversations/c/cancel", "/conversations/c/retry"]
JSON = {"content-type": "application/json; charset=utf-8"}


@pytest.fixture
async def ann(desk, store):
    async with running(app_of(desk, store)) as app:
        yield Person(app, "ann")


@pytest.mark.parametrize(
    "source",
    [
        {"sec-fetch-site": "cross-site", "origin": "http://other.test"},
        {"sec-fetch-site": "same-site", "origin": "http://blog.desk.test"},
        {"origin": "http://desk.test:81"},
        {"origin": "null"},
    ],
)
async def test_what_another_site_can_make_a_browser_send_is_refused(ann, source):
    await ann.say("pay:1")
    kinds = ["text/plain", "text/plain; application/json", "application/x-www-form-urlencoded"]

    for path in POSTS:
        for headers in [{}, *({"content-type": kind} for kind in kinds)]:
            assert (await ann.post(path, headers=source | headers)).status_code == 403
        preflight = source | {"access-control-request-method": "POST"}
        reply = await ann.options(path, headers=preflight)
        assert "access-control-allow-origin" not in reply.headers
    assert (await ann.read())["status"] == "waiting"


@pytest.mark.parametrize(
    "headers",
    [
        pytest.param({}, id="no browser"),
        pytest.param({"origin": "http://desk.test"}, id="plain HTTP"),
        pytest.param({"origin": "https://shop.test", "sec-fetch-site": "same-origin"}, id="proxy"),
        pytest.param({"origin": "http://shop.test", **JSON}, id="proxy with plain HTTP"),
    ],
)
async def test_the_apps_own_clients_pass(ann, headers):
    await ann.say("pay:1")

    assert (await ann.post("/conversations/c/cancel", headers=headers)).status_code == 204


async def test_cors_lets_a_front_end_in(desk, store):
    app, front = app_of(desk, store), "https://front.test"
    app.add_middleware(CORSMiddleware, allow_origins=[front], allow_methods=["POST"])
    async with running(app):
        ann = Person(app, "ann")
        await ann.say("pay:1")
        headers = {"origin": front, "sec-fetch-site": "cross-site", **JSON}
        reply = await ann.post("/conversations/c/cancel", headers=headers)

    assert (reply.status_code, reply.headers["access-control-allow-origin"]) == (204, front)


@pytest.mark.parametrize("path", ["/", "/inbox", "/missing"])
async def test_nothing_can_be_framed(ann, path):
    assert (await ann.get(path)).headers["x-frame-options"] == "DENY"


@pytest.mark.parametrize("path", POSTS)
async def test_a_large_body_is_refused_without_reading_it_all(ann, path):
    sent = []

    async def chunks():
        for number in range(100):
            sent.append(number)
            yield b" " * 1_000_000

    assert (await ann.post(path, content=b" " * 10_000_001)).status_code == 413
    assert (await ann.post(path, content=chunks())).status_code == 413
    assert len(sent) == 11


async def test_a_body_at_the_limit_is_read_whole(ann):
    await ann.say("ask:1")
    (item,) = await ann.inbox()

    async def chunks():
        yield b'{"answer":'.ljust(10_000_000 - 7)
        yield b'"Blue"}'

    assert (await ann.post(f"/inbox/{item['id']}", content=chunks())).status_code == 202


@pytest.mark.parametrize(
    ("outcome", "status"), [(OSError("secret"), 500), ("secret", 500), (HTTPException(429), 429)]
)
async def test_a_broken_sign_in_lets_nobody_in(desk, store, caplog, outcome, status):
    async def authenticate(request):
        if isinstance(outcome, Exception):
            raise outcome
        return outcome

    async with running(app_of(desk, store, authenticate=authenticate)) as app:
        reply = await Person(app).get("/inbox")

    assert reply.status_code == status
    assert "secret" not in reply.text
    assert ("A request failed." in caplog.text) == (status == 500)

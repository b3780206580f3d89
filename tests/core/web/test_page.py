"""The page, in a real browser and against a real server."""

import asyncio
from contextlib import AsyncExitStack
from datetime import date
from decimal import Decimal
from types import SimpleNamespace
from typing import Annotated, Literal

import pytest
import pytest_asyncio
from agent_framework import tool
from fastapi import FastAPI
from playwright.async_api import expect
from pydantic import BaseModel, Field

from needlr_core import Limits, RefusedError, Returns, WorkflowFactory, agent, human
from needlr_core.store import Store
from needlr_core.testing import ScriptedChatClient, tool_call
from needlr_core.web import Caller, create_app
from tests.support.serving import served
from tests.support.web_clients import chromium

pytestmark = [pytest.mark.web, pytest.mark.asyncio(loop_scope="module")]
expect.set_options(timeout=15_000)

CALLERS = {
    "ann": Caller("ann"),
    "rita": Caller("rita", is_reviewer=True),
    "rob": Caller("rob", is_reviewer=True),
}
MARKUP = '<img src=x onerror="document.title=1"><script>document.title=1</script> &amp;'
RECORD_NOTICES = """() => {
    window.notices = [];
    const node = document.getElementById("notice-text");
    new MutationObserver(() => notices.push(node.textContent)).observe(node, { childList: true });
}"""


class Address(BaseModel):
    street: str
    floor: int | None = None


class Card(BaseModel):
    kind: Literal["card"]
    digits: str


class Voucher(BaseModel):
    kind: Literal["voucher"]
    digits: str


class Verdict(BaseModel):
    is_fair: bool
    remarks: list[str] = []


ORDER = {
    "account": 2**63 + 1,
    "price": "19.90",
    "speed": "slow",
    "is_gift": False,
    "items": ["pen", "ink\r\npot"],
    "address": {"street": "Elm 1"},
    "payment": {"kind": "voucher", "digits": "007"},
    "counts": {"pen": 2},
    "day": "2030-01-02",
    "note": "Ring twice",
}


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def browser():
    async with chromium() as browser:
        yield browser


@pytest_asyncio.fixture(loop_scope="module")
async def desk(browser, tmp_path):
    """`await desk.serve(*replies)` starts a server, and `await desk.visit(name)` opens its page."""
    desk = SimpleNamespace(calls=[], gate=asyncio.Event(), errors=[])

    @tool(approval_mode="always_require")
    def refund(amount: Annotated[float, Field(gt=0, description="In euros")], invoice: int) -> str:
        desk.calls.append((amount, invoice))
        return "Done."

    @tool(approval_mode="always_require")
    def order(
        account: int,
        price: Decimal,
        speed: Literal["slow", "fast"],
        is_gift: bool,
        items: list[str],
        address: Address,
        payment: Card | Voucher,
        counts: dict[str, int],
        day: date,
        note: str | None = None,
        billing: Address | None = None,
    ) -> str:
        desk.calls.append({name: value for name, value in locals().items() if name != "desk"})
        return "Done."

    async def look_up() -> str:
        desk.calls.append("look_up")
        await desk.gate.wait()
        return "Found."

    @agent(tools=[refund, order, look_up])
    class BillingAgent: ...

    async def identify(request):
        return CALLERS.get(request.cookies.get("name"))

    async def serve(*replies, then=(), prefix="", guards=(), **options):
        desk.client = ScriptedChatClient({BillingAgent: replies})
        app = create_app(
            WorkflowFactory(desk.client, input_guards=guards),
            await stack.enter_async_context(Store(str(tmp_path / "desk.db"))),
            workflows={"desk": lambda made: made.create_sequential_workflow(BillingAgent, *then)},
            authenticate=identify,
            **options,
        )
        if prefix:
            app, mounted = FastAPI(), app
            app.mount(prefix, mounted)
        desk.url = f"{(await stack.enter_async_context(served(app))).base_url}{prefix}"

    async def visit(name, place="", **options):
        context = await stack.enter_async_context(await browser.new_context(**options))
        await context.add_cookies([{"name": "name", "value": name, "url": desk.url}])
        page = await context.new_page()
        page.on("pageerror", desk.errors.append)
        page.on("console", lambda line: "Policy" in line.text and desk.errors.append(line.text))
        await page.goto(desk.url + place)
        return page

    desk.serve, desk.visit = serve, visit
    async with AsyncExitStack() as stack:
        yield desk
        desk.gate.set()
    assert not desk.errors


async def say(page, text):
    await page.get_by_label("Your message").fill(text)
    await page.keyboard.press("Enter")


def messages(page):
    return page.locator(".message .body")


def notice(page):
    return page.locator("#notice-text")


async def press(page, name):
    await page.get_by_role("button", name=name, exact=True).click()


async def waiting_for_review(desk, call):
    await desk.serve(call, "All done.")
    ann = await desk.visit("ann")
    await say(ann, "Please.")
    await expect(notice(ann)).to_contain_text("Waiting for a reviewer to approve")
    return ann, await desk.visit("rita", "#inbox")


async def test_a_reply_streams_with_its_speaker_and_stays_text(desk):
    await desk.serve([MARKUP, tool_call("look_up")], "Found it.")
    page = await desk.visit("ann")
    await expect(page.get_by_label("Your message")).to_be_focused()
    await say(page, MARKUP)

    await expect(messages(page)).to_have_text([MARKUP, MARKUP])
    await expect(page.locator(".speaker")).to_have_text(["You", "Billing agent"])
    await expect(notice(page)).to_have_text("Billing agent is working…")
    desk.gate.set()
    await expect(page.locator("#announcements")).to_contain_text("Found it.")
    await expect(page.locator("#conversations a")).to_contain_text(["<img src=x"])
    assert await page.locator("img").count() == 0


async def test_a_reload_in_mid_reply_sends_nothing_twice_and_keeps_the_draft(desk):
    await desk.serve(tool_call("look_up"), "Found it.", "Bye.")
    page = await desk.visit("ann")
    await say(page, "Find it.")
    await expect(notice(page)).to_have_text("Billing agent is working…")
    await say(page, "Thanks")  # It is busy, so this stays a draft.
    await page.reload()
    await expect(notice(page)).to_have_text("Billing agent is working…")
    desk.gate.set()

    await expect(messages(page)).to_have_text(["Find it.", "Found it."])
    await expect(page.get_by_label("Your message")).to_have_value("Thanks")
    await press(page, "Send")
    await expect(messages(page)).to_have_text(["Find it.", "Found it.", "Thanks", "Bye."])
    assert desk.calls == ["look_up"]


@pytest.mark.parametrize("reloads", [False, True])
@pytest.mark.parametrize("has_arrived", [False, True])
async def test_a_lost_connection_runs_the_message_once(desk, has_arrived, reloads):
    await desk.serve("Hello.")
    page = await desk.visit("ann")

    async def drop(route):
        if not has_arrived:
            return await route.abort()
        whole = await (await route.fetch()).text()
        return await route.fulfill(body=whole[: len(whole) // 2], content_type="text/event-stream")

    await page.route("**/agui/*", drop)
    await say(page, "Hi")
    await expect(notice(page)).to_contain_text("The connection was lost")
    await page.unroute_all(behavior="wait")
    if reloads:
        await page.reload()

    await expect(messages(page)).to_have_text(["Hi", "Hello."])
    await expect(notice(page)).to_be_empty()
    assert len(desk.client.requests) == 1


async def test_a_reviewer_edits_an_amount_while_the_inbox_refreshes(desk):
    ann, rita = await waiting_for_review(desk, tool_call("refund", amount=120, invoice=7))
    amount = rita.get_by_label("Amount")
    for wrong in ("80,50", "0", ""):
        await amount.fill(wrong)
        await press(rita, "Approve with changes")
        assert await amount.evaluate("field => field.validationMessage")
    await amount.fill("80")
    for _ in range(2):
        async with rita.expect_response("**/inbox"):
            await rita.evaluate("document.dispatchEvent(new Event('visibilitychange'))")
    await rita.keyboard.type(".5\n")  # Enter approves nothing.
    await expect(rita.get_by_text("Was: 120")).to_be_visible()
    await press(rita, "Approve with changes")

    await expect(rita.get_by_text("You approved this, with your changes.")).to_be_focused()
    await expect(messages(ann)).to_have_text(["Please.", "All done."])
    assert desk.calls == [(80.5, 7)]


@pytest.mark.parametrize("is_told_first", [False, True])
async def test_a_rival_is_told_that_it_was_declined_by_someone_else(desk, is_told_first):
    ann, rita = await waiting_for_review(desk, tool_call("refund", amount=120, invoice=7))
    rob = await desk.visit("rob", "#inbox")
    await rob.get_by_label("Amount").fill("5")
    if not is_told_first:
        await rob.route("**/inbox", lambda route: route.abort())
    await rita.get_by_label("Reason").fill("Too late")
    await press(rita, "Decline")
    await expect(messages(ann)).to_have_count(2)
    if not is_told_first:
        await press(rob, "Approve with changes")

    await expect(rob.get_by_text("Someone else answered it")).to_be_visible()
    assert "Too late" in desk.client.requests[-1].messages[-1].contents[0].result
    assert not desk.calls


async def test_a_form_has_a_field_for_each_kind_of_value(desk):
    ann, rita = await waiting_for_review(desk, tool_call("order", **ORDER))
    await expect(rita.get_by_label("Account")).to_have_value(str(2**63 + 1))
    await rita.get_by_label("Account").fill(str(2**63 + 3))
    await rita.get_by_label("Price").fill("0.10")
    await rita.get_by_label("Speed").select_option("fast")
    await rita.get_by_label("Is gift").check()
    await press(rita, "Remove Items 1")
    await press(rita, "Add to Items")
    await rita.keyboard.type("nib")
    await rita.get_by_label("Floor").fill("3")
    await rita.get_by_label("Digits").fill("008")
    await rita.get_by_label("Value").fill("4")
    await rita.get_by_label("Day").fill("2031-02-03")
    await rita.get_by_label("Note").fill("")
    await rita.get_by_label("Include billing").check()
    await rita.get_by_role("group", name="Billing").get_by_label("Street").fill("Oak 2")
    await press(rita, "Approve with changes")

    await expect(messages(ann)).to_have_count(2)
    assert desk.calls == [
        {
            "account": 2**63 + 3,
            "price": Decimal("0.10"),
            "speed": "fast",
            "is_gift": True,
            "items": ["ink\r\npot", "nib"],
            "address": {"street": "Elm 1", "floor": 3},
            "payment": {"kind": "voucher", "digits": "008"},
            "counts": {"pen": 4},
            "day": date(2031, 2, 3),
            "note": None,
            "billing": {"street": "Oak 2", "floor": None},
        }
    ]


async def test_an_owner_approves_in_the_chat_on_a_phone(desk):
    await desk.serve(tool_call("order", **ORDER), "Ordered." * 40, user_approves=["order"])
    page = await desk.visit("ann", viewport={"width": 320, "height": 640}, color_scheme="dark")
    await page.evaluate(RECORD_NOTICES)
    await say(page, "Order it.")
    await expect(notice(page)).to_have_text("Waiting for your approval.")
    await expect(page.get_by_role("article")).to_contain_text(str(2**63 + 1))
    assert await page.locator("article input, article textarea").count() == 0
    await press(page, "Approve")

    await expect(messages(page)).to_have_count(2)
    assert await page.locator("#transcript").evaluate("node => node.scrollWidth") <= 320
    assert "reviewer" not in " ".join(await page.evaluate("notices"))
    await expect(page.get_by_label("Your message")).to_be_focused()
    await press(page, "History")
    await expect(page.get_by_role("link", name="Order it.")).to_be_visible()


async def test_the_user_answers_with_a_message_and_a_reviewer_with_a_form(desk):
    @human(is_user=True)
    class Customer: ...

    @human
    class Judge(Returns[Verdict]): ...

    await desk.serve("Which invoice?", then=[Customer, Judge])
    ann = await desk.visit("ann")
    await say(ann, "Help.")
    await expect(notice(ann)).to_contain_text("Waiting for your answer")
    await say(ann, "Seven.")
    await expect(notice(ann)).to_contain_text("Waiting for a reviewer to answer")
    rita = await desk.visit("rita", "#inbox")
    await rita.get_by_label("Is fair").select_option("Yes")
    await press(rita, "Send answer")

    await expect(messages(ann).last.get_by_role("definition")).to_have_text(["Yes", "None"])


async def test_a_failure_can_be_tried_again(desk):
    await desk.serve(RuntimeError("secret"), "Here.")
    page = await desk.visit("ann")
    await say(page, "Hi")
    await expect(notice(page)).to_contain_text("Something went wrong")
    await press(page, "Try again")
    await expect(messages(page)).to_have_text(["Hi", "Here."])


async def test_a_limit_is_explained(desk):
    await desk.serve(tool_call("look_up"), "Here.", limits=Limits(model_calls=1))
    desk.gate.set()
    page = await desk.visit("ann")
    await say(page, "Hi")
    await expect(notice(page)).to_contain_text("more time or work than is allowed")
    await expect(page.get_by_role("button", name="Try again")).to_be_hidden()


async def test_stopping_withdraws_what_waits(desk):
    ann, rita = await waiting_for_review(desk, tool_call("refund", amount=120, invoice=7))
    await expect(rita.get_by_label("Amount")).to_be_visible()
    await press(ann, "Cancel")
    await expect(notice(ann)).to_contain_text("This was stopped")
    await expect(rita.get_by_text("This is no longer waiting")).to_be_visible()


async def test_a_refused_message_goes_back_to_the_box(desk):
    def no_passwords(text):
        if "password" in text:
            raise RefusedError("a password")
        return text

    await desk.serve("Hello.", guards=[no_passwords])
    page = await desk.visit("ann")
    await say(page, "My password is 1")
    await expect(notice(page)).to_contain_text("Your message was refused")
    await expect(page.get_by_label("Your message")).to_have_value("My password is 1")
    await say(page, "Hi")
    await expect(messages(page)).to_have_text(["Hi", "Hello."])


async def test_a_message_is_kept_when_the_sign_in_has_ended(desk):
    await desk.serve("Hello.")
    page = await desk.visit("ann")
    await expect(page.get_by_label("Your message")).to_be_visible()
    await page.context.clear_cookies()
    await say(page, "Hi")
    await expect(notice(page)).to_contain_text("not sent, because you are not signed in")
    await expect(page.get_by_label("Your message")).to_have_value("Hi")


async def test_stopping_a_reply_lets_the_user_write_again(desk):
    await desk.serve(tool_call("look_up"), "Hello.")
    page = await desk.visit("ann")
    await say(page, "Find it.")
    await expect(notice(page)).to_have_text("Billing agent is working…")
    await press(page, "Stop")
    await expect(notice(page)).to_contain_text("This was stopped")
    await say(page, "Hi")
    await expect(messages(page)).to_have_text(["Find it.", "Hi", "Hello."])


async def test_a_stranger_is_told_to_sign_in(desk):
    await desk.serve()
    page = await desk.visit("nobody")
    await expect(page.get_by_role("alert")).to_contain_text("You are not signed in")
    await expect(page.get_by_label("Your message")).to_be_hidden()


@pytest.mark.parametrize("address", ["/help/desk/", "/help/desk"])
async def test_it_works_below_a_prefix(desk, address):
    await desk.serve("Hello.", prefix="/help/desk")
    page = await desk.visit("ann")
    # As behind a proxy that adds no slash.
    await page.evaluate("address => history.replaceState(null, '', address)", address)

    async def without_redirect(route):
        await route.fulfill(response=await route.fetch(url=f"{desk.url}/"))

    await page.route(desk.url, without_redirect)
    await page.reload()
    await say(page, "Hi")
    await expect(messages(page)).to_have_text(["Hi", "Hello."])
    assert page.url.partition("#")[0].endswith(address)


async def test_the_reply_after_an_approval_is_shown_as_it_comes(desk):
    replies = ["First.", tool_call("refund", amount=1, invoice=7)], ["Next.", tool_call("look_up")]
    await desk.serve(*replies, "Last.", user_approves=["refund"])
    page = await desk.visit("ann")
    await say(page, "Hi")
    await press(page, "Approve")

    await expect(messages(page)).to_have_text(["Hi", "First. Next."])
    await page.reload()
    await expect(messages(page)).to_have_text(["Hi", "First. Next."])
    await expect(notice(page)).to_have_text("Billing agent is working…")
    desk.gate.set()
    await expect(messages(page)).to_have_text(["Hi", "First. Next. Last."])


async def test_a_long_number_beside_an_edit_keeps_its_digits_in_an_older_browser(desk):
    address = {"street": f'"{2**63}', "floor": 2**53 + 1}
    ann, rita = await waiting_for_review(desk, tool_call("order", **ORDER | {"address": address}))
    await rita.add_init_script("""
        const parse = JSON.parse;
        JSON.parse = (text, revive) => parse(text, revive && ((key, value) => revive(key, value)));
        delete JSON.rawJSON;
    """)
    await rita.reload()
    await expect(rita.get_by_label("Street")).to_have_value(address["street"])
    await rita.get_by_label("Street").fill("Oak 2")
    await press(rita, "Approve with changes")

    await expect(messages(ann)).to_have_count(2)
    assert desk.calls[0]["address"] == {"street": "Oak 2", "floor": 2**53 + 1}

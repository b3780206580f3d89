"""A server whose clerk pays invoices. It writes each try at a payment to a ledger.

A doomed server holds some runs for ever, so that it is killed at each moment of a payment.
"""

import json
import os

from agent_framework import chat_middleware, tool

from needlr_core import WorkflowFactory, agent, from_request, handoffs_to, idempotency_key
from needlr_core.store import Store
from needlr_core.testing import ScriptedChatClient, handoff, tool_call
from needlr_core.web import Caller, create_app
from tests.support.graphs import forever
from tests.support.runs import results_in

MOMENTS = ["before", "unsent", "sent", "after"]
GIVEN_UP = MOMENTS.index("sent")
"""The one invoice whose interrupted payment the model does not ask for again."""
PAID, UNSURE = "It is paid.", "It may be paid."


def write(**entry):
    with open(os.environ["LEDGER"], "a") as ledger:
        ledger.write(json.dumps({"server": os.environ["SERVER"], **entry}) + "\n")


async def hold(moment, invoice):
    if os.environ["SERVER"] == "doomed" and invoice % 8 == MOMENTS.index(moment):
        write(kind="held", invoice=invoice, moment=moment)
        await forever()


@tool(approval_mode="always_require")
async def pay(invoice: int, euros: int, user: str = from_request()) -> str:
    write(kind="started", invoice=invoice, key=idempotency_key())
    await hold("unsent", invoice)
    write(kind="sent", invoice=invoice, euros=euros, user=user, key=idempotency_key())
    await hold("sent", invoice)
    return "The bank took it."


@agent
@handoffs_to("Clerk")
class Triage: ...


@agent(tools=[pay])
class Clerk: ...


def invoice_in(request):
    return int(request.messages[0].text.split()[-1])


def is_paid(request):
    return any("The bank took it." in result for result in results_in(request))


def clerk(request):
    invoice = invoice_in(request)
    if is_paid(request):
        return PAID
    if results_in(request) and invoice == GIVEN_UP:
        return UNSURE
    return ["One moment, please.", tool_call("pay", invoice=invoice, euros=100)]


@chat_middleware
async def slow_model(context, call_next):
    await hold("after" if is_paid(context) else "before", invoice_in(context))
    await call_next()


async def identify(request):
    name = request.headers["Authorization"].removeprefix("Bearer ")
    return Caller(name, is_reviewer=name.startswith("reviewer"))


def make_app():
    factory = WorkflowFactory(
        ScriptedChatClient({Triage: lambda request: handoff(Clerk), Clerk: clerk}),
        agents=[Triage, Clerk],
        configure=lambda cls: {"extra_middleware": [slow_model] if cls is Clerk else []},
    )
    return create_app(
        factory,
        Store(os.environ["STORE"], lease=5),
        workflows={"desk": lambda factory: factory.create_handoff_workflow(Triage)},
        authenticate=identify,
        request_data=lambda owner, tenant: {"user": owner},
    )

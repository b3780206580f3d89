"""The agents of the provider tests, and ways to look at what a provider was sent.

The reasoning in a stored fixture is signed for the instructions and tools of Billing, so keep them.
"""

import json
from collections import defaultdict
from itertools import pairwise

import pytest
from agent_framework import tool

from needlr_core import WorkflowFactory, agent, group_chat_member, handoffs_to, sequence_member
from tests.support.providers import PROVIDERS, Responses, call

tools_run = []


def find_invoice(number: int = 0) -> str:  # No docstring, which Bedrock's tools need.
    tools_run.append(("find_invoice", number))
    return f"invoice {number}: 49 EUR"


@tool(approval_mode="always_require")
async def refund(number: int) -> str:
    """Pay an invoice back."""
    tools_run.append(("refund", number))
    return f"refunded {number}"


ODD_RESULTS = {
    "empty": "",
    "blank": " \n",
    "none": None,
    "empty list": [],
    "lone surrogate": "caf\udce9",
    "escaped surrogate": '{"name": "caf\\udce9"}',
    "not a number": {"ratio": float("nan")},
}


async def odd_result(kind: str) -> object:
    """Return something that a provider may refuse. An unknown kind raises an error."""
    return ODD_RESULTS[kind]


@agent(instructions="You are Triage.")
@handoffs_to("Billing")
@group_chat_member("desk", 1)
@sequence_member("desk", 1)
class Triage: ...


@agent(instructions="You are Billing.", tools=[find_invoice, refund, odd_result])
@handoffs_to(Triage)
@group_chat_member("desk", 2)
@sequence_member("desk", 2)
class Billing: ...


TO_BILLING, TO_TRIAGE = call("handoff_to_billing"), call("handoff_to_triage")


def only(*providers):
    return pytest.mark.parametrize("provider", providers, ids=lambda each: each.__name__)


def all_but(*providers):
    return only(*(each for each in PROVIDERS if each not in providers))


class Service:
    """A provider's mock and its real client, and workflows that use them."""

    def __init__(self, mock):
        self.mock = mock
        self.client = mock.client()
        self.factory = WorkflowFactory(self.client, agents=[Triage, Billing])

    def play(self, *replies):
        self.mock.play(replies)

    def workflow(self, topology, **overrides):
        """Triage speaks first, and then Billing. `overrides` are for both of them."""
        options = {"configure": lambda _: overrides}
        if topology == "handoff":
            return self.factory.create_handoff_workflow(Triage, **options)
        if topology == "chat":
            return self.factory.create_group_chat_workflow("desk", 4, **options)
        return self.factory.create_sequential_workflow("desk", **options)

    def alone(self, agent_class, **overrides):
        return self.factory.create_sequential_workflow(agent_class, configure=lambda _: overrides)

    @property
    def last_request(self):
        return json.dumps(self.mock.requests[-1], ensure_ascii=False)

    @property
    def stateless(self):
        """Overrides with which every request holds the whole conversation."""
        return {"default_options": {"store": False}} if isinstance(self.mock, Responses) else {}

    def assert_requests_only_grow(self):
        """Each request of an agent begins with all that the one before it held."""
        sent = defaultdict(list)
        for body in self.mock.requests:
            messages = body.get("messages") or body.get("contents") or body["input"]
            # When Bedrock is offered no tools, it gets the same calls in another form.
            series = "You are Triage." in json.dumps(body), "toolConfig" in body
            sent[series].append("|".join(_values(messages)))
        for requests in sent.values():
            for earlier, later in pairwise(requests):
                # If "Continue." got no reply, another user message may take its place.
                start = earlier.removesuffix("Continue.")
                assert later.startswith(start), f"Sent:\n{earlier!r}\nand then:\n{later!r}"


def _values(data):
    """The values in JSON data. Text comes last, as more may be added to the last message."""
    if isinstance(data, dict):
        for key in sorted(data, key=lambda key: (key in ("content", "parts", "text"), key)):
            yield from _values(data[key])
    elif isinstance(data, list):
        for item in data:
            yield from _values(item)
    else:
        yield str(data)

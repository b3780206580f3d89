"""Makes the stored results and checkpoints. Run it when you add a stored field or a format:

    python -m tests.core.runtime.state.record_runs

It writes to the folders of the format that `needlr_core` has, and overwrites nothing.
"""

import asyncio
import json

from agent_framework import FileCheckpointStorage

from needlr_core import (
    KeywordTerminationCondition,
    Limits,
    RegexTerminationCondition,
    WorkflowFactory,
    WorkflowRunError,
    run_workflow,
)
from needlr_core.testing import ScriptedChatClient, delegate, tool_call
from tests.support import pricing, shipping, trips
from tests.support.costs import paid, prices
from tests.support.projects import REPOSITORY
from tests.support.shipping import CAST, Packer, scripted

FIXTURES = REPOSITORY / "tests/fixtures"
SHIP = tool_call("ship", parcels=2)


class ReportsNoUsage(ScriptedChatClient):
    async def _inner_get_response(self, **request):
        response = await super()._inner_get_response(**request)
        response.usage_details = None
        return response


class BrokenCondition(KeywordTerminationCondition):
    def should_terminate(self, context):
        raise OSError("The condition is broken.")


def packing(*replies, **options):
    return scripted(Packer=replies)[1].create_sequential_workflow(Packer, **options)


def touring(**options):
    """The driver for Oslo finishes. The one for Rome waits for approval."""

    def drive(request):
        town = "Rome" if any("Rome" in message.text for message in request.messages) else "Oslo"
        if request.messages[-1].role != "tool":
            return tool_call("track", town=town)
        return SHIP if town == "Rome" else "Arrived."

    return scripted(Driver=drive)[1].create_graph_workflow("tour", **options)


def priced(*replies):
    client = ScriptedChatClient({Packer: replies})
    factory = WorkflowFactory(client, agents=CAST, prices=prices)
    return factory.create_sequential_workflow(Packer)


def unmeasured():
    client = ReportsNoUsage({Packer: [SHIP]})
    return WorkflowFactory(client, agents=CAST).create_sequential_workflow(Packer)


def guarded():
    options = {
        "output_guards": [str.upper],
        "termination_conditions": [KeywordTerminationCondition("Packed")],
    }
    return scripted(Packer=["Packed."])[1].create_sequential_workflow("post", **options)


def staged():
    """The second stage is a subworkflow, which waits for a person."""
    factory = pricing.factory_with(pricing.Order(count=2))
    return factory.create_sequential_workflow(pricing.Seller, pricing.Pricing)


def weighed():
    factory = scripted(Scales=["[2, 3]"])[1]
    condition = RegexTerminationCondition("3")
    return factory.create_handoff_workflow(shipping.Scales, termination_conditions=[condition])


def graph(name):
    return scripted()[1].create_graph_workflow(name)


# The workflow of each result, and the functions that fail in its run.
RESULTS = {
    "remembered": (lambda: packing("Packed."), ()),
    "mistaken": (lambda: packing(tool_call("ship", parcels="many")), ()),
    "asked": (lambda: packing(delegate("Sender", "Where to?")), ()),
    "described": (lambda: packing([delegate("Sender", "Where to?")]), ()),
    "timed": (lambda: packing(tool_call("track", town="Oslo"), SHIP), ()),
    "shown": (lambda: packing(SHIP), ()),
    "untracked": (
        lambda: packing(
            tool_call("track", town="Oslo"), "Lost.", termination_conditions=[BrokenCondition("x")]
        ),
        ["track"],
    ),
    "unmeasured": (unmeasured, ()),
    "priced": (lambda: priced(paid(SHIP)), ()),
    "partly_priced": (lambda: priced(paid(tool_call("track", town="Oslo")), paid(SHIP, "x")), ()),
    "guarded": (guarded, ()),
    "weighed": (weighed, ()),
    "staged": (staged, ()),
    "mapped": (touring, ()),
    "refused": (lambda: graph("customs"), ["complain"]),
    "uncharged": (lambda: graph("bill"), ["charge"]),
    "billed": (lambda: graph("bill"), ()),
}
CHECKPOINTS = {"pipeline": lambda **options: packing(SHIP, **options), "graph": touring}


async def booked(*replies):
    """The second message of a conversation with a shared state."""
    workflow = trips.booking("Hello.", *replies)[1].create_graph_workflow("booking")
    first = await run_workflow(workflow, "Hello.", **trips.USER)
    return await run_workflow(workflow, "Go.", previous=first, **trips.USER)


async def upgrading():
    factory = trips.booking(tool_call("upgrade", seat="1A"))[1]
    workflow = factory.create_sequential_workflow(trips.Booker)
    return await run_workflow(workflow, "Go.", previous=await booked("Done."), **trips.USER)


async def held_back():
    """A limit stops the second of two approved calls."""
    workflow = packing([SHIP, SHIP], limits=Limits(tool_calls=1))
    paused = await run_workflow(workflow, "Go.")
    decisions = {request.id: True for request in paused.pending}
    return await run_workflow(workflow, previous=paused, decisions=decisions)


async def result_of(build, failing):
    shipping.closed.update(failing)
    try:
        return await run_workflow(build(), "Go.")
    except WorkflowRunError as error:
        return error.result
    finally:
        shipping.closed.clear()


async def record_checkpoint(build, folder):
    """Keeps only the last checkpoint of the run."""
    storage = FileCheckpointStorage(folder)
    workflow = build(checkpoint_storage=storage)
    await workflow.run("Go.")
    latest = await storage.get_latest(workflow_name=workflow.name)
    for path in folder.iterdir():
        if path.stem != latest.checkpoint_id:
            path.unlink()


async def main():
    results = {name: await result_of(*run) for name, run in RESULTS.items()}
    results["booked"] = await booked("Done.")
    results["booking"] = await booked(tool_call("upgrade", seat="1A"))
    results["upgrading"] = await upgrading()
    results["held"] = await held_back()
    for name, result in results.items():
        stored = json.loads(result.to_json())
        path = FIXTURES / f"result_v{stored['format']}/{name}.json"
        if not path.exists():
            path.parent.mkdir(exist_ok=True)
            path.write_text(json.dumps(stored, indent=2) + "\n")
    for name, build in CHECKPOINTS.items():
        folder = FIXTURES / f"checkpoint_v{stored['format']}/{name}"
        if not folder.exists():
            await record_checkpoint(build, folder)


if __name__ == "__main__":
    asyncio.run(main())

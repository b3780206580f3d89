import asyncio
import sys
from datetime import timedelta
from importlib import import_module, invalidate_caches

import pytest
from temporalio.common import RetryPolicy

from needlr_core import StopReason, WorkflowRunError
from needlr_core.temporal import CallPolicy

TWICE = CallPolicy(retry_policy=RetryPolicy(timedelta(milliseconds=10), maximum_attempts=2))
# For a worker whose calls hang, so that its shutdown does not wait for them.
NO_GRACE = {"graceful_shutdown_timeout": timedelta()}

# Each is known to Temporal as `shop.flows.<name>`.
FLOWS = """
from agent_framework import *
from needlr_core import KeywordTerminationCondition, ToolCallTerminationCondition
from .needlr_generated import *

options = {}

def handoff(factory):
    return create_triage_handoff_workflow(factory, **options)

def chat(factory):
    return create_desk_group_chat_workflow(factory, **{"max_iterations": 3, **options})

def pipeline(factory):
    return create_desk_sequential_workflow(factory, **options)

def review(factory):
    stop = KeywordTerminationCondition("approved")
    return create_desk_sequential_workflow(factory, termination_conditions=[stop])

def billing(factory):
    return create_billing_handoff_workflow(factory, **options)

@agent_middleware
async def redact(context, call_next):
    await call_next()
    context.result = AgentResponse(messages=[Message("assistant", ["Redacted."])])

@agent_middleware
async def guard(context, call_next):
    raise MiddlewareTermination("Not allowed.")

def wrapped(factory, middleware):
    overrides = {"middleware": [middleware]}
    return create_billing_handoff_workflow(factory, configure=lambda cls: overrides)

def approving(factory):
    return wrapped(factory, ToolApprovalMiddleware())

def redacting(factory):
    return create_desk_sequential_workflow(
        factory,
        configure=lambda cls: {"middleware": [redact]},
        termination_conditions=[ToolCallTerminationCondition("find_invoice")],
    )

def guarded(factory):
    return wrapped(factory, guard)
"""


def with_tools(*tools):
    return lambda cls: {"tools": list(tools)}


async def until(holds):
    async with asyncio.timeout(60):
        while not holds():
            await asyncio.sleep(0.02)


async def until_event(run, kind):
    async with asyncio.timeout(60):
        async for event in run.handle.fetch_history_events(wait_new_event=True):
            if event.HasField(f"{kind}_event_attributes"):
                return
    pytest.fail(f"The run ended with no {kind} event")


async def failure_of(running, match):
    with pytest.raises(WorkflowRunError, match=match) as caught:
        await running
    assert caught.value.result.stop_reason is StopReason.FAILED
    return caught.value.result


REPLAY = """
import asyncio, pathlib, sys
from temporalio.client import WorkflowHistory
from needlr_core import WorkflowFactory
from needlr_core.temporal import create_replayer
from needlr_core.testing import ScriptedChatClient
from shop import agents, flows, graphs

async def main():
    model = ScriptedChatClient({})
    factory = WorkflowFactory(model, packages="shop")
    workflows = [flows.handoff, flows.chat, flows.pipeline, flows.review, flows.billing]
    workflows += [flows.approving, flows.redacting, flows.guarded]
    names = "claims", "case", "refused", "unfinished", "screened", "trip"
    workflows += [getattr(graphs, name) for name in names if hasattr(graphs, name)]
    replayer = create_replayer(factory, workflows=workflows)
    for path in sorted(pathlib.Path(sys.argv[1]).glob("history_v*/*.json")):
        history = WorkflowHistory.from_json(path.stem, path.read_text())
        replayed = await replayer.replay_workflow(history, raise_on_replay_failure=False)
        print(f"{path.parent.name}/{path.stem}", type(replayed.replay_failure).__name__)
    print("calls", len(model.requests + agents.calls))

asyncio.run(main())
"""


def replay(project, folder, seed):
    """Replay the folder's histories in a new process. Gives each one's type of failure."""
    env = {"PYTHONHASHSEED": str(seed)}
    done = project.python("-c", REPLAY, folder, env=env)
    assert done.returncode == 0, done.stderr
    lines = done.stdout.splitlines()
    return dict(line.split() for line in lines if line.startswith(("calls", "history_v")))


async def save_history(run, project):
    """Returns a folder for `replay`."""
    project.write({"saved/history_v2/run.json": (await run.handle.fetch_history()).to_json()})
    return project.root / "saved"


def add_graphs(project, source):
    """Add the module `shop.graphs` to a shop that is imported already, and return it."""
    project.write({"shop/graphs.py": source}).generate()
    invalidate_caches()
    del sys.modules["shop.needlr_generated"]
    return import_module("shop.graphs")

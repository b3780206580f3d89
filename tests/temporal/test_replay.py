"""Saved histories replay, which needs no server.

Never edit one. `record_histories.py` adds those of a new format.
"""

import pytest

from needlr_core.temporal import wire
from tests.support.projects import REPOSITORY
from tests.temporal.record_histories import RUNS

REPLAY = """
import asyncio, pathlib, sys
from temporalio.client import WorkflowHistory
from needlr_core import WorkflowFactory
from needlr_core.temporal import create_replayer
from needlr_core.testing import ScriptedChatClient
from shop import agents, flows

async def main():
    model = ScriptedChatClient({})
    factory = WorkflowFactory(model, packages="shop")
    workflows = [flows.handoff, flows.chat, flows.pipeline, flows.review, flows.billing]
    replayer = create_replayer(factory, workflows=workflows)
    for path in sorted(pathlib.Path(sys.argv[1]).glob("history_v*/*.json")):
        history = WorkflowHistory.from_json(path.stem, path.read_text())
        replayed = await replayer.replay_workflow(history, raise_on_replay_failure=False)
        print(f"{path.parent.name}/{path.stem}", type(replayed.replay_failure).__name__)
    print("calls", len(model.requests + agents.calls))

asyncio.run(main())
"""


def replay(project, seed):
    env = {"PYTHONHASHSEED": str(seed)}
    done = project.python("-c", REPLAY, REPOSITORY / "tests/fixtures", env=env)
    assert done.returncode == 0, done.stderr
    lines = done.stdout.splitlines()
    return dict(line.split() for line in lines if line.startswith(("calls", "history_v")))


@pytest.mark.parametrize("seed", [0, 1, 2, 31337])
def test_under_any_hash_seed_and_with_no_call(shop, project, seed):
    names = [f"history_v1/{name}" for name in ("chat", "failed", "handoff", "pipeline")]
    names += [f"history_v{number + 1}/{name}" for number in range(wire.FORMAT) for name in RUNS]
    replayed = dict.fromkeys(names, "NoneType")
    assert replay(project, seed) == {**replayed, "calls": "0"}


def test_a_changed_order_of_speakers_is_noticed(shop, project):
    project.edit("shop/agents.py", 'sequence_member("desk", 1)', 'sequence_member("desk", 4)')
    project.generate()
    outcomes = replay(project, 0)
    assert outcomes["history_v1/pipeline"] == "NondeterminismError"
    assert outcomes["history_v1/chat"] == "NoneType"

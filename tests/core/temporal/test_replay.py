"""Saved histories replay, which needs no server.

Never edit one. `record_histories.py` adds those of a new format.
"""

import pytest

from needlr_core.temporal import wire
from tests.core.temporal import unfinished
from tests.core.temporal.record_histories import GRAPHS, RUNS
from tests.core.temporal.support import add_graphs, replay
from tests.support.projects import REPOSITORY

FIXTURES = REPOSITORY / "tests/fixtures"


@pytest.fixture(autouse=True)
def with_graph(shop, project):
    add_graphs(project, GRAPHS)


@pytest.mark.parametrize("seed", [0, 1, 2, 31337])
def test_under_any_hash_seed_and_with_no_call(shop, project, seed):
    names = [f"history_v1/{name}" for name in ("chat", "failed", "handoff", "pipeline")]
    names += [f"history_v{number + 1}/{name}" for number in range(wire.FORMAT) for name in RUNS]
    for number in range(2, wire.FORMAT + 1):
        names += [f"history_v{number}/{name}" for name in ("graph", "team", *unfinished.NAMES)]
    for number in range(3, wire.FORMAT + 1):
        names += [f"history_v{number}/{name}" for name in ("screened", "trip", "priced")]
    names.append("history_v2/fenced")  # That release asked again for JSON in a code fence.
    replayed = dict.fromkeys(names, "NoneType")
    assert replay(project, FIXTURES, seed) == {**replayed, "calls": "0"}


def test_a_changed_order_of_speakers_is_noticed(shop, project):
    project.edit("shop/agents.py", 'sequence_member("desk", 1)', 'sequence_member("desk", 4)')
    project.generate()
    outcomes = replay(project, FIXTURES, 0)
    assert outcomes["history_v1/pipeline"] == "NondeterminismError"
    assert outcomes["history_v1/chat"] == "NoneType"

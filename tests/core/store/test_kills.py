"""A process is killed at each moment of a run, and another goes on with no effect twice or lost."""

import asyncio
import json
import signal
import subprocess
import sys
from collections import Counter
from itertools import count

import pytest

from needlr_core.store import Store
from tests.support.crashes import MOMENTS, SERIAL, SHAPES, Journal, Notes, drive
from tests.support.projects import REPOSITORY

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="It needs fork.")

EFFECTS = {
    "handoffs": ["a", "b"],
    "chat": ["a", "b"],
    "pipeline": ["a"],
    "queued_approvals": ["a", "b", "c"],
    "approval_rules": ["a", "b", "c"],
    "own_approvals": ["a", "b"],
    "bare_client": ["a", "b", "c", "d"],
    "loop": ["a", "charge", "charge", "charge"],
    "stages": ["a", "b"],
    "delegates": ["a", "b"],
    "race": ["a", "b", "ship"],
    "maps": ["Bern", "Oslo", "Rome", "bill Bern", "bill Oslo", "bill Rome", "towns"],
    "subworkflows": ["a", "b", "reserve"],
}


@pytest.fixture(scope="module")
def is_killed():
    """Runs a victim, and says whether it reached its fatal moment."""
    command = [sys.executable, "-m", "tests.support.crashes"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, cwd=REPOSITORY, text=True, **pipes) as parent:

        def run(**order):
            print(json.dumps(order), file=parent.stdin, flush=True)
            status = int(parent.stdout.readline())
            assert status in (0, -signal.SIGKILL)
            return status != 0

        yield run


def outcome(result):
    return (
        result.stop_reason,
        [(turn.agent_id, turn.text) for turn in result.turns if not turn.error],
        sorted(result.state_of(Notes).lines),
    )


def times_asked(journal):
    return Counter(name for name, _ in set(journal.entries("asked")))


@pytest.mark.parametrize(("shape", "effects"), EFFECTS.items(), ids=EFFECTS)
async def test_no_effect_is_repeated_or_lost(shape, effects, is_killed, store_url, tmp_path):
    victims = {}
    for moment in MOMENTS:
        for spared in count():
            path = str(tmp_path / f"{moment} {spared}")
            if not is_killed(shape=shape, url=store_url, path=path, moment=moment, spared=spared):
                break
            victims[path] = moment
    assert set(victims.values()) == set(MOMENTS)

    async with Store(store_url) as store:
        whole = Journal(tmp_path / "whole")
        expected = outcome(await drive(shape, store.conversation("whole"), whole))
        while await store.conversations(status="running"):
            await asyncio.sleep(0.05)
        for path, moment in victims.items():
            journal, conversation = Journal(path), store.conversation(path)
            left = await conversation.result()
            waiting = (
                {request.id for request in (*left.pending, *left.questions)} if left else set()
            )
            asked = journal.entries("asked")
            async with asyncio.timeout(20):
                assert outcome(await drive(shape, conversation, journal)) == expected, path
            asked_again = set(asked) & set(journal.entries("asked")[len(asked) :])
            assert {request_id for _, request_id in asked_again} <= waiting, path
            assert journal.names("effect") == effects, path
            # A call that the model makes again is a new one, and so needs a new approval.
            repeats = Counter(journal.names("repeated"))
            assert times_asked(whole) <= times_asked(journal) <= times_asked(whole) + repeats, path
            if SHAPES[shape] in SERIAL and moment == "model call":  # Nothing was under way.
                assert [*repeats, *journal.names("in doubt")] == [], path
                assert journal.names("reply") == whole.names("reply"), path

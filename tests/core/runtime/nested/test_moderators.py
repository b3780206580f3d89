"""A moderator picks each speaker of a chat, and ends it."""

import pytest

from needlr_core import StopReason
from needlr_core.testing import ScriptedChatClient, delegate, handoff
from tests.support.runs import assert_well_formed, requests_of, speakers, stored

PANEL = """
@agent(instructions="Chair.")
@group_chat_moderator("panel")
@delegates_to("Ann")
class Chair: ...

@agent(instructions="Argue.")
@group_chat_member("panel", 1)
class Ann: ...

@human(is_user=True)
@group_chat_member("panel", 2)
class Bob: ...
"""


async def test_the_moderator_speaks_first_and_after_each_member(declare, run):
    panel = declare(PANEL)
    picks = [["Your view?", handoff("Bob")], handoff("Ann"), handoff("Ann")]
    client = ScriptedChatClient({"Chair": [*picks, "Agreed.", "Bye."], "Ann": ["Yes.", "Truly."]})
    paused = await run(panel.chat("panel", client), "Tea?")
    assert paused.questions[0].text == "Your view?"
    result = await run(panel.chat("panel", client), "No.", previous=stored(paused))

    assert speakers(result) == ["Chair", "Bob", "Chair", "Ann", "Chair", "Ann", "Chair"]
    assert (result.stop_reason, result.text) == (StopReason.COMPLETED, "Agreed.")
    assert requests_of(client, "Ann")[0].tool_names == ()
    assert speakers(await run(panel.chat("panel", client), "Thanks.", previous=result)) == ["Chair"]
    assert_well_formed(client)


@pytest.mark.reflected_only
@pytest.mark.parametrize(
    ("last", "reason"),
    [("Agreed.", StopReason.COMPLETED), (handoff("Ann"), StopReason.MAX_ITERATIONS)],
)
async def test_only_the_members_own_turns_count(declare, run, last, reason):
    chair = [delegate("Ann", "Ready?"), handoff("Ann"), handoff("Ann"), last]
    client = ScriptedChatClient({"Chair": chair, "Ann": ["Ready.", "Yes.", "Truly."]})
    result = await run(declare(PANEL).chat("panel", client, max_iterations=2), "Tea?")
    assert speakers(result) == ["Ann", "Chair", "Ann", "Chair", "Ann", "Chair"]
    assert result.stop_reason is reason

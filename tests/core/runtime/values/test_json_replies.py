"""Typed replies as models really send them."""

import json
from typing import Any

import pytest
from pydantic import BaseModel

from needlr_core import Returns, WorkflowFactory, agent
from needlr_core.testing import ScriptedChatClient
from tests.support.runs import stored


class Note(BaseModel):
    text: str = ""
    numbers: list[int] = []
    rest: Any = None


@agent(instructions="Take a note.")
class Clerk(Returns[Note]): ...


NOTE = '{"text": "Use ```python\\n``` here."}'


def clerk(*replies, **options):
    client = ScriptedChatClient({Clerk: list(replies)})
    return client, WorkflowFactory(client, **options).create_sequential_workflow(Clerk)


@pytest.mark.parametrize(
    "reply",
    [
        f"```json\n{NOTE}\n```",
        f"\n```\n{NOTE}\n```\n",
        f"````JSON\r\n{NOTE}\r\n````",
        f"~~~json\n{NOTE}\n~~~",
        f"```json {NOTE}```",
        f"Here it is:\n\n```json\n{NOTE}\n```\nAnything else?",
    ],
)
async def test_json_in_a_code_fence_is_an_output(run, reply):
    client, workflow = clerk(reply)
    result = stored(await run(workflow, "Go."))
    assert (result.text, len(client.requests)) == (NOTE, 1)
    assert result.output_of(Clerk) == Note.model_validate_json(NOTE)


async def test_a_guard_reads_the_letters_of_fenced_json(run):
    reply = '```json\n{"text": "a\\u0040b.test"}\n```'
    _, workflow = clerk(reply, output_guards=[lambda text: text.replace("a@b.test", "[mail]")])
    assert (await run(workflow, "Go.")).output_of(Clerk).text == "[mail]"


@pytest.mark.parametrize(
    ("reply", "problem"),
    [
        (f"```json\n{NOTE}\n```\nOr:\n```json\n{{}}\n```", "Invalid JSON"),
        ('```json\n{"text": 7}\n```', "- text: Input should be a valid string"),
        (json.dumps({"numbers": ["x"] * 2000}), "- and 1990 more"),
        ('{"rest": ' + "[" * 100 + "]" * 100 + "}", "at most 100 levels"),
        ("[" * 100_000, "at most 100 levels"),
    ],
    ids=["two blocks", "wrong type", "many errors", "101 levels", "endless"],
)
async def test_a_bad_reply_gets_a_short_correction(run, reply, problem):
    client, workflow = clerk(reply, NOTE)
    assert (await run(workflow, "Go.")).text == NOTE
    correction = client.requests[1].messages[-1].text
    assert problem in correction
    assert len(correction) < 1200

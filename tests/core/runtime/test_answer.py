import json
import pickle
import subprocess
import sys
from datetime import date

import pytest
from pydantic import BaseModel

from needlr_core import (
    KeywordTerminationCondition,
    Returns,
    WorkflowFactory,
    WorkflowResult,
    agent,
    graph_node,
    group_chat_member,
    group_chat_moderator,
    handoffs_to,
    human,
    run_workflow,
    sequence_member,
    stream_workflow,
)
from needlr_core.testing import ScriptedChatClient, cut_off, handoff
from tests.support.projects import REPOSITORY


class Report(BaseModel):
    title: str


@agent
@sequence_member("desk", order=2)
class Writer(Returns[Report]): ...


@agent
@sequence_member("desk", order=1)
@group_chat_member("talk")
@group_chat_member("panel")
@handoffs_to(Writer)
class Scout: ...


@agent
@group_chat_member("talk")
@group_chat_member("panel")
class Critic: ...


@agent
@group_chat_moderator("panel")
class Chair: ...


@agent
@handoffs_to(Critic)
class Filer(Returns[Report]): ...


@human(is_user=True)
class Reader: ...


@graph_node("dated")
@graph_node("forked")
def today(message: str) -> date:
    return date(2030, 1, 2)


@graph_node("forked")
def count(message: str) -> int:
    return 7


BEES = Report(title="Bees")
STOP = {"termination_conditions": [KeywordTerminationCondition("Done")]}
CAST = [Writer, Scout, Critic, Chair, Filer, today, count]


def factory(**script):
    return WorkflowFactory(ScriptedChatClient(script), agents=CAST)


def desk(**options):
    return factory(Scout=["Done."], Writer=[BEES]).create_sequential_workflow("desk", **options)


def talk(last, **options):
    return factory(Critic=["One."], Scout=[last]).create_group_chat_workflow("talk", 2, **options)


def scouting(reply, **options):
    return factory(Scout=[reply], Writer=[BEES]).create_handoff_workflow(Scout, **options)


def panel():
    script = {"Chair": [handoff(Scout), handoff(Critic)], "Scout": ["One."]}
    return factory(**script).create_group_chat_workflow("panel", 1)


def filing():
    script = {"Filer": [["Done. Over to you.", handoff(Critic)]]}
    return factory(**script).create_handoff_workflow(Filer, **STOP)


async def in_every_form(workflow):
    result = [event async for event in stream_workflow(workflow, "Go.")][-1].result
    return result, WorkflowResult.from_json(result.to_json()), pickle.loads(pickle.dumps(result))


@pytest.mark.parametrize(
    ("build", "answer"),
    [
        (desk, BEES),
        (lambda: desk(output_guards=[lambda text: text.replace("B", "F")]), Report(title="Fees")),
        (lambda: scouting("7"), "7"),
        (lambda: scouting(handoff(Writer)), BEES),
        (lambda: scouting("Done.", **STOP), "Done."),
        (lambda: talk("Two."), "Two."),
        (lambda: talk("Done.", **STOP), "Done."),
        (lambda: factory().create_graph_workflow("dated"), date(2030, 1, 2)),
    ],
)
async def test_a_run_that_has_really_ended_gives_its_answer(build, answer):
    assert [result.answer for result in await in_every_form(build())] == [answer] * 3


@pytest.mark.parametrize(
    ("build", "problem"),
    [
        (lambda: desk(**STOP), "stopped with 'condition'"),
        (lambda: talk("Not yet.", **STOP), "stopped with 'max_iterations'"),
        (panel, "stopped with 'max_iterations'"),
        (lambda: scouting(["Wait.", handoff(Writer)], max_iterations=1), "'max_iterations'"),
        (lambda: scouting(cut_off("You get")), "stopped with 'incomplete'"),
        (lambda: talk(cut_off("You get")), "Scout gave no whole answer"),
        (lambda: factory().create_sequential_workflow(Reader), "stopped with 'awaiting_input'"),
        (lambda: factory().create_graph_workflow("forked"), "2 outputs, from count, today"),
        (filing, "Filer has no output of its type"),
    ],
)
async def test_any_other_run_says_why_it_has_none(build, problem):
    for result in await in_every_form(build()):
        with pytest.raises(LookupError, match=problem):
            result.answer  # noqa: B018


async def test_the_users_own_words_are_no_answer():
    workflow = factory(Scout=["Well?"]).create_sequential_workflow(Scout, Reader)
    result = await run_workflow(workflow, "Fine.", previous=await run_workflow(workflow, "Go."))
    with pytest.raises(LookupError, match="Reader is not public"):
        result.answer  # noqa: B018


async def test_a_class_inside_a_function_is_known_until_the_result_is_stored():
    @agent
    class Local(Returns[Report]): ...

    result = await run_workflow(factory(Local=[BEES]).create_sequential_workflow(Local), "Go.")
    assert result.answer == BEES
    with pytest.raises(LookupError, match="output_of"):
        WorkflowResult.from_json(result.to_json()).answer  # noqa: B018


async def test_another_process_imports_the_type():
    stored = (await run_workflow(desk(), "Go.")).to_json()
    code = "from needlr_core import WorkflowResult as R; print(repr(R.from_json(input()).answer))"
    printed = subprocess.check_output(
        [sys.executable, "-c", code], input=stored, text=True, cwd=REPOSITORY
    )
    assert printed == "Report(title='Bees')\n"


@pytest.mark.parametrize(
    "path",
    [f"{__name__}:Report", f"{__name__}:Filer", "gone:Writer", "this:s", "pytest.__main__:x", ""],
)
async def test_only_the_declared_member_is_loaded(path):
    stored = json.loads((await run_workflow(desk(), "Go.")).to_json()) | {"answer_source": path}
    with pytest.raises(LookupError, match="not the declared member Writer"):
        WorkflowResult.from_json(json.dumps(stored)).answer  # noqa: B018
    assert not {"this", "pytest.__main__"} & {path.partition(":")[0]} & sys.modules.keys()


async def test_an_output_that_no_longer_fits_its_type_is_no_answer():
    stored = (await run_workflow(desk(), "Go.")).to_json().replace("title", "name")
    with pytest.raises(LookupError, match="no longer fits"):
        WorkflowResult.from_json(stored).answer  # noqa: B018


def old(name, **changes):
    stored = json.loads((REPOSITORY / f"tests/fixtures/{name}.json").read_text()) | changes
    return WorkflowResult.from_json(WorkflowResult.from_json(json.dumps(stored)).to_json())


def test_an_older_conversation_gives_its_text():
    for result in old("result_v2/reasoning"), old("result_v1/condition", stop_reason="completed"):
        assert result.answer == result.text != ""


@pytest.mark.parametrize(
    ("name", "changes"),
    [
        ("result_v1/condition", {}),
        ("result_v2/left_loop", {"stop_reason": "completed", "cursor": None}),
        ("result_v2/tried", {"stop_reason": "completed", "cursor": None}),
    ],
)
def test_an_older_result_gives_no_answer_that_may_be_wrong(name, changes):
    with pytest.raises(LookupError):
        old(name, **changes).answer  # noqa: B018

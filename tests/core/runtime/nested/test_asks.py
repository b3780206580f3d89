"""`@human(asks=...)` gives a person a question of their own."""

import pytest

from needlr_core import WorkflowFactory, agent, delegates_to, human
from needlr_core.testing import ScriptedChatClient, delegate
from tests.support.runs import stored

pytestmark = pytest.mark.reflected_only


@human(asks="Is the secret safe?")
class Manager: ...


@human(asks="Is the secret safe?", is_user=True)
class Customer: ...


@agent
@delegates_to(Manager)
class Clerk: ...


def pipeline(*stages, replies=(), **options):
    factory = WorkflowFactory(ScriptedChatClient({Clerk: list(replies)}), **options)
    return factory.create_sequential_workflow(*stages)


async def test_it_is_the_question(run):
    paused = stored(await run(pipeline(Clerk, Manager, replies=["A draft."]), "Go."))
    (question,) = paused.questions
    assert question.text == "Is the secret safe?"
    result = await run(pipeline(Clerk, Manager), previous=paused, answers={question.id: "Yes."})
    assert result.text == "Yes."


async def test_a_delegations_task_comes_first(run):
    paused = await run(pipeline(Clerk, replies=[delegate(Manager, "May I pay?")]), "Go.")
    assert paused.questions[0].text == "May I pay?"


@pytest.mark.parametrize(("person", "word"), [(Customer, "door"), (Manager, "secret")])
async def test_output_guards_apply_to_a_question_to_the_user(run, person, word):
    workflow = pipeline(person, output_guards=[lambda text: text.replace("secret", "door")])
    assert (await run(workflow, "Go.")).questions[0].text == f"Is the {word} safe?"


@pytest.mark.parametrize(("asks", "error"), [(7, TypeError), (" ", ValueError)])
def test_it_must_be_text(asks, error):
    with pytest.raises(error, match="@human: asks must"):
        human(asks=asks)

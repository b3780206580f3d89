"""A worker runs the input guards, and the sender learns of a refusal."""

import pytest

from needlr_core import RefusedError
from needlr_core.testing import ScriptedChatClient, delegate
from tests.core.temporal.support import TWICE, add_graphs, failure_of
from tests.support.runs import results_in, seen

pytestmark = pytest.mark.temporal

SOURCE = """
import asyncio
from needlr_core import *

@human
class Customer: ...

@agent(instructions="Go.")
@delegates_to(Customer)
class Clerk: ...

async def screen(text, *, mark):
    await asyncio.to_thread(str)  # Workflow code could not do this.
    if "card" in text:
        raise RefusedError("a card number")
    if "crash" in text:
        raise TypeError("broken")
    return mark + text

def clerk(factory):
    return factory.create_delegation_workflow(Clerk, input_guards=[screen])
"""
DATA = {"function_invocation_kwargs": {"mark": ">"}}


@pytest.mark.parametrize("cached", [100, 0], ids=["cached", "replayed at every step"])
async def test_messages_and_answers_are_guarded_once(cluster, shop, project, cached):
    clerk = add_graphs(project, SOURCE).clerk
    model = ScriptedChatClient({"Clerk": [delegate("Customer", "Which?"), "Done."]})
    await cluster.serve(model, workflows=[clerk], max_cached_workflows=cached, model_calls=TWICE)
    with pytest.raises(RefusedError, match="a card number"):
        await cluster.run(clerk, "My card", **DATA)
    failed = await failure_of(cluster.run(clerk, "crash", **DATA), "broken")
    assert (failed.history, model.requests) == ((), [])

    run = await cluster.start(clerk, "Hi", **DATA)
    (question,) = await run.questions()
    assert question.schema == {"type": "string"}
    with pytest.raises(RefusedError, match="a card number"):
        await run.decide(answers={question.id: "My card"})
    await run.decide(answers={question.id: "Cash"})
    assert (await run.result()).text == "Done."
    assert (seen(model.requests[1])[0], results_in(model.requests[1])) == (
        ("user", ">Hi"),
        [">Cash"],
    )

"""Each way in which a run stops is told alike by AG-UI, by a repeated request and by the routes."""

import pytest

from needlr_core import (
    KeywordTerminationCondition,
    Limits,
    RefusedError,
    WorkflowFactory,
    agent,
    edge_from,
    graph_node,
    handoffs_to,
    human,
)
from needlr_core.testing import ScriptedChatClient, handoff
from needlr_core.web import create_app
from tests.core.web.desk_app import Person, identify, running


@agent
@handoffs_to("Pong")
class Ping: ...


@agent
@handoffs_to(Ping)
class Pong: ...


@agent
@graph_node("dead end")
class Writer: ...


@graph_node("dead end", after=edge_from(Writer).when(lambda text: not text), answer=True)
def publish(text: str) -> str:
    return text


@human(is_user=True)
class Customer: ...


@human
class Manager: ...


def refuse(text):
    raise RefusedError("no")


def pipeline(*stages, **options):
    return lambda factory: factory.create_sequential_workflow(*stages, **options)


def rally(**options):
    return lambda factory: factory.create_handoff_workflow(Ping, **options)


STOP = [KeywordTerminationCondition("Hello")]
ENDINGS = [
    (pipeline(Writer), "completed", "ended", "success"),
    (rally(termination_conditions=STOP), "condition", "ended", "success"),
    (pipeline(Writer, Manager, termination_conditions=STOP), "condition", "ended", "cancelled"),
    (rally(max_iterations=3), "max_iterations", "ended", "cancelled"),
    (rally(limits=Limits(model_calls=2)), "limit", "stopped", "cancelled"),
    (lambda factory: factory.create_graph_workflow("dead end"), "incomplete", "ended", "cancelled"),
    (pipeline(Writer, output_guards=[refuse]), "refused", "ended", "cancelled"),
    (pipeline(Writer, Customer), "awaiting_input", "waiting", "interrupt"),
    (pipeline(Writer, Manager), "awaiting_input", "waiting", "cancelled"),
]


@pytest.mark.parametrize(("workflow", "reason", "status", "outcome"), ENDINGS)
async def test_the_outcome_fits_the_ending(store, workflow, reason, status, outcome):
    script = {
        Ping: lambda _: ["Hello", handoff(Pong)],
        Pong: lambda _: handoff(Ping),
        Writer: ["Hello"],
    }
    client = ScriptedChatClient(script)
    factory = WorkflowFactory(client, agents=[Ping, Pong, Writer, publish])
    app = create_app(factory, store, workflows={"desk": workflow}, authenticate=identify)
    async with running(app), Person(app, "ann") as ann:
        first = await ann.say("Hi", message_id="m-1")
        calls = len(client.requests)
        again = await ann.say("Hi", message_id="m-1")
        shown = await ann.read()

    assert (first["outcome"]["type"], first["metadata"]["stop_reason"]) == (outcome, reason)
    assert (again, len(client.requests)) == (first, calls)
    assert (shown["status"], shown["stop_reason"]) == (status, reason)

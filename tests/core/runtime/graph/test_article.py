"""One graph with every kind of edge, declared in a project and run in every way."""

import importlib

import pytest
from agent_framework import WorkflowViz

from needlr_core import StopReason, WorkflowFactory, stream_workflow
from needlr_core.testing import ScriptedChatClient
from tests.support.projects import REPOSITORY
from tests.support.runs import failure_of, seen, stored

SAMPLE = REPOSITORY / "tests/core/typing" / "article.py"
ARTICLE = SAMPLE.read_text(encoding="utf-8").partition("# The rest is only")[0]
NO, YES = '{"approved":false}', '{"approved":true}'
SCRIPT = {
    "Planner": ['{"topics":["a","b"],"risky":true}'],
    "Researcher": ['{"fact":"A"}', '{"fact":"B"}'],
    "Lawyer": ["Legal"],
    "Writer": ["Draft1", "Draft2"],
    "Critic": [NO, YES],
}
USER = {"function_invocation_kwargs": {"user": "me"}}


@pytest.fixture
def app(declare):
    return declare(ARTICLE)


def article(app, client):
    factory = WorkflowFactory(client, packages=["shop"])
    if app.generated:
        helpers = importlib.import_module("shop.needlr_generated")
        return helpers.create_article_graph_workflow(factory)
    return factory.create_graph_workflow("article")


async def test_a_run_with_a_retry_in_the_middle(app, run):
    client = ScriptedChatClient({**SCRIPT, "Writer": ["Draft1", OSError("down"), "Draft2"]})
    failed = await failure_of(run(article(app, client), "Bees", **USER))
    result = stored(await run(article(app, client), previous=failed, **USER))

    assert [(turn.agent_id, turn.round, turn.item) for turn in result.turns] == [
        *[("Planner", 1, None), ("Lawyer", 1, None), ("Researcher", 1, 0), ("Researcher", 1, 1)],
        *[("brief", 1, None), ("Writer", 1, None), ("Critic", 1, None)],
        *[("Writer", 2, None), ("Critic", 2, None), ("publish", 1, None)],
    ]
    assert (result.text, result.stop_reason) == ("Draft2 by me", StopReason.COMPLETED)
    assert [each.text for each in result.history] == ["Bees", "Draft2 by me"]
    assert result.output_of(app.module.brief) == "A+B+Legal"
    views = {request.agent_id: seen(request) for request in client.requests}
    assert views["Researcher"] == [("user", "b")]
    assert [role for role, _ in views["Writer"]] == ["user", "user", "assistant", "user"]
    for (_, text), part in zip(views["Writer"], ["Bees", "A+B", "Draft1", NO], strict=True):
        assert part in text


@pytest.mark.reflected_only
async def test_work_that_is_never_approved_is_not_published(app, run):
    client = ScriptedChatClient({**SCRIPT, "Writer": ["1", "2", "3"], "Critic": [NO] * 3})
    result = await run(article(app, client), "Bees", **USER)
    assert result.stop_reason is StopReason.MAX_ITERATIONS
    assert result.outputs_of(app.module.publish) == []


@pytest.mark.reflected_only
async def test_missing_request_data_is_refused_before_any_node_runs(app, run):
    client = ScriptedChatClient(SCRIPT)
    with pytest.raises(ValueError, match="publish needs 'user'"):
        await run(article(app, client), "Bees")
    with pytest.raises(ValueError, match="publish needs 'user'"):
        await article(app, client).run("Bees")
    assert client.requests == []


@pytest.mark.reflected_only
async def test_each_turn_streams_under_its_own_id(app):
    workflow = article(app, ScriptedChatClient(SCRIPT))
    *events, last = [event async for event in stream_workflow(workflow, "Bees", **USER)]
    turns = {}
    for event in events:
        turns.setdefault(event.turn_id, []).append(event)
    assert len(turns) == len(last.result.turns)
    for started, *deltas, completed in turns.values():
        turn = completed.turn
        assert (started.agent_id, started.round, started.item) == (
            turn.agent_id,
            turn.round,
            turn.item,
        )
        assert "".join(each.text for each in deltas) == turn.text


@pytest.mark.reflected_only
@pytest.mark.parametrize("stream", [False, True])
async def test_as_agent_gives_the_answer(app, stream):
    running = article(app, ScriptedChatClient(SCRIPT)).as_agent().run("Bees", stream=stream, **USER)
    response = await (running.get_final_response() if stream else running)
    assert response.messages[-1].text == "Draft2 by me"


def test_the_diagram_shows_the_declared_edges(app):
    diagram = WorkflowViz(article(app, ScriptedChatClient({}))).to_mermaid()
    assert {line.strip(" ;") for line in diagram.splitlines() if "-->" in line} == {
        *["start --> Planner", "Planner --> Researcher", "Planner --> Lawyer"],
        *["Researcher --> brief", "Lawyer --> brief", "brief --> Writer", "Writer --> Critic"],
        *["Critic --> Writer", "Critic --> publish"],
    }

"""The state of a context provider lasts for the conversation, in the result."""

import json

import pytest
from agent_framework import ContextProvider, TodoProvider, ToolApprovalMiddleware, tool

from needlr_core import (
    WorkflowFactory,
    WorkflowRunError,
    agent,
    delegates_to,
    edge_from,
    graph_node,
    group_chat_member,
    run_workflow,
    subworkflow,
)
from needlr_core.testing import ScriptedChatClient, delegate, tool_call
from tests.support.runs import approve_all, failure_of, stored

ADD, LIST = tool_call("todos_add", todos=[{"title": "Call Ann"}]), tool_call("todos_get_all")


class Counter(ContextProvider):
    """Counts an agent's runs, in its own state and at the top of the session's."""

    def __init__(self):
        super().__init__("counter")
        self.counts, self.session_ids = [], set()

    async def before_run(self, *, session, state, **_):
        state["runs"] = state.get("runs", 0) + 1
        session.state["has_run"] = True
        self.counts.append(state["runs"])
        self.session_ids.add(session.session_id)


def alone(replies, **settings):
    @agent(**settings)
    class Worker: ...

    return WorkflowFactory(ScriptedChatClient({Worker: replies})).create_sequential_workflow(Worker)


async def test_state_lasts_from_turn_to_turn(run):
    @agent(context_providers=[TodoProvider()])
    @group_chat_member("work", order=1)
    class Worker: ...

    @agent(context_providers=[TodoProvider()])
    @group_chat_member("work", order=2)
    class Boss: ...

    script = {Worker: [ADD, "Noted.", LIST, "Done."], Boss: [LIST, "What is left?"]}
    factory = WorkflowFactory(ScriptedChatClient(script), agents=[Worker, Boss])
    result = await run(factory.create_group_chat_workflow("work", max_iterations=3), "Go.")
    assert ["Call Ann" in turn.tool_calls[0].result for turn in result.turns] == [True, False, True]


async def test_each_result_holds_its_own_state(run):
    counter = Counter()
    workflow = alone(["Hi."] * 4, context_providers=[counter])
    first = await run(workflow, "One.")
    for previous in (first, stored(first)):
        await run(workflow, "Two.", previous=previous)
    assert len(counter.session_ids) == 1
    await run(workflow, "Another conversation.")
    assert (counter.counts, len(counter.session_ids)) == ([1, 2, 2, 1], 2)


@pytest.mark.parametrize("middleware", [[], [ToolApprovalMiddleware()]])
async def test_state_outlasts_a_pause_and_a_failure_and_holds_no_message(run, middleware):
    @tool(approval_mode="always_require")
    def pay() -> str:
        return "Paid."

    counter = Counter()
    replies = [tool_call("pay"), RuntimeError("down"), "Done.", "Welcome."]
    workflow = alone(replies, context_providers=[counter], tools=[pay], middleware=middleware)
    paused = await run(workflow, "Pay.")
    failed = await failure_of(run(workflow, **approve_all(paused)))
    result = await run(workflow, "Thanks.", previous=stored(await run(workflow, previous=failed)))

    assert (counter.counts, len(counter.session_ids)) == ([1, 2, 3, 4], 1)
    session = json.loads(result.to_json())["sessions"]["Worker"]
    assert session["state"] == {"counter": {"runs": 4}, "has_run": True}


async def test_state_lasts_in_nested_work_and_among_the_items_of_a_map(run):
    counter = Counter()

    @agent(context_providers=[counter])
    class Expert: ...

    @agent
    @delegates_to(Expert)
    @graph_node("inner")
    class Lead: ...

    @graph_node("outer")
    def topics() -> list[str]:
        return ["bees", "ants"]

    @subworkflow(graph="inner")
    @graph_node("outer", after=edge_from(topics).each(lambda items: items))
    class Team: ...

    def lead(request):
        return "Done." if request.messages[-1].role == "tool" else delegate(Expert, "Look.")

    client = ScriptedChatClient({Lead: [lead] * 8, Expert: ["Seen."] * 4})
    workflow = WorkflowFactory(client, agents=[Lead, topics, Team]).create_graph_workflow("outer")
    await run(workflow, "Again.", previous=stored(await run(workflow, "Go.")))
    assert counter.counts == [1, 2, 3, 4]


@pytest.mark.filterwarnings("ignore:AgentSession state value")
async def test_state_that_cannot_be_stored_is_an_error_that_names_it():
    class Hoarder(ContextProvider):
        async def before_run(self, *, state, **_):
            state["seen"] = {1, 2}

    with pytest.raises(WorkflowRunError, match="session state 'hoard' cannot be stored"):
        await run_workflow(alone(["Hi."], context_providers=[Hoarder("hoard")]), "Go.")

import pytest
from agent_framework import Agent
from pydantic import BaseModel

from needlr_core import WorkflowFactory, WorkflowRunError, agent, handoffs_to, run_workflow
from needlr_core.testing import ScriptedChatClient, ScriptError, handoff


@agent(name="Cashier")
class Billing: ...


@agent
@handoffs_to(Billing)
class Triage: ...


async def test_scripts_go_by_class_or_id_even_outside_a_workflow():
    client = ScriptedChatClient({Billing: ["Paid in full."], "Triage": ["Hello."]})
    factory = WorkflowFactory(client)
    updates = [each.text async for each in factory.create_agent(Billing).run("Hi", stream=True)]
    assert list(filter(None, updates)) == ["Paid ", "in ", "full."]
    assert (await factory.create_agent(Triage).run("Hi")).text == "Hello."
    assert [request.agent_id for request in client.requests] == ["Cashier", "Triage"]


async def test_an_agent_built_by_hand_needs_a_single_script():
    assert (await Agent(ScriptedChatClient({"Any": ["Yes."]})).run("Hi")).text == "Yes."
    with pytest.raises(ScriptError, match="which agent"):
        await Agent(ScriptedChatClient({"A": [], "B": []})).run("Hi")


@pytest.mark.parametrize(
    ("script", "problem"),
    [
        ({Triage: []}, "script for Triage ran out: it has no reply 1"),
        ({Triage: [handoff(Billing)]}, r"no script for Cashier, only for \['Triage'\]"),
        ({Triage: [handoff("Tech")]}, r"cannot hand off to Tech; its targets here are \['Cashier"),
        ({Triage: [7]}, "is not a reply"),
    ],
)
async def test_a_script_that_does_not_fit_fails_clearly(script, problem):
    workflow = WorkflowFactory(ScriptedChatClient(script)).create_handoff_workflow(Triage)
    with pytest.raises(WorkflowRunError, match=problem):
        await run_workflow(workflow, "Hi")


def test_a_malformed_script_is_refused():
    class Note(BaseModel):
        text: str

    for one_reply in ("Hello.", Note(text="Hello."), handoff(Billing), OSError()):
        with pytest.raises(TypeError, match="list of replies"):
            ScriptedChatClient({Triage: one_reply})
    with pytest.raises(ValueError, match="two scripts"):
        ScriptedChatClient({Billing: [], "Cashier": []})

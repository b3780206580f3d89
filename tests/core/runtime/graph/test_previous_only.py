"""A node with `previous_only` sees its edges, and not the conversation."""

import pytest

from needlr_core.testing import ScriptedChatClient
from tests.support.graphs import agent_node, graph
from tests.support.runs import requests_of, stored

pytestmark = pytest.mark.reflected_only


async def test_it_sees_only_its_inputs_in_each_run(run):
    first = agent_node("First", previous_only=True)
    second = agent_node("Second", after=first)
    third = agent_node("Third", after=second, sees=first, previous_only=True)
    client = ScriptedChatClient({first: ["a1", "a2"], second: ["b1", "b2"], third: ["c1", "c2"]})
    workflow = graph(first, second, third, client=client)
    await run(workflow, "Again.", previous=stored(await run(workflow, "Start.")))

    def shown(agent_id):
        messages = requests_of(client, agent_id)[-1].messages
        return "\n".join(message.text for message in messages if message.role != "system")

    assert shown("First") == "Again."
    assert "Start." in shown("Second")
    assert shown("Third").split() == ["Second:", "b2", "First:", "a2"]

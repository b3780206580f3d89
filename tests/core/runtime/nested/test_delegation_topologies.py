"""Delegation in each kind of workflow, generated and reflected."""

import pytest

from needlr_core import (
    ToolCall,
    Usage,
)
from needlr_core.testing import ScriptedChatClient, delegate, handoff, tool_call
from tests.support.runs import (
    nesting,
    requests_of,
    seen,
    stored,
)


@pytest.mark.parametrize("kind", ["delegation", "handoff", "chat", "pipeline", "graph"])
async def test_delegation_in_every_topology(office, run, kind):
    client = ScriptedChatClient(
        {
            "Boss": [delegate("Expert", "Is it due?"), "It is due."],
            "Expert": [delegate("Clerk", "File it."), "Yes."],
            "Clerk": [tool_call("look", number=7), "Filed."],
            "Closer": ["Bye."],
        }
    )
    options = {"chat": {"max_iterations": 2}}.get(kind, {})
    name = "Boss" if kind in ("delegation", "handoff") else "office"
    workflow = getattr(office, kind)(name, client, **options)
    result = await run(workflow, "Secret.", function_invocation_kwargs={"seen": ["Ann"]})

    closing = [("Closer", None)] * (kind in ("chat", "pipeline"))
    opening = [("greet", None)] * (kind == "graph")
    nested = [("Clerk", "Expert"), ("Expert", "Boss"), ("Boss", None)]
    assert nesting(result) == [*opening, *nested, *closing]
    assert result.turns[len(opening) + 2].tool_calls == (
        ToolCall(name="ask_expert", arguments={"task": "Is it due?"}, result="Yes."),
    )
    assert result.text == ("Bye." if closing else "It is due.")
    assert result.usage == sum((turn.usage for turn in result.turns), Usage())
    assert {each.author_name for each in result.history} <= {None, "Boss", "Closer"}
    assert office.module.calls == [("look", 7, "Ann")]
    expert = requests_of(client, "Expert")[0]
    assert seen(expert) == [("user", "Is it due?")]
    assert expert.tool_names == ("look", "refund", "ask_clerk")
    assert stored(result) == result


async def test_a_member_that_is_also_a_delegate_hands_off_only_as_a_member(declare, run):
    app = declare("""
        @agent(instructions="Lead.")
        @delegates_to("Expert")
        @handoffs_to("Expert")
        class Boss: ...

        @agent(instructions="Advise.")
        @handoffs_to(Boss)
        class Expert: ...
    """)
    client = ScriptedChatClient(
        {"Boss": [delegate("Expert", "Hm?"), handoff("Expert")], "Expert": ["Yes.", "Hello."]}
    )
    result = await run(app.handoff("Boss", client), "Go.")
    assert nesting(result) == [("Expert", "Boss"), ("Boss", None), ("Expert", None)]
    assert [len(each.tool_names) for each in requests_of(client, "Expert")] == [0, 1]

"""Conditions inside workflows."""

import pytest

from needlr_core import (
    KeywordTerminationCondition,
    StoppedBy,
    StopReason,
    TokenBudgetTerminationCondition,
    ToolCallTerminationCondition,
    TopologyError,
    WorkflowFactory,
    run_workflow,
)
from needlr_core.testing import ScriptedChatClient, handoff, tool_call
from tests.support.runs import build, speakers


def review(condition):
    return f"""
        class SecondTurn:
            asked = 0
            async def should_terminate(self, context):
                self.asked += 1
                return self.asked == 2

        @agent
        @handoffs_to("Reviewer")
        @group_chat_member("review", 1)
        @sequence_member("review", 1)
        class Writer: ...

        @agent
        @handoffs_to(Writer)
        @group_chat_member("review", 2)
        @sequence_member("review", 0)
        @{condition}
        class Reviewer: ...
    """


APPROVED = 'agent_termination_condition(KeywordTerminationCondition, "APPROVED"{})'


async def test_the_users_message_is_never_judged(desk):
    client = ScriptedChatClient({"Triage": ["draft"], "Billing": ["DONE"]})
    workflow = desk.chat(
        "desk", client, termination_conditions=[KeywordTerminationCondition("DONE")]
    )
    result = await run_workflow(workflow, "Reply DONE when finished")

    assert speakers(result) == ["Triage", "Billing"]
    assert result.stopped_by == StoppedBy(
        agent_id="Billing", condition="KeywordTerminationCondition('DONE')"
    )
    assert len(client.requests) == 2


@pytest.mark.parametrize(("arguments", "turns"), [("", 2), (", whole_line=True", 4)])
async def test_a_declared_condition_sees_only_its_own_agent(declare, arguments, turns):
    client = ScriptedChatClient(
        {"Writer": ["I hope this gets\nAPPROVED", "v2"], "Reviewer": ["NOT APPROVED", "APPROVED"]}
    )
    app = declare(review(APPROVED.format(arguments)))
    result = await run_workflow(app.chat("review", client, max_iterations=4), "Go")

    assert (len(result.turns), len(client.requests)) == (turns, turns)
    assert result.stop_reason is StopReason.CONDITION  # Even on the last allowed turn.


@pytest.mark.parametrize(
    ("decorator", "reason"),
    [
        ("agent_termination_condition", StopReason.COMPLETED),
        ("workflow_run_termination_condition", StopReason.CONDITION),
    ],
)
async def test_only_a_run_condition_stops_handoffs_and_pipelines(declare, decorator, reason):
    app = declare(review(f'{decorator}(KeywordTerminationCondition, "OK")'))
    client = ScriptedChatClient(
        {"Reviewer": ["OK", ["OK", handoff("Writer")]], "Writer": ["w"] * 2}
    )
    for workflow in (app.pipeline("review", client), app.handoff("Reviewer", client)):
        assert (await run_workflow(workflow, "Go")).stop_reason is reason
    assert len(client.requests) == (2 if reason is StopReason.CONDITION else 4)


async def test_each_run_gets_a_fresh_instance(declare):
    app = declare(review("agent_termination_condition(SecondTurn)"))
    workflow = app.chat("review", ScriptedChatClient({"Writer": ["w"] * 9, "Reviewer": ["r"] * 9}))
    for _ in range(2):
        result = await run_workflow(workflow, "Go")
        assert (len(result.turns), result.stopped_by.condition) == (4, "SecondTurn")
    assert len((await workflow.run("Go")).get_outputs()) == 4


async def test_the_context_covers_the_run_so_far(desk):
    contexts = []

    class Watcher:
        def should_terminate(self, context):
            contexts.append(context)
            return False

    client = ScriptedChatClient(
        {"Triage": ["t"], "Billing": [tool_call("find_invoice", number=1), "b"]}
    )
    conditions = [Watcher(), ToolCallTerminationCondition("find_invoice", "Billing")]
    result = await run_workflow(
        desk.pipeline("desk", client, termination_conditions=conditions), "Go"
    )

    assert [(each.turn_count, each.agent_id, each.text) for each in contexts] == [
        (1, "Triage", "t"),
        (2, "Billing", "b"),
    ]
    assert (contexts[1].turns, contexts[1].usage) == (result.turns, result.usage)
    assert result.stop_reason is StopReason.CONDITION


async def test_a_token_budget(desk):
    client = ScriptedChatClient({"Triage": ["one two"], "Billing": ["three four"]})
    budget = [TokenBudgetTerminationCondition(4)]
    result = await run_workflow(desk.chat("desk", client, termination_conditions=budget), "Go")
    assert speakers(result) == ["Triage", "Billing"]


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [
        ("KeywordTerminationCondition", "missing 1 required"),
        ('KeywordTerminationCondition, " "', "not blank"),
        ('RegexTerminationCondition, "("', "unterminated"),
        ('KeywordTerminationCondition, "OK", "Writer"', "can never fire"),
        ("object", "no should_terminate"),
    ],
)
def test_a_wrong_declaration_fails_when_the_workflow_is_built(declare, arguments, problem):
    app = declare(review(f"agent_termination_condition({arguments})"))
    factory = WorkflowFactory(ScriptedChatClient({}), packages="shop")
    for attempt in (lambda: app.chat("review", factory), factory.validate):
        with pytest.raises(TopologyError, match=f"shop.agents.Reviewer: NDL116 .*{problem}"):
            attempt()


@pytest.mark.parametrize(
    "condition", [KeywordTerminationCondition("OK", "billing"), KeywordTerminationCondition]
)
def test_a_given_condition_that_can_never_fire_is_refused(desk, topology, condition):
    with pytest.raises(TopologyError, match="NDL116"):
        build(desk, topology, ScriptedChatClient({}), termination_conditions=[condition])

"""The settings of `@agent` and `configure`: compaction, and the extras that add to the rest."""

import pytest
from agent_framework import (
    CharacterEstimatorTokenizer,
    Message,
    SlidingWindowStrategy,
    chat_middleware,
)

from needlr_core import TopologyError, WorkflowFactory, agent, run_workflow
from needlr_core.testing import ScriptedChatClient


def pay() -> str: ...
def refund() -> str: ...
def escalate() -> str: ...


def declared(**settings):
    return agent(**settings)(type("Clerk", (), {}))


async def request_of(clerk, in_factory, in_workflow=None):
    client = ScriptedChatClient({clerk: ["Done."]})
    factory = WorkflowFactory(client, configure=lambda _: in_factory)
    workflow = factory.create_sequential_workflow(clerk, configure=lambda _: in_workflow)
    await run_workflow(workflow, "Go.")
    return client.requests[0]


@pytest.mark.parametrize("is_override", [False, True])
def test_the_settings_reach_the_agent(is_override):
    settings = {
        "compaction_strategy": SlidingWindowStrategy(keep_last_groups=2),
        "tokenizer": CharacterEstimatorTokenizer(),
        "additional_properties": {"desk": "claims"},
        "require_per_service_call_history_persistence": True,
    }
    factory = WorkflowFactory(
        ScriptedChatClient({}), configure=lambda _: settings if is_override else None
    )
    built = factory.create_agent(declared() if is_override else declared(**settings))
    assert {key: getattr(built, key) for key in settings} == settings
    assert built.additional_properties is not settings["additional_properties"]


async def test_compaction_bounds_the_prompt_and_leaves_the_history_alone():
    clerk = declared(compaction_strategy=SlidingWindowStrategy(keep_last_groups=4))
    client = ScriptedChatClient({clerk: ["Done."]})
    messages = [Message("user" if n % 2 else "assistant", [str(n)]) for n in range(1, 200)]
    before = [message.to_dict() for message in messages]
    result = await run_workflow(WorkflowFactory(client).create_sequential_workflow(clerk), messages)
    assert len(client.requests[0].messages) <= 4
    assert client.requests[0].messages[-1].text.endswith("199")
    assert [message.to_dict() for message in result.history[:-1]] == before


async def test_extras_follow_the_declared_values_and_add_up():
    order = []

    def step(name):
        @chat_middleware
        async def note(context, call_next):
            order.append(name)
            await call_next()

        return note

    request = await request_of(
        declared(instructions="One.", tools=[pay], middleware=[step("declared")]),
        {
            "extra_instructions": "Two.",
            "extra_tools": refund,
            "extra_middleware": [step("factory")],
        },
        {
            "extra_instructions": "Three.",
            "extra_tools": [escalate],
            "extra_middleware": [step("workflow")],
        },
    )
    assert request.instructions == "One.\n\nTwo.\n\nThree."
    assert request.tool_names == ("pay", "refund", "escalate")
    assert order == ["declared", "factory", "workflow"]


async def test_a_later_replacement_keeps_the_extras():
    request = await request_of(
        declared(instructions="Old.", tools=[pay]),
        {"extra_instructions": "Extra.", "extra_tools": [refund]},
        {"instructions": "New.", "tools": [escalate]},
    )
    assert (request.instructions, request.tool_names) == ("New.\n\nExtra.", ("escalate", "refund"))


async def test_extras_follow_what_the_default_options_hold_and_change_no_declaration():
    clerk = declared(default_options={"instructions": "One.", "tools": [pay]})
    for _ in range(2):
        request = await request_of(clerk, {"extra_instructions": "Two.", "extra_tools": [refund]})
        assert (request.instructions, request.tool_names) == ("One.\n\nTwo.", ("pay", "refund"))


def test_validate_sees_an_extra_tool_that_repeats_a_name():
    factory = WorkflowFactory(
        ScriptedChatClient({}),
        agents=[declared(tools=[pay])],
        configure=lambda _: {"extra_tools": [pay]},
    )
    with pytest.raises(TopologyError, match="NDL117"):
        factory.validate()


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("extra_instructions", ["Be brief."]),
        ("compaction_strategy", SlidingWindowStrategy),
        ("compaction_strategy", 20),
        ("tokenizer", "cl100k"),
        ("additional_properties", ["desk"]),
    ],
)
def test_a_wrong_setting_names_itself_and_its_agent(key, value):
    factory = WorkflowFactory(ScriptedChatClient({}), configure=lambda _: {key: value})
    with pytest.raises(TypeError, match=f"{key}.*Clerk|Clerk.*{key}"):
        factory.create_agent(declared())

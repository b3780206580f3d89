"""What the factory refuses, and what it warns of, before any model is called."""

import sys
import warnings

import pytest
from agent_framework import (
    Agent,
    CompactionProvider,
    ContextProvider,
    HistoryProvider,
    InMemoryHistoryProvider,
    MCPStdioTool,
    SlidingWindowStrategy,
    tool,
)

from needlr_core import (
    ToolCallTerminationCondition,
    TopologyError,
    WorkflowFactory,
    agent,
    group_chat_member,
    run_workflow,
    workflow_run_termination_condition,
)
from needlr_core.testing import ScriptedChatClient
from tests.support.projects import REPOSITORY

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def pay() -> str:
    return "paid"


def search() -> str:
    return "page"


class Orders:
    @tool
    def search(self) -> str:
        return "order"


class Articles(Orders): ...


def desk(stop_on=None, factory_options=None, **settings):
    @agent(**settings)
    @group_chat_member("desk", 1)
    class Clerk: ...

    @agent
    @group_chat_member("desk", 2)
    class Guest: ...

    if stop_on:
        workflow_run_termination_condition(ToolCallTerminationCondition, stop_on)(Clerk)
    client = ScriptedChatClient({Clerk: ["One.", "Three."], Guest: ["Two."]})
    return WorkflowFactory(client, agents=[Clerk, Guest], **factory_options or {}), Clerk, client


@pytest.mark.parametrize("configured", [False, True])
@pytest.mark.parametrize(
    ("tools", "both"),
    [
        ([Orders, Articles], r"Orders.search and \S+Articles.search"),
        ([Orders, Orders], r"Orders.search and \S+Orders.search"),
        ([search, Orders()], r"checks.search and \S+Orders.search"),
        ([search, [tool(pay, name="search")]], r"checks.search and \S+checks.pay"),
        ([search, {"type": "function", "name": "search"}], "checks.search and a dict"),
    ],
)
def test_a_repeated_tool_name_is_refused(tools, both, configured):
    options = {"configure": lambda cls: {"tools": tools}}
    factory, clerk, _ = desk(factory_options=options) if configured else desk(tools=tools)
    for call in (
        factory.validate,
        lambda: factory.create_agent(clerk),
        lambda: factory.create_group_chat_workflow("desk"),
    ):
        with pytest.raises(TopologyError, match=f"NDL117 Clerk has two tools .*'search'.*{both}"):
            call()


def test_a_given_agent_is_checked():
    factory, _, client = desk()
    given = Agent(client, name="Given", tools=[search, Orders().search])
    with pytest.raises(TopologyError, match="Given has two tools named 'search'"):
        factory.create_sequential_workflow(given)


async def test_an_open_mcp_server_is_checked():
    script = REPOSITORY / "tests/support/mcp_server.py"
    async with MCPStdioTool("sums", sys.executable, args=[str(script)]) as server:
        factory, _, _ = desk(tools=[tool(pay, name="add"), server])
        for call in (factory.validate, lambda: factory.create_group_chat_workflow("desk")):
            with pytest.raises(TopologyError, match="pay and a tool of the MCP server 'sums'"):
                call()


async def test_one_tool_object_may_be_listed_twice():
    factory, clerk, _ = desk(tools=[tool(pay)] * 2)
    factory.validate()
    assert (await run_workflow(factory.create_sequential_workflow(clerk), "Hi.")).text == "One."


def test_validate_lists_every_error_and_builds_no_tool_class():
    built = []
    factory, _, _ = desk(None, {"resolve": built.append}, tools=["pay", dict, Orders, Articles])
    with pytest.raises(TopologyError, match="Clerk lists the string 'pay'") as raised:
        factory.validate()
    assert raised.value.codes == ("NDL118", "NDL118", "NDL117")
    assert built == []


@pytest.mark.parametrize("configure", [lambda cls: {"tools": [pay]}, lambda cls: {}["request"]])
def test_validate_passes_tools_that_configure_may_replace(configure):
    desk("pay", {"configure": configure}, tools=["pay"])[0].validate()


def test_a_misspelt_tool_in_a_condition_is_warned_of():
    with pytest.warns(UserWarning, match="no tool of Clerk.*Did you mean 'pay'") as caught:
        desk("pya", tools=[pay])[0].validate()
    assert [each.filename for each in caught] == [__file__]

    build = desk(tools=[pay])[0].create_group_chat_workflow
    build("desk", termination_conditions=[ToolCallTerminationCondition("pay")])
    with pytest.warns(UserWarning, match="no tool of Clerk or Guest.*Did you mean 'pay'"):
        build("desk", termination_conditions=iter([ToolCallTerminationCondition("pya")]))
    with pytest.warns(UserWarning, match="no tool of Guest"):
        build("desk", termination_conditions=[ToolCallTerminationCondition("pay", "Guest")])


@pytest.mark.parametrize(
    "settings",
    [
        {"tools": [MCPStdioTool("shop", command="never-started")]},
        {"tools": [{"type": "web_search"}]},
        {"context_providers": [ContextProvider("skills")]},
    ],
)
def test_no_warning_when_the_tools_cannot_be_known(settings):
    factory, _, _ = desk("pya", **settings)
    assert warnings_of(factory) == []

    with_known_tools, _, _ = desk("pya", tools=[pay])
    assert ["names no tool" in text for text in warnings_of(with_known_tools)] == [True, True]


def warnings_of(factory):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        factory.validate()
        stop = ToolCallTerminationCondition("pya")
        factory.create_group_chat_workflow("desk", termination_conditions=[stop])
    return [str(warning.message) for warning in caught if warning.category is UserWarning]


class SharedHistory(HistoryProvider):
    stored = ()

    async def get_messages(self, session_id, **kwargs):
        return list(self.stored)

    async def save_messages(self, session_id, messages, **kwargs):
        self.stored = (*self.stored, *messages)


async def times_sent(workflow, client):
    await run_workflow(workflow, "Hi.")
    return [message.text for message in client.requests[-1].messages].count("Hi.")


async def test_a_harmless_history_provider_sends_each_message_once():
    for provider in (InMemoryHistoryProvider(), SharedHistory("all", load_messages=False)):
        factory, _, client = desk(context_providers=[provider])
        assert await times_sent(factory.create_group_chat_workflow("desk", 3), client) == 1


@pytest.mark.parametrize(
    ("settings", "problem"),
    [
        ({"default_options": {"conversation_id": "conv_1"}}, "`conversation_id`.*twice"),
        ({"default_options": {"previous_response_id": "resp_1"}}, "`previous_response_id`"),
        ({"context_providers": [SharedHistory("all")]}, "Clerk's SharedHistory loads stored"),
    ],
)
def test_a_setting_that_sends_messages_twice_is_refused_only_in_a_workflow(settings, problem):
    factory, clerk, _ = desk(**settings)
    factory.create_agent(clerk)
    with pytest.raises(ValueError, match=problem):
        factory.create_group_chat_workflow("desk")


def test_compaction_after_a_turn_is_warned_of():
    compaction = CompactionProvider(after_strategy=SlidingWindowStrategy(keep_last_groups=1))
    factory, _, _ = desk(context_providers=[compaction])
    with pytest.warns(UserWarning, match="after_strategy.*Use before_strategy") as caught:
        factory.create_group_chat_workflow("desk")
    assert [each.filename for each in caught] == [__file__]

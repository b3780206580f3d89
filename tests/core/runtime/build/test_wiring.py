"""What reaches an agent from outside: overrides, tool classes, run-time data and MCP servers."""

import sys

import pytest
import svcs
from agent_framework import ContextProvider, InMemoryCheckpointStorage, MCPStdioTool

from needlr_core import WorkflowFactory, run_workflow
from needlr_core.svcs import using_agent_framework
from needlr_core.testing import ScriptedChatClient, handoff, tool_call
from tests.support.projects import REPOSITORY
from tests.support.runs import build

SHOP = """
    from agent_framework import tool

    class Base:
        @tool
        def greet(self) -> str:
            return f"Hello from {self.place}"

    class Till(Base):
        def __init__(self, place="the default"):
            self.place = place

        def not_a_tool(self): ...

    def weigh(grams: int) -> int:
        return grams * 2

    @agent(tools=[Till, weigh], instructions="Sell.", default_options={"temperature": 0.5})
    @sequence_member("shop", 1)
    class Clerk: ...

    @agent(instructions="Watch.")
    @sequence_member("shop", 2)
    class Guard: ...
"""


def client():
    calls = [tool_call("greet"), tool_call("weigh", grams=2)]
    return ScriptedChatClient({"Clerk": [calls, "c"] * 3, "Guard": ["g"] * 3})


async def tool_results(workflow):
    return [call.result for call in (await run_workflow(workflow, "Hi")).turns[0].tool_calls]


async def test_an_agent_gets_only_the_tools_that_it_lists(declare):
    scripted = client()
    assert await tool_results(declare(SHOP).pipeline("shop", scripted)) == [
        "Hello from the default",
        "4",
    ]
    assert [each.tool_names for each in scripted.requests[1:]] == [("greet", "weigh"), ()]


async def test_resolve_builds_a_tool_class_for_each_workflow(declare):
    app, places = declare(SHOP), iter(["one", "two"])
    factory = WorkflowFactory(client(), packages="shop", resolve=lambda cls: cls(next(places)))
    workflows = [
        app.pipeline("shop", factory),
        app.pipeline("shop", factory, resolve=lambda cls: cls("its own")),
        app.pipeline("shop", factory),
    ]
    greetings = [(await tool_results(workflow))[0] for workflow in workflows]
    assert greetings == ["Hello from one", "Hello from its own", "Hello from two"]


async def test_overrides_replace_and_the_workflows_come_last(declare):
    app, main, cheap = declare(SHOP), client(), client()

    def for_all(cls):
        return {"instructions": "All.", "client": cheap} if cls.__name__ == "Guard" else None

    factory = WorkflowFactory(main, packages="shop", configure=for_all)
    mine = {"instructions": "Mine.", "default_options": {"seed": 1}}
    await run_workflow(app.pipeline("shop", factory, configure=lambda cls: mine), "Hi")
    await run_workflow(app.pipeline("shop", factory), "Hi")

    assert [request.instructions for request in cheap.requests] == ["Mine.", "All."]
    assert [request.options.get("temperature") for request in main.requests[::2]] == [None, 0.5]


async def test_a_context_provider_adds_to_an_agent_and_is_not_changed(declare):
    class Today(ContextProvider):
        async def before_run(self, *, agent, session, context, state):
            context.extend_instructions(self.source_id, "It is Friday.")

    providers, scripted = [Today("today")], client()
    options = {"configure": lambda cls: {"context_providers": providers}}
    await run_workflow(declare(SHOP).pipeline("shop", scripted, **options), "Hi")
    assert (scripted.requests[-1].instructions, len(providers)) == ("Watch.\nIt is Friday.", 1)


async def later(cls): ...


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        (
            {"configure": lambda cls: {"model": "x"}},
            r"configure\(Clerk\) returned the unknown keys",
        ),
        ({"configure": lambda cls: "x"}, "must return a dict"),
        ({"configure": lambda cls: {"tools": [dict]}}, "No method of the tool class dict of Clerk"),
        ({"resolve": later}, "must not be async"),
        ({"resolve": lambda cls: cls(1, 2)}, "while building the tool class Till of Clerk"),
        ({"resolve": {}.get}, "returned None for the tool class Till"),
        ({"configure": {"instructions": "x"}}, "configure must be a function"),
        ({"configure": lambda cls: {"client": "gpt"}}, "Clerk needs an Agent Framework chat"),
        ({"configure": lambda cls: {"tools": ["look"]}}, "Clerk lists the string 'look'"),
        ({"termination_conditions": 7}, "must be a list of conditions"),
        ({"checkpoint_storage": "folder"}, "must be a CheckpointStorage"),
        ({"storage": None}, "Unknown workflow options"),
    ],
)
def test_wrong_wiring_names_its_place(declare, options, problem):
    app = declare(SHOP)
    with pytest.raises(TypeError, match=problem):
        app.pipeline("shop", client(), **options)


async def test_svcs_containers_share_a_discovery_but_not_their_tools(declare):
    app, registry = declare(SHOP), svcs.Registry()
    using_agent_framework(registry, client(), packages=["shop"])
    for place in ("one", "two"):
        with svcs.Container(registry) as container:
            container.register_local_value(app.module.Till, app.module.Till(place))
            workflow = app.pipeline("shop", container.get(WorkflowFactory))
            assert (await tool_results(workflow))[0] == f"Hello from {place}"
        app.project.declare("raise AssertionError('discovered again')", "shop/late.py")


class Session:
    def __iter__(self):
        return iter([self])

    def __reduce__(self):
        raise AssertionError("it was copied or stored")


async def test_run_time_data_reaches_tools_by_reference_and_nothing_else(desk, topology, run):
    first = handoff("Billing") if topology == "handoff" else "t"
    scripted = ScriptedChatClient(
        {
            "Triage": [first],
            "Billing": [tool_call("find_invoice", number=1), tool_call("refund", number=1)],
        }
    )
    storage, session = InMemoryCheckpointStorage(), Session()
    workflow = build(desk, topology, scripted, checkpoint_storage=storage)
    result = await run(
        workflow, "Go", function_invocation_kwargs={"seen": session, "key": "s3cret"}
    )

    assert desk.module.calls == [("find_invoice", 1, session)]
    checkpoints = await storage.list_checkpoints(workflow_name=workflow.name)
    assert len(checkpoints) == 3
    assert "s3cret" not in f"{result.to_json()} {scripted.requests} {checkpoints}"


@pytest.mark.parametrize("key", ["session", "conversation_id", "middleware"])
async def test_the_frameworks_own_keys_are_refused(desk, key):
    with pytest.raises(ValueError, match=key):
        await run_workflow(desk.chat("desk", client()), "Go", function_invocation_kwargs={key: 1})


async def test_tools_of_an_mcp_server_opened_at_start_up(desk, run):
    scripted = ScriptedChatClient({"Triage": [tool_call("add", a=2, b=3), "Five."] * 2})
    arguments = ["-m", "tests.support.mcp_server"]
    async with MCPStdioTool("sums", sys.executable, args=arguments, cwd=REPOSITORY) as server:
        factory = WorkflowFactory(
            scripted, packages="shop", configure=lambda cls: {"tools": server}
        )
        for _ in range(2):
            result = await run(desk.handoff("Triage", factory), "Add")
            assert result.turns[0].tool_calls[0].result == "The sum is 5."

"""One test for each assumption in `maf_internals`, on Agent Framework alone."""

import asyncio
import threading
from contextlib import nullcontext

import pytest
from agent_framework import (
    Agent,
    AgentSession,
    ChatMiddlewareLayer,
    ChatResponse,
    Content,
    Executor,
    FunctionInvocationContext,
    FunctionInvocationLayer,
    MCPStdioTool,
    Message,
    SlidingWindowStrategy,
    Workflow,
    WorkflowBuilder,
    WorkflowContext,
    WorkflowRunState,
    chat_middleware,
    executor,
    function_middleware,
    handler,
    response_handler,
    tool,
)
from pydantic import BaseModel

from needlr_core.runtime import maf_internals
from needlr_core.testing import ScriptedChatClient, tool_call


@tool
def add(a: int, b: int) -> int:
    return a + b


def adding_client():
    return ScriptedChatClient({"Clerk": [tool_call("add", a=2, b=3), "Five."]})


def contents_of(response, kind):
    return [each for message in response.messages for each in message.contents if each.type == kind]


def test_a_quick_executor_is_like_a_constructed_one():
    class Quick(maf_internals.QuickExecutor):
        @handler
        async def ask(self, text: str, ctx: WorkflowContext[str]) -> None: ...

        @response_handler
        async def hear(self, request: str, answer: int, ctx: WorkflowContext[int]) -> None: ...

    quick = Quick("node")
    made = dict(vars(quick))
    vars(quick).clear()
    Executor.__init__(quick, "node")
    assert made == vars(quick)


async def test_a_new_agent_is_like_a_constructed_one():
    settings = {"id": "Clerk", "name": "Clerk", "tools": [add], "description": "Adds."}
    client = adding_client()
    ours, theirs = (make(client, "Add.", **settings) for make in (maf_internals.new_agent, Agent))
    assert vars(ours).keys() == vars(theirs).keys()
    assert ours.to_dict() == theirs.to_dict()
    assert (await ours.run("2 + 3?")).text == "Five."


async def test_a_copied_tool_checks_its_arguments_and_calls_the_other_function():
    multiply = maf_internals.tool_with_function(add, lambda a, b: a * b)
    results = [await each.invoke(arguments={"a": "2", "b": 3}) for each in (multiply, add)]
    assert [result[0].text for result in results] == ["6", "5"]


async def test_a_copied_agent_uses_only_the_other_client_and_tools():
    unused, client = adding_client(), adding_client()
    real = Agent(unused, "Add.", tools=[add, MCPStdioTool("closed", "unused")])
    multiply = maf_internals.tool_with_function(add, lambda a, b: a * b)
    copied = maf_internals.agent_with_client(real, client, [multiply])
    response = await copied.run("2 + 3?", session=copied.create_session())
    assert contents_of(response, "function_result")[0].result == "6"
    assert client.requests[0].options["instructions"] == "Add."
    assert (unused.requests, real.context_providers) == ([], [])
    assert (real.default_options["tools"], len(real.mcp_tools)) == ([add], 1)


async def test_a_proxy_tool_has_no_parser_and_counts_its_own_calls():
    limits = {"max_invocations": 1, "max_invocation_exceptions": 1}
    spent = tool(lambda: 1 / 0, name="spent", result_parser=lambda result: "parsed", **limits)
    with pytest.raises(ZeroDivisionError):
        await spent.invoke(arguments={})
    proxy = maf_internals.proxy_tool(spent, lambda: "plain")
    assert (await proxy.invoke(arguments={}))[0].text == "plain"


@pytest.mark.parametrize("returned", [None, "text", {"a": 1}, [Content.from_text("one")]])
async def test_the_contents_of_a_result_are_those_of_the_tool_loop(returned):
    fixed = maf_internals.tool_with_function(add, lambda a, b: returned)
    response = await Agent(adding_client(), tools=[fixed]).run("2 + 3?")
    ours = maf_internals.contents_of_result(await fixed.invoke(arguments={"a": 2, "b": 3}))
    assert ours == contents_of(response, "function_result")[0].items


async def test_a_tools_context_has_the_declared_keywords_the_given_ones_and_the_session():
    seen = []

    @tool(name="add")
    def note(a: int, b: int, context: FunctionInvocationContext) -> None:
        seen.append(maf_internals.tool_keywords_of(context))

    options = {"additional_function_arguments": {"declared": 1}}
    clerk = Agent(adding_client(), tools=[note], default_options=options)
    await clerk.run("Go.", session=clerk.create_session(), function_invocation_kwargs={"given": 2})
    assert maf_internals.declared_tool_keywords(clerk) == {"declared": 1}
    assert seen == [{"declared": 1, "given": 2}]


def test_a_clients_tool_loop_can_be_read_back():
    @function_middleware
    async def passes(context, call_next):
        await call_next()

    class Client(FunctionInvocationLayer, ChatMiddlewareLayer):
        pass

    real = Client(middleware=[passes], function_invocation_configuration={"max_iterations": 3})
    other = Client(**maf_internals.tool_loop_arguments(real))
    assert other.function_middleware == [passes]
    assert other.function_invocation_configuration["max_iterations"] == 3
    loopless = Client(**maf_internals.tool_loop_arguments(object()))
    assert loopless.function_invocation_configuration["enabled"] is False


@pytest.mark.parametrize("provider_stores", [True, False])
async def test_an_agent_keeps_no_history_if_the_copied_settings_say_so(provider_stores):
    source, target = adding_client(), adding_client()
    source.STORES_BY_DEFAULT = provider_stores
    source.SERVICE_CONTINUATION_OPTION_NAMES = frozenset({"thread"})
    maf_internals.copy_storage_settings(source, target)
    clerk = Agent(target, tools=[add])
    await clerk.run("2 + 3?", session=clerk.create_session())
    assert bool(clerk.context_providers) is not provider_stores
    assert {"thread"} == target.SERVICE_CONTINUATION_OPTION_NAMES


async def test_a_sync_tool_can_be_given_threads_of_its_own():
    @tool(max_invocations=1)
    def where() -> str:
        return threading.current_thread().name

    described = where.to_dict()
    maf_internals.give_own_threads(where)
    assert where.to_dict() == described
    assert (await asyncio.to_thread(threading.current_thread)).name.startswith("asyncio")
    assert not (await where.invoke())[0].text.startswith(("asyncio", "MainThread"))
    assert where.invocation_count == 1


async def test_a_tool_can_be_called_through_a_function_that_adds_arguments():
    @tool
    def join(first: str, second: str = "") -> str:
        return first + second

    async def around(_, given, call):
        return await call({**given, "second": given.get("second", "") + "b"})

    described = join.to_dict()
    maf_internals.call_through(join, around)
    maf_internals.give_own_threads(join)
    maf_internals.call_through(join, around)
    assert join.to_dict() == described
    assert (await join.invoke(arguments={"first": "a"}))[0].text == "ab"


async def test_function_middleware_can_find_its_call_among_those_with_one_id():
    calls, found = [], []

    @chat_middleware
    async def give_one_id(context, call_next):
        await call_next()
        for call in contents_of(context.result, "function_call"):
            call.call_id = "same"
            calls.append(call)

    @function_middleware
    async def note(context, call_next):
        own_id = maf_internals.occurrence_id_of(context)
        found.extend(call.parse_arguments() for call in calls if call.id == own_id)
        await call_next()

    client = ScriptedChatClient({"Clerk": [[tool_call("add", a=a, b=0) for a in (1, 2)], "Ok."]})
    await Agent(client, tools=[add], middleware=[give_one_id, note]).run("Add.")
    assert [arguments["a"] for arguments in found] == [1, 2]


@pytest.mark.parametrize("owner", ["agent", "client"])
async def test_chat_middleware_can_take_over_compaction(owner):
    strategy, taken = SlidingWindowStrategy(keep_last_groups=1), []

    @chat_middleware
    async def take(context, call_next):
        taken.append(maf_internals.take_over_compaction(context))
        await call_next()

    client = ScriptedChatClient({"Clerk": ["Ok."]})
    clerk = Agent(client, middleware=[take])
    {"agent": clerk, "client": client}[owner].compaction_strategy = strategy
    await clerk.run(["One.", "Two."])
    assert (taken, len(client.requests[0].messages)) == ([(strategy, None)], 2)


async def test_the_tool_loop_gives_up_in_these_words():
    client = ScriptedChatClient({"Clerk": [tool_call("add", a=1, b=1)] * 2})
    client.function_invocation_configuration["max_iterations"] = 1
    assert (await Agent(client, tools=[add]).run("Add.")).text == maf_internals.TOOL_LOOP_GAVE_UP


async def test_a_new_workflow_is_like_a_built_one():
    class Ours(Workflow): ...

    @executor
    async def first(text: str, ctx: WorkflowContext[str]) -> None:
        await ctx.send_message(text)

    @executor
    async def last(text: str, ctx: WorkflowContext[str, str]) -> None:
        await ctx.yield_output(text)

    ours = maf_internals.new_workflow(Ours, "echo", [first, last], [("first", "last")], None)
    built = WorkflowBuilder(start_executor=first).add_edge(first, last).build()
    assert (type(ours), ours.graph_signature_hash) == (Ours, built.graph_signature_hash)
    assert (await ours.run("Hi.")).get_outputs() == ["Hi."]


async def test_a_run_that_was_cut_short_can_be_dropped():
    @executor
    async def first(text: str, ctx: WorkflowContext[str, str]) -> None:
        await ctx.yield_output(text)
        await ctx.send_message(text)

    @executor
    async def last(text: str, ctx: WorkflowContext[str, str]) -> None:
        await ctx.yield_output(text)

    workflow = WorkflowBuilder(start_executor=first).add_edge(first, last).build()
    async with workflow.run("old", stream=True) as stream:
        while (await anext(stream)).type != "executor_invoked":
            pass
        assert maf_internals.is_running(workflow)
    assert not maf_internals.is_running(workflow)
    maf_internals.drop_unfinished_run(workflow)
    maf_internals.allow_next_run(workflow)
    assert workflow.status is WorkflowRunState.IDLE
    assert (await workflow.run("new")).get_outputs() == ["new", "new"]


async def test_function_middleware_can_tell_the_call_id():
    seen = []

    @function_middleware
    async def note(context, call_next):
        seen.append(maf_internals.call_id_of(context))
        await call_next()

    response = await Agent(adding_client(), tools=[add], middleware=[note]).run("2 + 3?")
    assert seen == [call.call_id for call in contents_of(response, "function_call")] == ["call_1"]


async def test_below_the_tool_loop_no_tool_runs():
    model = maf_internals.without_tool_loop(adding_client())
    response = await model.get_response([Message("user", ["2 + 3?"])], options={"tools": [add]})
    assert [each.type for each in response.messages[-1].contents] == ["function_call"]


async def test_the_model_is_told_of_a_failed_tool_in_these_words():
    broken = maf_internals.tool_with_function(add, lambda a, b: 1 / 0)
    response = await Agent(adding_client(), tools=[broken]).run("2 + 3?")
    assert contents_of(response, "function_result")[0].result == maf_internals.TOOL_FAILED


def test_a_reply_parses_its_value_in_the_format_that_is_set_later():
    class Claim(BaseModel):
        amount: int

    reply = ChatResponse(messages=Message("assistant", ['{"amount": 7}']))
    maf_internals.set_response_format(reply, Claim)
    assert reply.value == Claim(amount=7)


async def test_a_workflow_may_refuse_responses_and_keep_their_requests():
    class Asker(Executor):
        @handler
        async def ask(self, message: str, ctx: WorkflowContext) -> None:
            await ctx.request_info(message, str, request_id="name")

        @response_handler
        async def hear(self, request: str, answer: str, ctx: WorkflowContext[str, str]) -> None:
            await ctx.yield_output(answer)

    class Strict(maf_internals.AdmitsInput):
        async def _admit_message(self, message):
            return message.removeprefix("secret ")

        async def _admit_responses(self, responses):
            if not responses["name"]:
                raise ValueError("blank")
            return {"name": responses["name"].title()}

    workflow = maf_internals.new_workflow(Strict, "strict", [Asker("asker")], [], None)
    (request,) = (await workflow.run("secret Who?")).get_request_info_events()
    assert request.data == "Who?"
    with pytest.raises(ValueError, match="blank"):
        await workflow.run(responses={"name": ""})
    assert (await workflow.run(responses={"name": "ann"})).get_outputs() == ["Ann"]


@tool(name="add", approval_mode="always_require")
def gated_add(a: int, b: int) -> int:
    return a + b


def approval_of(response):
    (request,) = response.user_input_requests
    return Message("user", [request.to_function_approval_response(True)])


@pytest.mark.parametrize("is_gated", [True, False])
async def test_function_middleware_can_tell_an_approved_call(is_gated):
    seen = []

    @function_middleware
    async def note(context, call_next):
        seen.append(maf_internals.is_approved(context))
        await call_next()

    clerk = Agent(adding_client(), tools=[gated_add if is_gated else add], middleware=[note])
    session = clerk.create_session()
    response = await clerk.run("2 + 3?", session=session)
    if is_gated:
        await clerk.run(approval_of(response), session=session)
    assert seen == [is_gated]


async def test_a_call_can_be_marked_as_approved():
    seen = []

    @function_middleware
    async def mark(context, call_next):
        maf_internals.mark_approved(context, Content.from_function_call("1", "add"))
        seen.append(maf_internals.is_approved(context))
        await call_next()

    await Agent(adding_client(), tools=[add], middleware=[mark]).run("2 + 3?")
    assert seen == [True]


async def test_the_tool_loop_keeps_its_state_under_the_known_keys():
    clerk = Agent(adding_client(), tools=[gated_add])
    session = clerk.create_session()
    await clerk.run("2 + 3?", session=session)
    keys = session.state.keys() - {"in_memory"}
    assert "tool_approval" in keys
    assert keys <= set(maf_internals.TOOL_LOOP_STATE_KEYS)


async def test_an_approved_call_runs_with_the_arguments_in_the_session():
    clerk = Agent(adding_client(), tools=[gated_add])
    session = clerk.create_session()
    paused = await clerk.run("2 + 3?", session=session)
    call = paused.user_input_requests[0].function_call
    changed = maf_internals.session_with_arguments(session.to_dict(), call, {"a": 2, "b": 7})
    response = await clerk.run(approval_of(paused), session=AgentSession.from_dict(changed))
    assert contents_of(response, "function_result")[0].result == "9"


@pytest.mark.parametrize(
    ("arguments", "is_valid"),
    [({"a": "2", "b": 3}, True), ({"a": "two", "b": 3}, False), ({"a": 2}, False)],
)
async def test_the_check_of_arguments_agrees_with_the_tool_loop(arguments, is_valid):
    client = ScriptedChatClient({"Clerk": [tool_call("add", **arguments), "Done."]})
    response = await Agent(client, tools=[add]).run("2 + 3?")
    assert (contents_of(response, "function_result")[0].result == "5") is is_valid
    with nullcontext() if is_valid else pytest.raises((TypeError, ValueError)):
        maf_internals.check_tool_arguments(add, arguments)


def test_the_kind_of_middleware_is_read_from_its_decorator_or_its_annotation():
    async def annotated(context: FunctionInvocationContext, call_next): ...

    @chat_middleware
    async def decorated(context, call_next): ...

    assert maf_internals.middleware_kinds([annotated]) == {"function"}
    assert maf_internals.middleware_kinds([annotated, decorated]) == {"function", "chat"}


@pytest.mark.parametrize("remembers", [True, False])
async def test_a_workflows_agent_can_leave_a_run_out_of_its_session(remembers):
    @executor
    async def echo(messages: list[Message], ctx: WorkflowContext[None, str]) -> None:
        await ctx.yield_output("Hello.")

    class Selective(maf_internals.SelectiveAgent):
        def _remembers_run(self):
            return remembers

    agent = Selective(WorkflowBuilder(start_executor=echo).build())
    session = agent.create_session()
    await agent.run("Remember me.", session=session)
    assert ("Remember me." in str(session.to_dict())) == remembers


async def test_a_client_can_run_with_other_middleware_and_stay_as_it_is():
    seen = []

    @function_middleware
    async def notes(context, call_next):
        seen.append(context.function.name)
        await call_next()

    def look() -> str:
        return "found"

    client = ScriptedChatClient(lambda request: "Done." if seen else tool_call("look"))
    changed = maf_internals.with_middleware(client, chat=[], function=[notes])
    await Agent(changed, tools=[look]).run("Go.")
    assert seen == ["look"]
    assert maf_internals.middleware_of(changed) == ([], [notes])
    assert maf_internals.middleware_of(client) == ([], [])

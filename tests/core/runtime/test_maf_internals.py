"""One test for each assumption in `maf_internals`, on Agent Framework alone."""

from agent_framework import (
    Agent,
    Executor,
    Message,
    WorkflowBuilder,
    WorkflowContext,
    WorkflowEvent,
    agent_middleware,
    function_middleware,
    handler,
    tool,
)

from needlr_core.runtime import maf_internals
from needlr_core.testing import ScriptedChatClient, tool_call


@tool
def add(a: int, b: int) -> int:
    return a + b


def adding_client():
    return ScriptedChatClient({"Clerk": [tool_call("add", a=2, b=3), "Five."]})


def contents_of(response, kind):
    return [each for message in response.messages for each in message.contents if each.type == kind]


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


async def test_middleware_can_be_put_around_the_agents_own():
    order = []

    def noting(name):
        @function_middleware
        async def note(context, call_next):
            order.append(name)
            await call_next()

        return note

    @agent_middleware
    async def reorder(context, call_next):
        maf_internals.put_outermost(context, [noting("outermost")])
        await call_next()

    clerk = Agent(adding_client(), tools=[add], middleware=[noting("own")])
    await clerk.run("2 + 3?", middleware=[reorder, noting("given to the run")])
    assert order == ["outermost", "own", "given to the run"]


async def test_function_middleware_can_tell_the_call_id():
    seen = []

    @function_middleware
    async def note(context, call_next):
        seen.append(maf_internals.call_id_of(context))
        await call_next()

    response = await Agent(adding_client(), tools=[add], middleware=[note]).run("2 + 3?")
    assert seen == [call.call_id for call in contents_of(response, "function_call")] == ["call_1"]


async def test_below_the_tool_loop_no_tool_runs():
    model = maf_internals.below_tool_loop(adding_client())
    response = await model.get_response([Message("user", ["2 + 3?"])], options={"tools": [add]})
    assert [each.type for each in response.messages[-1].contents] == ["function_call"]


async def test_the_model_is_told_of_a_failed_tool_in_these_words():
    broken = maf_internals.tool_with_function(add, lambda a, b: 1 / 0)
    response = await Agent(adding_client(), tools=[broken]).run("2 + 3?")
    assert contents_of(response, "function_result")[0].result == maf_internals.TOOL_FAILED


async def test_a_workflow_passes_on_an_event_of_a_custom_type():
    custom, data = maf_internals.custom_event_type("ours"), object()

    class Emitter(Executor):
        @handler
        async def emit(self, message: str, ctx: WorkflowContext) -> None:
            await ctx.add_event(WorkflowEvent(custom, data))

    events = await WorkflowBuilder(start_executor=Emitter("emitter")).build().run("Go.")
    assert [event.data for event in events if event.type == custom] == [data]

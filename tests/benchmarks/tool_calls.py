"""The tool calls of one reply, at a usual number and at ten times that."""

from needlr_core import WorkflowFactory, agent, delegates_to, run_workflow, stream_workflow
from needlr_core.testing import ScriptedChatClient, delegate, tool_call

from .measure import report, seconds


async def look() -> str:
    return "Found."


@agent
class Helper: ...


@agent(tools=[look])
@delegates_to(Helper)
class Caller: ...


async def streamed(workflow, message):
    return [event async for event in stream_workflow(workflow, message)][-1].result


def side(run, call, count):
    async def make_calls():
        client = ScriptedChatClient({Caller: [[call] * count, "Done."], Helper: lambda _: "Ok."})
        result = await run(WorkflowFactory(client).create_delegation_workflow(Caller), "Go.")
        return len(result.turns[-1].tool_calls) == count

    return make_calls


def main():
    for work, run, call in [
        ("tool calls in one reply", run_workflow, tool_call("look")),
        ("tool calls in one streamed reply", streamed, tool_call("look")),
        ("delegations in one reply", run_workflow, delegate(Helper, "Help.")),
    ]:
        taken = seconds({n: side(run, call, n) for n in (100, 1000)}, rounds=3, expect=True)
        report(f"1,000 {work}", taken[1000], "100 of them", taken[100])

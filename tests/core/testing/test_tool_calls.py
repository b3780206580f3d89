from datetime import date

import pytest
from agent_framework import FunctionInvocationContext, tool

from needlr_core import WorkflowFactory, WorkflowRunError, agent, run_workflow
from needlr_core.testing import ScriptedChatClient, ScriptError, tool_call


def book(seats: int, day: date | None = None) -> str:
    return f"{seats} on {day!r}"


@tool(name="cancel_trip")
def cancel(trip: int, context: FunctionInvocationContext) -> str:
    return f"cancelled {trip}"


class Weather:
    @tool
    def forecast(self, town: str) -> str:
        return f"rain in {town}"


def refund(amount: int) -> str:
    return "refunded"


@agent(tools=[book, cancel, Weather])
class Clerk: ...


async def run(call):
    factory = WorkflowFactory(ScriptedChatClient({Clerk: [call, "Done."]}))
    return await run_workflow(factory.create_sequential_workflow(Clerk), "Go.")


@pytest.mark.parametrize(
    ("call", "result"),
    [
        (tool_call(book, seats=2), "2 on None"),
        (tool_call(book, 2, day=date(2030, 1, 2)), "2 on datetime.date(2030, 1, 2)"),
        (tool_call(cancel, trip=7), "cancelled 7"),
        (tool_call(Weather.forecast, town="Oslo"), "rain in Oslo"),
        (tool_call(Weather().forecast, town="Oslo"), "rain in Oslo"),
    ],
)
async def test_a_tool_of_any_form_is_called(call, result):
    assert (await run(call)).turns[0].tool_calls[0].result == result


@pytest.mark.parametrize(
    ("call", "problem"),
    [
        (tool_call(refund, amount=1), r"Clerk cannot call refund: its tools are \['book', 'cancel"),
        (tool_call(book, seats=2, dya=None), r"\['day', 'seats'\], but not \['dya'\]"),
        (tool_call(book), "seats\n  Field required"),
        (tool_call(book, seats="many"), "valid integer"),
        (tool_call(cancel, trip=7, context=None), r"but not \['context'\]"),
    ],
)
async def test_a_call_that_does_not_fit_fails_the_script(call, problem):
    with pytest.raises(WorkflowRunError, match=problem) as raised:
        await run(call)
    assert isinstance(raised.value.__cause__, ScriptError)


@pytest.mark.parametrize("call", [tool_call("refund", amount=1), tool_call("book", seats="many")])
async def test_a_name_is_not_checked(call):
    assert (await run(call)).turns[0].tool_calls[0].failed


@pytest.mark.parametrize("arguments", [(7,), ("book", 2), (book, 1, None, 3)])
def test_what_is_no_call_is_refused_at_once(arguments):
    with pytest.raises(TypeError):
        tool_call(*arguments)

"""Workflows whose effects go to a journal, and a process that is killed while it runs them.

`python -m tests.support.crashes` reads one order a line, and forks a victim for each.
"""

import asyncio
import json
import os
import signal
import sys
import traceback
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from uuid import uuid4

from agent_framework import (
    BaseChatClient,
    ChatResponse,
    ChatResponseUpdate,
    Content,
    FunctionInvocationLayer,
    Message,
    MiddlewareTermination,
    ResponseStream,
    TodoProvider,
    ToolApprovalMiddleware,
    function_middleware,
    tool,
)
from pydantic import BaseModel

from needlr_core import (
    Returns,
    StopReason,
    WorkflowFactory,
    agent,
    delegates_to,
    edge_from,
    graph_node,
    group_chat_member,
    handoffs_to,
    human,
    idempotency_key,
    loops_to,
    run_workflow,
    shared_state,
    subworkflow,
)
from needlr_core.runtime.state.messages import calls_and_results, was_interrupted
from needlr_core.runtime.turns.saver import Saver
from needlr_core.store import Store
from needlr_core.testing import delegate, handoff, tool_call
from tests.support.graphs import AnsweringClient, forever
from tests.support.runs import run_streamed

LEASE = 0.3
MOMENTS = ["model call", "before an effect", "after an effect", "before a save", "after a save"]
NOT_A_NUMBER = "seven"


class Journal:
    """The world outside the run. It outlives the process.

    It kills the process at its `fatal_moment`, after it has `spared` it that many times.
    """

    def __init__(self, path, fatal_moment=None, spared=0):
        self._path = Path(path)
        self._path.touch()
        self._fatal_moment, self._spared, self._times = fatal_moment, spared, count()

    def note(self, kind, name, key=""):
        with self._path.open("a") as file:
            file.write(json.dumps([kind, name, key]) + "\n")

    def entries(self, kind):
        lines = map(json.loads, self._path.read_text().splitlines())
        return [(name, key) for noted, name, key in lines if noted == kind]

    def names(self, kind):
        return sorted(name for name, _ in self.entries(kind))

    def moment(self, name):
        if name == self._fatal_moment and next(self._times) == self._spared:
            os.kill(os.getpid(), signal.SIGKILL)


journal: Journal


def take_effect(name):
    journal.moment("before an effect")
    journal.note("effect", name, idempotency_key())
    journal.moment("after an effect")
    return f"{name} is done"


def take_effect_as_function(function, item=""):
    """A repeat that a person has approved first looks whether it is needed."""
    name = f"{function} {item}".strip()
    is_done = (name, idempotency_key()) in journal.entries("effect")
    if not (is_done and name in journal.names("in doubt")):
        take_effect(name)
    return name


class Notes(BaseModel):
    lines: list[str] = []


async def pay(name: str) -> str:
    await asyncio.sleep(0)
    return take_effect(name)


def post(name: str) -> str:
    return take_effect(name)


@tool(approval_mode="always_require")
async def refund(name: str) -> str:
    return take_effect(name)


async def write(line: str, notes: Notes = shared_state()) -> str:
    notes.lines.append(line)
    await asyncio.sleep(0)
    return "written"


TOOLS = [pay, post, refund, write]


def one_at_a_time():
    """Middleware that lets an approved call wait while another runs."""
    lock = asyncio.Lock()

    @function_middleware
    async def queue(context, call_next):
        async with lock:
            await call_next()

    return queue


@function_middleware
async def ask_first(context, call_next):
    """Approval middleware of a user's own."""
    if "approval_response" not in context.metadata:
        call_id, name = context.metadata["call_id"], context.function.name
        call = Content.from_function_call(call_id, name, arguments=dict(context.arguments))
        call.id = context.metadata["function_call_occurrence_id"]
        context.result = Content.from_function_approval_request(call.id, call)
        raise MiddlewareTermination
    await call_next()


def calls(function, *names):
    return [tool_call(function, name=name) for name in names]


class BareClient(FunctionInvocationLayer, BaseChatClient):
    """Takes no chat middleware, so no stored reply can be replayed. It serves only `Clerk`."""

    def __init__(self, answer):
        super().__init__()
        self._answer = answer

    def _inner_get_response(self, *, messages, stream, **_):
        async def updates():
            (message,) = (await self._respond(messages)).messages
            yield ChatResponseUpdate(role="assistant", contents=message.contents)

        if stream:
            return ResponseStream(updates(), finalizer=ChatResponse.from_updates)
        return self._respond(messages)

    async def _respond(self, messages):
        reply = await self._answer("Clerk", messages)
        calls = [
            Content.from_function_call(uuid4().hex, call.name, arguments=call.arguments)
            for call in ([] if isinstance(reply, str) else reply)
        ]
        return ChatResponse(messages=Message("assistant", calls or [reply]))


def factory_of(plans, *members, client=AnsweringClient):
    """Its model makes the planned calls that it has not seen a result of, and then ends its turn.

    It repeats an interrupted call only if the journal shows that it had no effect.
    """

    async def answer(agent_id, messages):
        journal.moment("model call")
        plan = plans[agent_id]
        *steps, ending = plan(messages) if callable(plan) else plan
        for step in steps:
            if missing := [call for call in step if not is_made(call, messages)]:
                return missing
        reply = await ending(messages) if callable(ending) else ending
        if reply != NOT_A_NUMBER:  # That one finishes no turn.
            journal.note("reply", agent_id)
        return reply

    return WorkflowFactory(client(answer), agents=members)


def is_made(planned, messages):
    results = [
        result
        for call, result in calls_and_results(messages)
        if call.parse_arguments() == planned.arguments
    ]
    name = planned.arguments.get("name")
    if results and was_interrupted(results[-1]) and name not in journal.names("effect"):
        journal.note("repeated", str(name))
        return False
    return bool(results)


def handoffs():
    @agent(tools=TOOLS)
    class Billing: ...

    @agent(tools=TOOLS)
    @handoffs_to(Billing)
    class Triage: ...

    plans = {
        "Triage": [calls("post", "a"), handoff(Billing)],
        "Billing": [calls("refund", "b"), "Refunded."],
    }
    return factory_of(plans, Triage, Billing).create_handoff_workflow(Triage)


def chat():
    @agent(tools=TOOLS)
    @group_chat_member("talk", 1)
    class Host: ...

    @human
    @group_chat_member("talk", 2)
    class Guest: ...

    @agent(tools=TOOLS)
    @group_chat_member("talk", 3)
    class Clerk: ...

    plans = {"Host": [calls("pay", "a"), "Hello."], "Clerk": [calls("post", "b"), "Noted."]}
    factory = factory_of(plans, Host, Guest, Clerk)
    return factory.create_group_chat_workflow("talk", max_iterations=3)


def pipeline():
    """With a session, a shared state, a corrected output and an output guard."""

    @agent(context_providers=[TodoProvider()], tools=TOOLS)
    class Planner: ...

    @agent(tools=TOOLS)
    class Counter(Returns[int]): ...

    async def count_todos(messages):
        return f"{calls_and_results(messages)[-1][1].result.count('Call Ann')} to do."

    async def number(messages):
        is_corrected = any("not valid" in message.text for message in messages)
        return "7" if is_corrected else NOT_A_NUMBER

    lines = [tool_call("write", line=line) for line in "xy"]
    add = tool_call("todos_add", todos=[{"title": "Call Ann"}])
    plans = {
        "Planner": [[add], lines, [tool_call("todos_get_all")], count_todos],
        "Counter": [calls("pay", "a"), number],
    }
    factory = factory_of(plans, Planner, Counter)
    return factory.create_sequential_workflow(Planner, Counter, output_guards=[str.upper])


def approvals(*middleware, step):
    @agent(tools=TOOLS, middleware=[*middleware, one_at_a_time()])
    class Clerk: ...

    return factory_of({"Clerk": [step, "Done."]}, Clerk).create_sequential_workflow(Clerk)


def queued_approvals():
    return approvals(step=[*calls("refund", "a", "b"), *calls("post", "c")])


def approval_rules():
    rules = [lambda call: call.parse_arguments()["name"] == "b"]
    middleware = ToolApprovalMiddleware(auto_approval_rules=rules)
    return approvals(middleware, step=calls("refund", "a", "b", "c"))


def own_approvals():
    return approvals(ask_first, step=calls("pay", "a", "b"))


def bare_client():
    @agent(tools=TOOLS)
    class Clerk: ...

    plan = [[*calls("pay", "a"), *calls("post", "b")], calls("refund", "c"), calls("pay", "d")]
    factory = factory_of({"Clerk": [*plan, "Done."]}, Clerk, client=BareClient)
    return factory.create_sequential_workflow(Clerk)


def delegates():
    @agent(tools=TOOLS)
    class Payer: ...

    @agent(tools=TOOLS)
    class Poster: ...

    @agent(tools=TOOLS)
    @delegates_to(Payer)
    @delegates_to(Poster)
    class Boss: ...

    plans = {
        "Boss": [[delegate(Payer, "Pay."), delegate(Poster, "Post.")], "Done."],
        "Payer": [calls("refund", "a"), "Paid."],
        "Poster": [calls("post", "b"), "Posted."],
    }
    return factory_of(plans, Boss, Payer, Poster).create_delegation_workflow(Boss)


def race():
    @agent(tools=TOOLS)
    @graph_node("race")
    class Quick: ...

    @agent(tools=TOOLS)
    @graph_node("race")
    class Slow: ...

    @graph_node("race")
    async def stuck() -> str:
        return await forever()

    @graph_node("race", after=[Quick, Slow, stuck], join="race")
    def ship() -> str:
        return take_effect_as_function("ship")

    async def win_after_slow_has_paid(_):
        while "a" not in journal.names("effect"):
            await asyncio.sleep(0.002)
        return "First."

    plans = {
        "Quick": [calls("post", "b"), win_after_slow_has_paid],
        "Slow": [calls("pay", "a"), lambda _: forever()],
    }
    return factory_of(plans, Quick, Slow, stuck, ship).create_graph_workflow("race")


def loop():
    @graph_node("loop")
    @loops_to("loop", when=lambda rounds: rounds < 3, max_rounds=5)
    def charge(*, notes: Notes = shared_state()) -> int:
        notes.lines.append(take_effect_as_function("charge"))
        return len(notes.lines)

    @agent(tools=TOOLS)
    @graph_node("loop", after=charge)
    class Clerk: ...

    plans = {"Clerk": [calls("pay", "a"), "Done."]}
    return factory_of(plans, charge, Clerk).create_graph_workflow("loop")


def maps():
    @graph_node("maps")
    async def towns() -> list[str]:
        take_effect_as_function("towns")
        return ["Oslo", "Rome", "Bern"]

    @graph_node("maps", after=edge_from(towns).each(list, limit=2))
    def bill(town: str) -> str:
        return take_effect_as_function("bill", town)

    @agent(tools=TOOLS)
    @graph_node("maps", after=edge_from(towns).each(list, limit=2))
    class Driver: ...

    def drive(messages):
        town = next(message.text for message in reversed(messages) if message.role == "user")[-4:]
        return [calls("pay", town), f"In {town}."]

    return factory_of({"Driver": drive}, towns, bill, Driver).create_graph_workflow("maps")


def subworkflows():
    @graph_node("inner")
    async def reserve() -> str:
        return take_effect_as_function("reserve")

    @agent(tools=TOOLS)
    @graph_node("inner", after=reserve)
    class Clerk: ...

    @subworkflow(graph="inner")
    @graph_node("outer")
    class Team: ...

    @agent(tools=TOOLS)
    @graph_node("outer")
    class Poster: ...

    plans = {"Clerk": [calls("refund", "a"), "Done."], "Poster": [calls("post", "b"), "Posted."]}
    return factory_of(plans, reserve, Clerk, Team, Poster).create_graph_workflow("outer")


def stages():
    @agent(tools=[pay])
    class Payer: ...

    @agent(tools=[post])
    class Poster: ...

    plans = {"Payer": [calls("pay", "a"), "Paid."], "Poster": [calls("post", "b"), "Posted."]}
    factory = factory_of(plans, Payer, Poster)
    inner = factory.create_sequential_workflow(Payer, Poster).as_agent(name="Inner")
    return factory.create_sequential_workflow(inner)


SERIAL = [handoffs, chat, pipeline, queued_approvals, approval_rules, own_approvals, loop, stages]
SHAPES = {
    shape.__name__: shape for shape in (*SERIAL, bare_client, delegates, race, maps, subworkflows)
}


async def drive(shape, conversation, own_journal, *, streams=False):
    """Take the conversation to its end from where it stands, and agree to all that it asks."""
    global journal
    journal, run = own_journal, run_streamed if streams else run_workflow
    workflow = SHAPES[shape]()
    result = await conversation.result()
    if result is None:
        result = await run(workflow, "Go.", conversation=conversation)
    elif result.stop_reason is StopReason.FAILED:
        result = await run(workflow, conversation=conversation)
    while result.pending or result.questions:
        for request in result.pending:
            if request.tool_name == request.agent_id:
                journal.note("in doubt", " ".join([request.tool_name, *request.arguments.values()]))
            else:
                journal.note("asked", request.arguments["name"], request.id)
        for question in result.questions:
            journal.note("asked", question.agent_id, question.id)
        result = await run(
            workflow,
            conversation=conversation,
            decisions={request.id: True for request in result.pending},
            answers={question.id: "Yes." for question in result.questions},
        )
    return result


async def carry_out(shape, url, path, moment=None, spared=0):
    async with Store(url, lease=LEASE) as store:
        own_journal = Journal(path, moment, spared)
        await drive(shape, store.conversation(path), own_journal, streams=spared % 2 == 1)


def add_moments_to_saves():
    make = Saver.__init__

    def make_fatal(saver, write, on_error):
        async def fatal_write():
            journal.moment("before a save")
            await write()
            journal.moment("after a save")

        make(saver, fatal_write, on_error)

    Saver.__init__ = make_fatal


def serve():
    add_moments_to_saves()
    with TemporaryDirectory() as folder:  # So that no victim has to fill the caches again.
        for shape in SHAPES:
            asyncio.run(carry_out(shape, f"{folder}/store.db", f"{folder}/{shape}"))
    for line in sys.stdin:
        if (victim := os.fork()) == 0:
            signal.alarm(60)
            try:
                asyncio.run(carry_out(**json.loads(line)))
            except BaseException:
                traceback.print_exc()
                os._exit(1)
            os._exit(0)
        print(os.waitstatus_to_exitcode(os.waitpid(victim, 0)[1]), flush=True)


if __name__ == "__main__":
    serve()

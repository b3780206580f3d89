"""Random nested teams, and a model whose every reply depends on all that it was shown."""

import asyncio
from collections import Counter
from itertools import count, takewhile
from typing import NamedTuple
from zlib import crc32

from agent_framework import tool
from hypothesis import strategies as st

from needlr_core import (
    WorkflowFactory,
    agent,
    delegates_to,
    edge_from,
    graph_node,
    group_chat_member,
    group_chat_moderator,
    handoffs_to,
    human,
    loops_to,
    sequence_member,
    subworkflow,
)
from needlr_core.testing import ScriptedChatClient, delegate, handoff, tool_call

PERSON = "person"


class AgentPlan(NamedTuple):
    """Each reply lists its calls: "look", "pay", or the plan of a delegate."""

    replies: list


class WorkflowPlan(NamedTuple):
    kind: str
    members: list


def agent_plans(depth):
    calls = [st.sampled_from(["look", "pay"])]
    if depth:
        calls += [agent_plans(depth - 1), st.just(PERSON), workflow_plans(depth - 1)]
    replies = st.lists(st.one_of(calls), min_size=1, max_size=3)
    return st.builds(AgentPlan, st.lists(replies, max_size=2))


def workflow_plans(depth):
    agents = agent_plans(depth)
    speakers = st.one_of(agents, agents, st.just(PERSON))
    members = st.one_of(speakers, workflow_plans(depth - 1)) if depth else speakers
    kinds = st.sampled_from(["chat", "moderated", "pipeline", "fork", "map", "loop"])
    return st.one_of(
        st.builds(WorkflowPlan, st.just("handoff"), st.tuples(agents, members)),
        st.builds(WorkflowPlan, kinds, st.tuples(members, members)),
        st.builds(WorkflowPlan, kinds, st.tuples(agents, members)),
    )


def answer_of(agent_id):
    return f"{agent_id} agrees"


class Team:
    """The classes of a plan. Without `pauses`, agents play the people and no tool waits."""

    def __init__(self, plan, *, pauses):
        self.people, self.failing_calls = set(), set()
        self.tool_runs, self.requests = Counter(), Counter()
        self._pauses, self._numbers, self._calls = pauses, count(1), count()
        self._classes, self._replies, self._next = [], {}, {}
        mode = "always_require" if pauses else "never_require"
        self._tools = [self._tool("look", "never_require"), self._tool("pay", mode)]
        ((self._kind, self._name),) = self._workflow(plan).items()

    def workflow(self, **options):
        factory = WorkflowFactory(ScriptedChatClient(self._reply), agents=self._classes)
        if self._kind == "group_chat":
            options["max_iterations"] = 3
        kind = "sequential" if self._kind == "pipeline" else self._kind
        return getattr(factory, f"create_{kind}_workflow")(self._name, **options)

    def _tool(self, name, approval_mode):
        async def run(key: str) -> str:
            for _ in range(crc32(key.encode()) % 5):  # So that calls end in another order.
                await asyncio.sleep(0)
            self.tool_runs[name, key] += 1
            return f"{name} {key}"

        return tool(run, name=name, approval_mode=approval_mode)

    def _member(self, plan):
        cls = type(f"M{next(self._numbers)}", (), {})
        self._classes.append(cls)
        if plan == PERSON:
            self.people.add(cls.__name__)
            return human(cls) if self._pauses else agent(cls)
        if isinstance(plan, WorkflowPlan):
            declared = self._workflow(plan)
            turns = {"max_iterations": 3} if "group_chat" in declared else {}
            return subworkflow(**declared, **turns)(cls)
        self._replies[cls.__name__] = [
            [each if each in ("look", "pay") else self._delegate(cls, each) for each in calls]
            for calls in plan.replies
        ]
        return agent(tools=self._tools)(cls)

    def _delegate(self, caller, plan):
        target = self._member(plan)
        delegates_to(target)(caller)
        return target

    def _workflow(self, plan):
        """Declare it, and return the argument of `@subworkflow` that names it."""
        name = f"w{next(self._numbers)}"
        first, second = members = [self._member(each) for each in plan.members]
        if plan.kind == "handoff":
            handoffs_to(second)(first)
            self._next[first.__name__] = second
            return {"handoff": first}
        if plan.kind == "pipeline":
            for order, member in enumerate(members):
                sequence_member(name, order)(member)
            return {"pipeline": name}
        if plan.kind in ("chat", "moderated"):
            for order, member in enumerate(members):
                group_chat_member(name, order)(member)
            if plan.kind == "moderated":
                moderator = group_chat_moderator(name)(self._member(AgentPlan([])))
                self._next[moderator.__name__] = members
            return {"group_chat": name}
        graph_node(name)(first)
        if plan.kind == "fork":
            graph_node(name)(second)
            graph_node(name, after=members)(self._member(AgentPlan([])))
        elif plan.kind == "map":
            graph_node(name, after=edge_from(first).each(lambda text: [text, "two"]))(second)
        else:
            graph_node(name, after=first)(second)
            loops_to(name, first, when=lambda _: True, max_rounds=2)(second)
        return {"graph": name}

    def _reply(self, request):
        agent_id, messages = request.agent_id, request.messages
        if agent_id in self.people:
            return answer_of(agent_id)
        if next(self._calls) in self.failing_calls:
            return ConnectionError("The model is down.")
        shown = [(m.role, c.text, c.name, c.result) for m in messages for c in m.contents]
        key = f"{agent_id}-{crc32(repr(shown).encode()):x}"
        self.requests[key] += 1
        turn = takewhile(lambda each: each.role != "user", reversed(messages))
        step, replies = sum(each.role == "assistant" for each in turn), self._replies[agent_id]
        target = self._next.get(agent_id)
        if isinstance(target, list):  # A moderator picks each member once.
            heard = {each.author_name for each in messages}
            target = next((each for each in target if each.__name__ not in heard), None)
        ending = [handoff(target)] if target and step >= len(replies) - 1 else []
        if step >= len(replies):
            return [key, *ending]
        return [
            *(
                tool_call(each, key=f"{key}-{at}")
                if isinstance(each, str)
                else delegate(each, f"{key}-{at}")
                for at, each in enumerate(replies[step])
            ),
            *ending,
        ]

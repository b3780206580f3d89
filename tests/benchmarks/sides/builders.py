"""Agent Framework's orchestration builders."""

import logging

from agent_framework import Agent
from agent_framework.orchestrations import GroupChatBuilder, HandoffBuilder, SequentialBuilder

from .model import PROMPT, InstantClient, replies

# They warn on each run of reaching the last round, and of an agent with no handoff.
logging.getLogger("agent_framework_orchestrations").setLevel(logging.ERROR)
client = InstantClient()


def agents(names, **settings):
    return [Agent(client, f"You are {name}.", name=name, **settings) for name in names]


async def chat():
    builder = GroupChatBuilder(
        participants=agents("AB"),
        selection_func=lambda state: "AB"[state.current_round % 2],
        max_rounds=10,
    )
    await builder.build().run(PROMPT)
    return replies.take_count()


async def handoff():
    c, d, e = agents("CDE", require_per_service_call_history_persistence=True)
    builder = HandoffBuilder(participants=[c, d, e]).with_start_agent(c)
    await builder.add_handoff(c, [d]).add_handoff(d, [e]).build().run(PROMPT)
    return replies.take_count()


async def pipeline():
    await SequentialBuilder(participants=agents("STUVW")).build().run(PROMPT)
    return replies.take_count()

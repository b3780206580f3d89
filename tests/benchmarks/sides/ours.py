from agent_framework import Agent, Message

from needlr_core import (
    WorkflowFactory,
    agent,
    group_chat_member,
    handoffs_to,
    run_workflow,
    sequence_member,
)

from .model import PROMPT, InstantClient, replies


def declare(name, *decorators):
    cls = agent(instructions=f"You are {name}.")(type(name, (), {}))
    for decorate in decorators:
        cls = decorate(cls)
    return cls


client = InstantClient()
factory = WorkflowFactory(
    client,
    agents=[
        *(declare(name, group_chat_member("review")) for name in "AB"),
        declare("C", handoffs_to("D")),
        declare("D", handoffs_to("E")),
        declare("E"),
        *(declare(f"S{order}", sequence_member("line", order)) for order in range(5)),
    ],
)


async def chat(turns=10, conversation=None):
    workflow = factory.create_group_chat_workflow("review", turns)
    await run_workflow(workflow, PROMPT, conversation=conversation)
    return replies.take_count()


async def handoff():
    await run_workflow(factory.create_handoff_workflow("C"), PROMPT)
    return replies.take_count()


async def pipeline():
    await run_workflow(factory.create_sequential_workflow("line"), PROMPT)
    return replies.take_count()


async def bare_chat(turns=200):
    """No workflow: two agents in turn, each shown just what our chat shows it."""
    agents = [Agent(client, f"You are {name}.", name=name) for name in "AB"]
    views = [[Message("user", [PROMPT])] for _ in agents]
    for turn in range(turns):
        speaker, view = agents[turn % 2], views[turn % 2]
        response = await speaker.run(view)
        view += response.messages
        heard = Message("user", [f"{speaker.name}: {response.text}"], author_name=speaker.name)
        views[1 - turn % 2].append(heard)
    return replies.take_count()

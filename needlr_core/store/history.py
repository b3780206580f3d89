"""Finds in a result's history what its owner may see, for runs that no server has shown."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from agent_framework import Message

from ..runtime.conversation.engine import Conversation
from ..runtime.graph.graph import Graph
from ..runtime.resume.start import user_ids
from ..runtime.state.transcript import PRIVATE
from ..runtime.turns.engine import Engine


def is_prompt(message: Message) -> bool:
    """Whether it is a message of the user that began a run."""
    return message.role == "user" and not message.author_name


def public_roles(
    history: Sequence[Message], start: int, engine: Engine
) -> Iterator[tuple[int, str]]:
    """The position and the role of each public message, from `start` on.

    Of a turn it gives only the last message, because the others may not be part of its text.
    """
    users, speakers = user_ids(engine), _public_speakers(engine)
    for author, group in groupby(range(start, len(history)), lambda at: history[at].author_name):
        positions = list(group)
        last = history[positions[-1]]
        if not author:
            yield from ((at, "user") for at in positions if is_prompt(history[at]))
        elif last.role == "assistant" and PRIVATE not in last.additional_properties:
            if author in users:
                yield positions[-1], "user"
            elif author in speakers:
                yield positions[-1], "assistant"


def text_in(message: Message) -> str:
    return "".join(part.text or "" for part in message.contents if part.type == "text")


def _public_speakers(engine: Engine) -> set[str]:
    """Those whose every turn in a history is public."""
    if isinstance(engine, Graph):
        return set(engine.plan.answer_from)
    assert isinstance(engine, Conversation)
    nodes, may_answer = engine.routing.nodes, engine.routing.may_answer
    return set(nodes.values()) - {agent for node, agent in nodes.items() if not may_answer(node)}

"""How agents work together in handoffs, delegations, group chats and pipelines."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

from ..topology import decorator_specs as specs
from .marking import marker

ClassT = TypeVar("ClassT", bound=type)


def handoffs_to(
    target: type | str, reason: str | None = None, *, with_note: bool = False
) -> Callable[[ClassT], ClassT]:
    """Let the model pass the conversation to `target`.

    Args:
        target: An agent class, or a string that names one. Use a string for a class that is
            defined later. A string is tried as a full dotted path, then as a class of the same
            module, then as the only agent class of that name.
        reason: Tells the model when to hand off. The default is the target's description.
        with_note: Whether the model must write a note, which the target then sees.

    Raises:
        TypeError: An argument has the wrong type, or the decorated object is not a class.

    Example:
        ```python
        @agent(instructions="Find out what the customer needs.")
        @handoffs_to(Billing, "The question is about an invoice.")
        class Triage: ...
        ```
    """
    return marker(specs.HANDOFFS_TO, target=target, reason=reason, with_note=with_note)


def delegates_to(target: type | str, reason: str | None = None) -> Callable[[ClassT], ClassT]:
    """Give the agent a tool, `ask_<name>(task)`, that runs `target` and returns its output.

    The agent keeps the conversation. The target sees only the task, and cannot hand off.

    Args:
        target: An agent, a person or a subworkflow, named as for `@handoffs_to`.
        reason: Tells the model when to ask. The default is the target's description.

    Raises:
        TypeError: `target` is neither a class nor a string, or the decorated object is not a class.

    Example:
        ```python
        @agent(instructions="Answer the customer.")
        @delegates_to(Billing, "You need a fact about an invoice.")
        class Support: ...
        ```
    """
    return marker(specs.DELEGATES_TO, target=target, reason=reason)


def group_chat_member(group_name: str, order: int = 0) -> Callable[[ClassT], ClassT]:
    """Add the agent to a group chat, whose members speak in turn.

    Args:
        group_name: The chat's name. Agents that give the same name are in the same chat.
        order: A lower number speaks first. Equal numbers are sorted by class name.

    Raises:
        TypeError: An argument has the wrong type, or the decorated object is not a class.

    Example:
        ```python
        @agent(instructions="Write the text, or improve it.")
        @group_chat_member("review", order=1)
        class Writer: ...
        ```
    """
    return marker(specs.GROUP_CHAT_MEMBER, group_name=group_name, order=order)


def group_chat_moderator(group_name: str) -> Callable[[ClassT], ClassT]:
    """Let the agent choose who speaks next in a group chat.

    It speaks first, and again after each member. It picks a member with a handoff tool, or ends
    the chat by answering. Its own turns do not count towards `max_iterations`.

    Args:
        group_name: The name that the members give to `@group_chat_member`.

    Raises:
        TypeError: `group_name` is not a string, or the decorated object is not a class.

    Example:
        ```python
        @agent(instructions="Pick who speaks next. Sum up when the text is good.")
        @group_chat_moderator("review")
        class Chair: ...
        ```
    """
    return marker(specs.GROUP_CHAT_MODERATOR, group_name=group_name)


def sequence_member(pipeline_name: str, order: int) -> Callable[[ClassT], ClassT]:
    """Make the agent a stage of a pipeline, whose stages run one after another.

    Args:
        pipeline_name: The pipeline's name. Agents that give the same name are in the same one.
        order: The stage's position. A lower number runs first.

    Raises:
        TypeError: An argument has the wrong type, or the decorated object is not a class.

    Example:
        ```python
        @agent(instructions="Correct the draft.")
        @sequence_member("article", order=2)
        class Editor: ...
        ```
    """
    return marker(specs.SEQUENCE_MEMBER, pipeline_name=pipeline_name, order=order)

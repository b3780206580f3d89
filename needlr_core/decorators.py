"""The six declarations. Each leaves a mark on the class and returns the class itself."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar, overload

from .marks import AgentMark, ConditionMark, HandoffMark, Mark, add_mark, agent_mark_of
from .topology.declarations import Kind, Membership

if TYPE_CHECKING:
    from agent_framework import ContextProvider, MiddlewareTypes

    from .termination import TerminationCondition

ClassT = TypeVar("ClassT", bound=type)
P = ParamSpec("P")


@overload
def agent(cls: ClassT, /) -> ClassT: ...
@overload
def agent(
    *,
    instructions: str | None = None,
    description: str | None = None,
    name: str | None = None,
    tools: Any = (),
    default_options: Mapping[str, Any] | None = None,
    middleware: Sequence[MiddlewareTypes] = (),
    context_providers: Sequence[ContextProvider] = (),
) -> Callable[[ClassT], ClassT]: ...
def agent(
    cls: ClassT | None = None,
    /,
    *,
    instructions: str | None = None,
    description: str | None = None,
    name: str | None = None,
    tools: Any = (),
    default_options: Mapping[str, Any] | None = None,
    middleware: Sequence[MiddlewareTypes] = (),
    context_providers: Sequence[ContextProvider] = (),
) -> ClassT | Callable[[ClassT], ClassT]:
    """Make the class an agent, whose id is `name`, else the class name.

    The description defaults to the docstring's first paragraph. `tools` takes whatever Agent
    Framework takes, and classes whose methods carry its `@tool`. The other arguments are those
    of its `Agent`.
    """
    settings = {
        "instructions": instructions,
        "tools": tools,
        "default_options": default_options,
        "middleware": middleware,
        "context_providers": context_providers,
    }
    if name is not None:
        name = _plain_string(name, "@agent: name")
    decorate = _marker("agent", AgentMark(name, description, settings))
    return decorate if cls is None else decorate(cls)


def handoffs_to(target: type | str, reason: str | None = None) -> Callable[[ClassT], ClassT]:
    """Let the model pass the conversation to `target`.

    A string is a full dotted path, else a class of the same module, else the one agent class
    of that name. The model is shown `reason`, else the target's description.
    """
    if not isinstance(target, type):
        target = _plain_string(target, "@handoffs_to: a target that is not a class")
    return _marker("handoffs_to", HandoffMark(target, reason))


def group_chat_member(group_name: str, order: int = 0) -> Callable[[ClassT], ClassT]:
    """Join a round-robin chat. Lower order speaks first; ties go by class name."""
    return _member("group_chat_member", Kind.GROUP_CHAT, group_name, order)


def sequence_member(pipeline_name: str, order: int) -> Callable[[ClassT], ClassT]:
    """Take a stage of a pipeline, which runs in ascending order."""
    return _member("sequence_member", Kind.SEQUENTIAL, pipeline_name, order)


def agent_termination_condition(
    condition_type: Callable[P, TerminationCondition], /, *args: P.args, **kwargs: P.kwargs
) -> Callable[[ClassT], ClassT]:
    """Stop a group chat when one of this agent's turns meets the condition."""
    return _condition("agent_termination_condition", condition_type, args, kwargs, chat_only=True)


def workflow_run_termination_condition(
    condition_type: Callable[P, TerminationCondition], /, *args: P.args, **kwargs: P.kwargs
) -> Callable[[ClassT], ClassT]:
    """Stop any workflow when one of this agent's turns meets the condition."""
    return _condition(
        "workflow_run_termination_condition", condition_type, args, kwargs, chat_only=False
    )


def _member(decorator: str, kind: Kind, name: str, order: int) -> Callable[[ClassT], ClassT]:
    name = _plain_string(name, f"@{decorator}: the name")
    if not isinstance(order, int) or isinstance(order, bool):
        raise TypeError(f"@{decorator}: order must be an integer, not {order!r}")
    return _marker(decorator, Membership(kind, name, int(order)))


def _condition(
    decorator: str,
    condition_type: Callable[..., object],
    args: Sequence[object],
    kwargs: Mapping[str, object],
    *,
    chat_only: bool,
) -> Callable[[ClassT], ClassT]:
    if not callable(condition_type):
        raise TypeError(
            f"@{decorator} takes the condition's class and then its arguments, "
            f"not the instance {condition_type!r}"
        )
    return _marker(decorator, ConditionMark(partial(condition_type, *args, **kwargs), chat_only))


def _marker(decorator: str, mark: Mark) -> Callable[[ClassT], ClassT]:
    def decorate(cls: ClassT) -> ClassT:
        if not isinstance(cls, type):
            raise TypeError(f"@{decorator} decorates a class, but was given {cls!r}")
        if isinstance(mark, AgentMark) and agent_mark_of(cls) is not None:
            raise TypeError(f"{cls.__name__} has @agent twice")
        add_mark(cls, mark)
        return cls

    return decorate


def _plain_string(value: object, what: str) -> str:
    if not isinstance(value, str):
        raise TypeError(f"{what} must be a string, not {value!r}")
    return str.__str__(value)  # The value of a `(str, Enum)` member; `str()` gives its name.

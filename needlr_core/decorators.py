"""The public decorators. Each leaves a `Mark` on the class and returns the class itself.

Each one is also described in `topology.decorator_specs`, which tells the readers what it means.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar, assert_never, overload

from .marks import Mark, add_mark, marks_of
from .topology import decorator_specs as specs
from .topology.decorator_specs import DecoratorSpec, Takes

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
    """Make the class an agent. With no arguments, you can leave out the parentheses.

    Args:
        cls: The class. Python passes it when you write `@agent` without parentheses.
        instructions: The system prompt.
        description: What the agent does. Other agents see it when they choose a handoff.
            The default is the first paragraph of the class's docstring.
        name: The agent's id in results and events. The default is the class name.
        tools: Any tools that Agent Framework takes, and classes whose methods have its `@tool`.
        default_options: Chat options for every model call, such as `temperature`.
        middleware: Agent Framework middleware for this agent.
        context_providers: Agent Framework context providers for this agent.

    Raises:
        TypeError: `name` is not a string, the decorated object is not a class, or the class
            has `@agent` twice.

    Example:
        ```python
        @agent(instructions="Answer questions about invoices.")
        class Billing:
            '''Handles invoices and refunds.'''
        ```
    """
    decorate = _marker(
        specs.AGENT,
        instructions=instructions,
        description=description,
        name=name,
        tools=tools,
        default_options=default_options,
        middleware=middleware,
        context_providers=context_providers,
    )
    return decorate if cls is None else decorate(cls)


def handoffs_to(target: type | str, reason: str | None = None) -> Callable[[ClassT], ClassT]:
    """Let the model pass the conversation to `target`.

    Args:
        target: An agent class, or a string that names one. Use a string for a class that is
            defined later. A string is tried as a full dotted path, then as a class of the same
            module, then as the only agent class of that name.
        reason: Tells the model when to hand off. The default is the target's description.

    Raises:
        TypeError: `target` is neither a class nor a string, or the decorated object is not a class.

    Example:
        ```python
        @agent(instructions="Find out what the customer needs.")
        @handoffs_to(Billing, "The question is about an invoice.")
        class Triage: ...
        ```
    """
    return _marker(specs.HANDOFFS_TO, target=target, reason=reason)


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
    return _marker(specs.GROUP_CHAT_MEMBER, group_name=group_name, order=order)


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
    return _marker(specs.SEQUENCE_MEMBER, pipeline_name=pipeline_name, order=order)


def agent_termination_condition(
    condition_type: Callable[P, TerminationCondition], /, *args: P.args, **kwargs: P.kwargs
) -> Callable[[ClassT], ClassT]:
    """Stop a group chat when one of this agent's turns meets the condition.

    Args:
        condition_type: The condition's class, not an instance. Each run gets a new instance.
        *args: Positional arguments for `condition_type`.
        **kwargs: Keyword arguments for `condition_type`.

    Raises:
        TypeError: `condition_type` cannot be called, or the decorated object is not a class.

    Example:
        ```python
        @agent(instructions="Review the text. Say APPROVED when it is good.")
        @group_chat_member("review")
        @agent_termination_condition(KeywordTerminationCondition, "APPROVED")
        class Reviewer: ...
        ```
    """
    return _marker(specs.CHAT_CONDITION, condition_type=condition_type, args=args, kwargs=kwargs)


def workflow_run_termination_condition(
    condition_type: Callable[P, TerminationCondition], /, *args: P.args, **kwargs: P.kwargs
) -> Callable[[ClassT], ClassT]:
    """Stop any kind of workflow when one of this agent's turns meets the condition.

    Args:
        condition_type: The condition's class, not an instance. Each run gets a new instance.
        *args: Positional arguments for `condition_type`.
        **kwargs: Keyword arguments for `condition_type`.

    Raises:
        TypeError: `condition_type` cannot be called, or the decorated object is not a class.

    Example:
        ```python
        @agent(instructions="Review the text. Say APPROVED when it is good.")
        @sequence_member("article", order=2)
        @workflow_run_termination_condition(KeywordTerminationCondition, "APPROVED")
        class Reviewer: ...
        ```
    """
    return _marker(specs.RUN_CONDITION, condition_type=condition_type, args=args, kwargs=kwargs)


def _marker(spec: DecoratorSpec, /, **arguments: object) -> Callable[[ClassT], ClassT]:
    """Check the arguments now, and return the decorator that leaves them on a class."""
    mark = Mark(spec, {name: _checked(spec, name, value) for name, value in arguments.items()})

    def decorate(cls: ClassT) -> ClassT:
        if not isinstance(cls, type):
            raise TypeError(f"@{spec.name} decorates a class, but was given {cls!r}")
        if not spec.may_repeat and any(each.spec is spec for each in marks_of(cls)):
            raise TypeError(f"{cls.__name__} has @{spec.name} twice")
        add_mark(cls, mark)
        return cls

    return decorate


def _checked(spec: DecoratorSpec, parameter: str, value: object) -> object:
    """The argument, with an enum member replaced by its plain value."""
    match takes := spec.parameters[parameter]:
        case Takes.RUNTIME_VALUE | Takes.LABEL:
            return value
        case Takes.STRING:
            return _string(spec, parameter, value)
        case Takes.STRING_OR_NONE:
            return None if value is None else _string(spec, parameter, value)
        case Takes.TARGET:
            what = f"a {parameter} that is not a class"
            return value if isinstance(value, type) else _string(spec, what, value)
        case Takes.INTEGER:
            if not isinstance(value, int) or isinstance(value, bool):
                raise TypeError(f"@{spec.name}: {parameter} must be an integer, not {value!r}")
            return int(value)
        case Takes.CONDITION:
            if not callable(value):
                raise TypeError(
                    f"@{spec.name} takes the condition's class and then its arguments, "
                    f"not the instance {value!r}"
                )
            return value
    assert_never(takes)


def _string(spec: DecoratorSpec, what: str, value: object) -> str:
    if not isinstance(value, str):
        raise TypeError(f"@{spec.name}: {what} must be a string, not {value!r}")
    return str.__str__(value)  # For a `(str, Enum)` member, `str()` would give its name.

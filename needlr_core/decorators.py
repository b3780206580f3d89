"""The public decorators. Each leaves a `Mark` on a class or a function, and returns it unchanged.

Each one is also described in `topology.decorator_specs`, which tells the readers what it means.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, ParamSpec, TypeVar, overload

from .marking import marker
from .topology import decorator_specs as specs
from .wiring import DeclaredEdge, Member, require_integer

if TYPE_CHECKING:
    from agent_framework import ContextProvider, MiddlewareTypes

    from .termination import TerminationCondition

ClassT = TypeVar("ClassT", bound=type)
MemberT = TypeVar("MemberT", bound=Member)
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
    decorate: Callable[[ClassT], ClassT] = marker(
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
    return marker(specs.HANDOFFS_TO, target=target, reason=reason)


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


def graph_node(
    graph_name: str,
    *,
    after: Member | DeclaredEdge | Sequence[object] = (),
    join: Literal["settled", "all", "race"] = "settled",
    route: Literal["all", "first", "one"] = "all",
    optional: bool = False,
    sees: Member | Sequence[object] = (),
    timeout: float | None = None,
    answer: bool = False,
) -> Callable[[MemberT], MemberT]:
    """Make an agent or a function a node of a graph. It starts as soon as its edges are settled.

    Args:
        graph_name: The graph's name. Nodes that give the same name are in the same graph.
        after: The edges to this node: one, or a list. Each is a node's class or function, or
            comes from `edge_from`. A node with none is a root, and starts with the run.
        join: With "settled", the node runs if any of its edges was taken. With "all", it runs
            only if every edge was. With "race", it starts on the first edge that is taken.
        route: Which of the true `when` edges that leave this node are taken: "all", or the
            "first" by their `order`. With "one", the node fails unless exactly one is taken.
        optional: Whether the run goes on if this node fails. Its edges are then not taken.
        sees: More upstream nodes whose outputs an agent is shown, besides those on its edges.
        timeout: The node fails if one visit takes more than this many seconds.
        answer: Whether this node's output is the run's answer.

    Raises:
        TypeError: An argument has the wrong type, or the decorated object is neither a class
            nor a function.
        ValueError: `join` or `route` is none of its choices, or `timeout` is not above zero.

    Example:
        ```python
        @agent(instructions="Check the law.")
        @graph_node("article", after=edge_from(Planner).when(lambda plan: plan.risky))
        class Lawyer: ...
        ```
    """
    if timeout is not None:
        if not isinstance(timeout, int | float) or isinstance(timeout, bool):
            raise TypeError(f"@graph_node: timeout must be a number of seconds, not {timeout!r}")
        if not timeout > 0:  # This refuses NaN too.
            raise ValueError(f"@graph_node: timeout must be above zero, not {timeout!r}")
    return marker(
        specs.GRAPH_NODE,
        graph_name=graph_name,
        after=after,
        join=join,
        route=route,
        optional=optional,
        sees=sees,
        timeout=timeout,
        answer=answer,
    )


def loops_to(
    graph_name: str, head: Member | None = None, *, when: Callable[[Any], object], max_rounds: int
) -> Callable[[MemberT], MemberT]:
    """Send a graph's run back to `head`, in place of this node's other edges.

    Args:
        graph_name: The graph's name. The node must also have `@graph_node` for that graph.
        head: The node where the next round starts. Every path to this node must pass through it.
            The default is this node itself.
        when: The run goes back if `when(output)` is true. It must be quick, with no side effects.
        max_rounds: In this round the other edges are tried even if `when` is true. If none is
            taken, the run ends as `MAX_ITERATIONS`. A plain edge is always taken, so it passes on
            work that was never approved.

    Raises:
        TypeError: An argument has the wrong type, or the decorated object is neither a class
            nor a function.
        ValueError: `max_rounds` is less than 1.

    Example:
        ```python
        @agent(instructions="Judge the draft.")
        @graph_node("article", after=Writer)
        @loops_to("article", Writer, when=lambda verdict: not verdict.approved, max_rounds=3)
        class Critic(Returns[Verdict]): ...
        ```
    """
    require_integer(max_rounds, "@loops_to", "max_rounds")
    if max_rounds < 1:
        raise ValueError(f"@loops_to: max_rounds must be at least 1, not {max_rounds}")
    return marker(
        specs.LOOPS_TO, graph_name=graph_name, head=head, when=when, max_rounds=max_rounds
    )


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
    return marker(specs.CHAT_CONDITION, condition_type=condition_type, args=args, kwargs=kwargs)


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
    return marker(specs.RUN_CONDITION, condition_type=condition_type, args=args, kwargs=kwargs)

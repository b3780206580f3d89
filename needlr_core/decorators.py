"""The public decorators. Each leaves a `Mark` on a class or a function, and returns it unchanged.

Each one is also described in `topology.decorator_specs`, which tells the readers what it means.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, ParamSpec, TypeVar, overload

from .marking import marker, require_boolean
from .topology import decorator_specs as specs
from .wiring import DeclaredEdge, Member, require_integer

if TYPE_CHECKING:
    from agent_framework import (
        CompactionStrategy,
        ContextProvider,
        MiddlewareTypes,
        TokenizerProtocol,
    )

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
    shares_tool_results: bool = False,
    compaction_strategy: CompactionStrategy | None = None,
    tokenizer: TokenizerProtocol | None = None,
    additional_properties: Mapping[str, Any] | None = None,
    require_per_service_call_history_persistence: bool = False,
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
    shares_tool_results: bool = False,
    compaction_strategy: CompactionStrategy | None = None,
    tokenizer: TokenizerProtocol | None = None,
    additional_properties: Mapping[str, Any] | None = None,
    require_per_service_call_history_persistence: bool = False,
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
        shares_tool_results: Whether the agents that see this agent's text also see its tool calls
            and their results.
        compaction_strategy: An Agent Framework strategy that shortens what the model is sent.
        tokenizer: Counts tokens for `compaction_strategy`.
        additional_properties: Your own data, which middleware can read from the agent.
        require_per_service_call_history_persistence: Whether history providers load and save
            around each model call, and not once for each turn.

    Raises:
        TypeError: `name` is not a string, a flag is not True or False, the decorated object is
            not a class, or the class has `@agent` twice.

    Example:
        ```python
        @agent(instructions="Answer questions about invoices.")
        class Billing:
            '''Handles invoices and refunds.'''
        ```
    """
    require_boolean(shares_tool_results, specs.AGENT, "shares_tool_results")
    require_boolean(
        require_per_service_call_history_persistence,
        specs.AGENT,
        "require_per_service_call_history_persistence",
    )
    decorate: Callable[[ClassT], ClassT] = marker(
        specs.AGENT,
        instructions=instructions,
        description=description,
        name=name,
        tools=tools,
        default_options=default_options,
        middleware=middleware,
        context_providers=context_providers,
        shares_tool_results=shares_tool_results,
        compaction_strategy=compaction_strategy,
        tokenizer=tokenizer,
        additional_properties=additional_properties,
        require_per_service_call_history_persistence=require_per_service_call_history_persistence,
    )
    return decorate if cls is None else decorate(cls)


@overload
def human(cls: ClassT, /) -> ClassT: ...
@overload
def human(
    *, name: str | None = None, description: str | None = None
) -> Callable[[ClassT], ClassT]: ...
def human(
    cls: ClassT | None = None, /, *, name: str | None = None, description: str | None = None
) -> ClassT | Callable[[ClassT], ClassT]:
    """Let a person take the class's turns. Use it in place of `@agent`.

    At the person's turn, the run stops with a question, and goes on when it gets the answer.
    A person can be a stage, a chat member, a graph node, or the target of a handoff or a
    delegation. A person hands off and delegates to nobody.

    Args:
        cls: The class. Python passes it when you write `@human` without parentheses.
        name: The person's id in results and events. The default is the class name.
        description: Who the person is. Agents see it when they choose whom to ask.
            The default is the first paragraph of the class's docstring.

    Raises:
        TypeError: `name` is not a string, the decorated object is not a class, or the class
            has `@human` twice.

    Example:
        ```python
        @human
        class Customer:
            '''The person who made the claim.'''
        ```
    """
    decorate: Callable[[ClassT], ClassT] = marker(specs.HUMAN, name=name, description=description)
    return decorate if cls is None else decorate(cls)


def subworkflow(
    *,
    handoff: type | str | None = None,
    group_chat: str | None = None,
    pipeline: str | None = None,
    graph: str | None = None,
    output_from: Member | str | None = None,
    max_iterations: int = 10,
) -> Callable[[ClassT], ClassT]:
    """Let the class stand for a whole declared workflow. Use it in place of `@agent`.

    The class can be a graph node or a delegate. Give exactly one of the first four arguments.

    Args:
        handoff: The initial agent of a handoff, named as for `@handoffs_to`.
        group_chat: The name of a group chat.
        pipeline: The name of a pipeline.
        graph: The name of a graph.
        output_from: The member whose output is this class's output: its class, function or id.
            The default is the workflow's answer.
        max_iterations: The most turns that the handoff or the group chat may take.

    Raises:
        TypeError: An argument has the wrong type, the decorated object is not a class, or the
            class has `@subworkflow` twice.
        ValueError: `max_iterations` is less than 1.

    Example:
        ```python
        @subworkflow(group_chat="review", output_from=Writer, max_iterations=4)
        class Review:
            '''Writes a text and has it checked.'''
        ```
    """
    require_integer(max_iterations, "@subworkflow", "max_iterations")
    if max_iterations < 1:
        raise ValueError(f"@subworkflow: max_iterations must be at least 1, not {max_iterations}")
    return marker(
        specs.SUBWORKFLOW,
        handoff=handoff,
        group_chat=group_chat,
        pipeline=pipeline,
        graph=graph,
        output_from=output_from,
        max_iterations=max_iterations,
    )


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

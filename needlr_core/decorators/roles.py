"""What takes a class's turns: a model, a person or a whole workflow."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeVar, overload

from ..topology import decorator_specs as specs
from .marking import marker, require_boolean, with_keyword_hints
from .wiring import Member, require_integer

if TYPE_CHECKING:
    from agent_framework import (
        CompactionStrategy,
        ContextProvider,
        MiddlewareTypes,
        TokenizerProtocol,
    )


ClassT = TypeVar("ClassT", bound=type)


@overload
def agent(cls: ClassT, /) -> ClassT: ...
@overload
def agent(
    *,
    instructions: str | Callable[..., str] | None = None,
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
    streams_live: bool = False,
) -> Callable[[ClassT], ClassT]: ...
@with_keyword_hints
def agent(
    cls: ClassT | None = None,
    /,
    *,
    instructions: str | Callable[..., str] | None = None,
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
    streams_live: bool = False,
) -> ClassT | Callable[[ClassT], ClassT]:
    """Make the class an agent. With no arguments, you can leave out the parentheses.

    Args:
        cls: The class. Python passes it when you write `@agent` without parentheses.
        instructions: The system prompt, or a sync function that makes it for each turn. Its
            parameters are `shared_state()`, `from_request()` or keyword-only request data.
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
        streams_live: Whether a stream shows the agent's text at once. By default, an agent with
            agent or chat middleware is streamed only after that middleware has passed its text.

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
    require_boolean(streams_live, specs.AGENT, "streams_live")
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
        streams_live=streams_live,
    )
    return decorate if cls is None else decorate(cls)


@overload
def human(cls: ClassT, /) -> ClassT: ...
@overload
def human(
    *,
    name: str | None = None,
    description: str | None = None,
    is_user: bool = False,
    asks: str | None = None,
) -> Callable[[ClassT], ClassT]: ...
def human(
    cls: ClassT | None = None,
    /,
    *,
    name: str | None = None,
    description: str | None = None,
    is_user: bool = False,
    asks: str | None = None,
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
        is_user: Whether this is the person who sends the conversation's messages. A plain
            message answers only their questions. Anyone else answers through `answers`.
        asks: The question that the person gets, unless a delegation gives a task.
            The default is the last thing that was said to the person.

    Raises:
        TypeError: An argument has the wrong type, the decorated object is not a class, or the
            class has `@human` twice.
        ValueError: `asks` is blank.

    Example:
        ```python
        @human(is_user=True)
        class Customer:
            '''The person who made the claim.'''
        ```
    """
    if not isinstance(asks, str | None):
        raise TypeError(f"@human: asks must be a string, not {asks!r}")
    if asks is not None and not asks.strip():
        raise ValueError("@human: asks must not be blank")
    decorate: Callable[[ClassT], ClassT] = marker(
        specs.HUMAN, name=name, description=description, is_user=is_user, asks=asks
    )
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

    The class can be a graph node, a delegate, a stage, a member of a chat or the target of a
    handoff. Give exactly one of the first four arguments.
    A workflow that does not finish gives no output, and makes the run `INCOMPLETE`.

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

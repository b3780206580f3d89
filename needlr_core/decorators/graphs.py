"""The nodes and loops of a graph."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Literal, TypeVar

from ..topology import decorator_specs as specs
from .marking import marker
from .wiring import DeclaredEdge, Member, require_integer

MemberT = TypeVar("MemberT", bound=Member)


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
    repeatable: bool = False,
    previous_only: bool = False,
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
        answer: Whether this node's output is in the run's answer. With none marked, the outputs
            of the end nodes are.
        repeatable: Whether a function is safe to run again after it was interrupted. If it is
            not, a resumed run first asks for approval.
        previous_only: Show an agent only the outputs on its edges and in `sees`, and not the
            conversation. A root is shown only the new message.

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
        repeatable=repeatable,
        previous_only=previous_only,
    )


def loops_to(
    graph_name: str, head: Member | None = None, *, when: Callable[[Any], object], max_rounds: int
) -> Callable[[MemberT], MemberT]:
    """Send a graph's run back to `head`, in place of this node's other edges.

    Args:
        graph_name: The graph's name. The node must also have `@graph_node` for that graph.
        head: The node where the next round starts. Every path to this node must pass through it.
            The default is this node itself.
        when: The run goes back if `when(output)` is true. It must be sync and quick, with no
            side effects.
        max_rounds: If `when` is still true in this round, only this node's `when` and `otherwise`
            edges can leave the loop. If none is taken, the run ends as `MAX_ITERATIONS`.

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

"""What the decorators leave on a class or a function."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from inspect import CO_OPTIMIZED
from types import FrameType, ModuleType
from typing import Any, NamedTuple

from ..topology.decorator_specs import (
    AGENT,
    CHAT_CONDITION,
    GRAPH_NODE,
    HUMAN,
    LOOPS_TO,
    RUN_CONDITION,
    SUBWORKFLOW,
    DecoratorSpec,
)
from .wiring import Member

_ATTRIBUTE = "__needlr_marks__"
_NODES = "__needlr_nodes__"
_FIXED_SETTINGS = ("name", "description", "shares_tool_results")


class Mark(NamedTuple):
    """One use of a decorator: which one, and its arguments by parameter name."""

    spec: DecoratorSpec
    arguments: Mapping[str, Any]


class DeclaredCondition(NamedTuple):
    """A stop condition of a class. Each run calls `create` to get its own instance."""

    create: Callable[[], object]
    chat_only: bool


class NodeUse(NamedTuple):
    """A `@graph_node` outside any function, with the name of what it decorated."""

    mark: Mark
    name: str
    line: int


def marks_of(cls: Member) -> tuple[Mark, ...]:
    """The class's own marks, top to bottom. It reads `vars`, so subclasses inherit none."""
    marks: tuple[Mark, ...] = vars(cls).get(_ATTRIBUTE, ())
    return marks


def add_mark(cls: Member, mark: Mark) -> None:
    setattr(cls, _ATTRIBUTE, (mark, *marks_of(cls)))  # Decorators apply bottom to top.


def note_node_use(member: Member, mark: Mark, caller: FrameType) -> None:
    """A decorator or a class may hide the member, and a graph would run without it in silence."""
    code = caller.f_code
    is_in_function = code.co_flags & CO_OPTIMIZED or "<locals>" in code.co_qualname
    if not is_in_function and (spec := caller.f_globals.get("__spec__")):
        # On the module's spec, because a reload replaces that but keeps the module's names.
        vars(spec).setdefault(_NODES, []).append(NodeUse(mark, member.__name__, caller.f_lineno))


def node_uses_in(module: ModuleType) -> Sequence[NodeUse]:
    return getattr(vars(module).get("__spec__"), _NODES, ())


def role_arguments_of(cls: Member) -> Mapping[str, Any]:
    """The arguments of the class's `@agent`, `@human` or `@subworkflow`. Empty if it has none."""
    return _arguments_of(cls, AGENT.name, HUMAN.name, SUBWORKFLOW.name)


def _arguments_of(cls: Member, *decorators: str) -> Mapping[str, Any]:
    return next((mark.arguments for mark in marks_of(cls) if mark.spec.name in decorators), {})


def is_person(cls: Member) -> bool:
    return any(mark.spec is HUMAN for mark in marks_of(cls))


def is_subworkflow(cls: Member) -> bool:
    return any(mark.spec is SUBWORKFLOW for mark in marks_of(cls))


def shares_tool_results(cls: Member) -> bool:
    return bool(role_arguments_of(cls).get("shares_tool_results"))


def agent_settings_of(cls: Member) -> dict[str, Any]:
    """The arguments of `@agent` that a factory's `configure` may replace."""
    arguments = _arguments_of(cls, AGENT.name)
    return {key: value for key, value in arguments.items() if key not in _FIXED_SETTINGS}


def agent_id_of(cls: Member) -> str:
    name: str | None = role_arguments_of(cls).get("name")
    return cls.__name__ if name is None else name


def conditions_of(cls: Member) -> Iterator[DeclaredCondition]:
    for spec, given in marks_of(cls):
        if spec is CHAT_CONDITION or spec is RUN_CONDITION:
            create = partial(given["condition_type"], *given["args"], **given["kwargs"])
            yield DeclaredCondition(create, chat_only=spec is CHAT_CONDITION)


def graph_node_of(member: Member, graph_name: str) -> Mapping[str, Any]:
    """The arguments of the member's `@graph_node` for that graph. Empty if it has none.

    `after` is a tuple of `DeclaredEdge`, and `sees` is a tuple of members.
    """
    return next(_arguments_in_graph(member, GRAPH_NODE, graph_name), {})


def loops_of(member: Member, graph_name: str) -> list[Mapping[str, Any]]:
    """The arguments of each `@loops_to` for that graph, top to bottom. `head` is never None."""
    loops = _arguments_in_graph(member, LOOPS_TO, graph_name)
    return [{**loop, "head": loop["head"] or member} for loop in loops]


def _arguments_in_graph(
    member: Member, spec: DecoratorSpec, graph_name: str
) -> Iterator[Mapping[str, Any]]:
    for mark in marks_of(member):
        if mark.spec is spec and mark.arguments["graph_name"] == graph_name:
            yield mark.arguments


def description_of(cls: Member) -> str | None:
    """The declared description, else the first paragraph of the class's own docstring."""
    description: str | None = role_arguments_of(cls).get("description")
    if description is not None:
        return description
    docstring = cls.__doc__ or ""
    if docstring == f"{cls.__name__}()":  # `@dataclass` writes this if there is none.
        return None
    lines = [line.strip() for line in docstring.strip().splitlines()]
    return " ".join(lines[: lines.index("")] if "" in lines else lines) or None

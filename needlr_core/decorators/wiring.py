"""What connects the nodes of a graph: edges, and the defaults that fill a function's parameters."""

import inspect
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from types import FunctionType
from typing import Any, Generic, NamedTuple, TypeGuard, TypeVar, overload

from ..topology.graph_terms import EdgeKind, FilledBy
from ..type_hints import signature_of
from .injection import injection_of
from .outputs import Returns

T = TypeVar("T")

_CACHED_FUNCTION = type(cache(len))

Member = Callable[..., object]
"""A class or a function that takes part in a workflow."""


@dataclass(frozen=True)
class DeclaredEdge:
    """One entry of `after`."""

    source: Member
    kind: EdgeKind = EdgeKind.ALWAYS
    function: Callable[[Any], Any] | None = None
    """The test of a `when`, or the items of an `each`."""
    order: int = 0
    limit: int = 1


@dataclass(frozen=True)
class EdgeFrom(Generic[T]):
    """The start of an edge from a node whose output is a `T`."""

    source: Member

    def when(self, test: Callable[[T], object], order: int = 0) -> DeclaredEdge:
        """Take the edge if `test(output)` is true.

        Args:
            test: A quick function with no side effects.
            order: With `route="first"` on the source, the true edge with the lowest order wins.
        """
        require_function(test, "when")
        require_integer(order, "when", "order")
        return DeclaredEdge(self.source, EdgeKind.WHEN, test, order=order)

    def otherwise(self) -> DeclaredEdge:
        """Take the edge if none of the source's `when` edges is taken."""
        return DeclaredEdge(self.source, EdgeKind.OTHERWISE)

    def each(self, items: Callable[[T], Iterable[object]], limit: int = 8) -> DeclaredEdge:
        """Run the node once for each item.

        Args:
            items: Gives the items, from the source's output. The same output must always give the
                same items in the same order, because a resumed run asks again. There may be
                100,000 at most.
            limit: How many items run at the same time.
        """
        require_function(items, "each")
        require_integer(limit, "each", "limit")
        if limit < 1:
            raise ValueError(f"each: limit must be at least 1, not {limit}")
        return DeclaredEdge(self.source, EdgeKind.EACH, items, limit=limit)


@overload
def edge_from(source: type[Returns[T]]) -> EdgeFrom[T]: ...
@overload
def edge_from(source: type) -> EdgeFrom[str]: ...
@overload
def edge_from(source: Callable[..., Awaitable[T]]) -> EdgeFrom[T]: ...
@overload
def edge_from(source: Callable[..., T]) -> EdgeFrom[T]: ...
def edge_from(source: Member) -> EdgeFrom[Any]:
    """Begin an entry of `after` that has a condition, or that maps over items.

    Args:
        source: The agent class or function that the edge comes from.

    Example:
        ```python
        @graph_node("article", after=edge_from(Planner).when(lambda plan: plan.risky))
        ```
    """
    return EdgeFrom(require_member(source, "edge_from"))


@dataclass(frozen=True)
class _Filler:
    filled_by: FilledBy
    source: Member | None = None


@overload
def output_of(source: type[Returns[T]]) -> T: ...
@overload
def output_of(source: type) -> str: ...
@overload
def output_of(source: Callable[..., Awaitable[T]]) -> T: ...
@overload
def output_of(source: Callable[..., T]) -> T: ...
def output_of(source: Member) -> Any:
    """As a parameter's default: the one output of an upstream node that is sure to have run.

    Args:
        source: That node's agent class or function.

    Example:
        ```python
        @graph_node("article", after=Critic)
        def publish(draft: str = output_of(Writer)) -> str: ...
        ```
    """
    return _Filler(FilledBy.OUTPUT_OF, require_member(source, "output_of"))


@overload
def outputs_of(source: type[Returns[T]]) -> list[T]: ...
@overload  # Where `list[str]` is expected, mypy would otherwise go on to the overload for text.
def outputs_of(source: type[Returns[object]]) -> list[object]: ...  # type: ignore[overload-cannot-match]
@overload
def outputs_of(source: type) -> list[str]: ...
@overload
def outputs_of(source: Callable[..., Awaitable[T]]) -> list[T]: ...
@overload
def outputs_of(source: Callable[..., T]) -> list[T]: ...
def outputs_of(source: Member) -> Any:
    """As a parameter's default: the outputs of an upstream node that is mapped or may be skipped.

    Args:
        source: That node's agent class or function.
    """
    return _Filler(FilledBy.OUTPUTS_OF, require_member(source, "outputs_of"))


def sent_back() -> list[Any]:
    """As a parameter's default in a loop's head: the outputs that sent it back, oldest first."""
    filler: Any = _Filler(FilledBy.SENT_BACK)
    return filler  # type: ignore[no-any-return]


class LiveParameter(NamedTuple):
    """A parameter of a function node, and where its value comes from."""

    parameter: inspect.Parameter
    filled_by: FilledBy
    source: Member | None = None


def parameters_of(function: Member) -> list[LiveParameter]:
    return parameters_in(signature_of(function))


def parameters_in(signature: inspect.Signature) -> list[LiveParameter]:
    parameters = signature.parameters.values()
    return [_live_parameter(position, parameter) for position, parameter in enumerate(parameters)]


def _live_parameter(position: int, parameter: inspect.Parameter) -> LiveParameter:
    if isinstance(parameter.default, _Filler):
        return LiveParameter(parameter, parameter.default.filled_by, parameter.default.source)
    if injection := injection_of(parameter):
        return LiveParameter(parameter.replace(default=injection.default), injection.filled_by)
    if parameter.kind is parameter.KEYWORD_ONLY:
        return LiveParameter(parameter, FilledBy.REQUEST_DATA)
    is_variadic = parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
    if is_variadic or parameter.default is not parameter.empty:
        return LiveParameter(parameter, FilledBy.DEFAULT)
    return LiveParameter(parameter, FilledBy.NOTHING if position else FilledBy.INPUT)


def edges_of(after: object) -> tuple[DeclaredEdge, ...]:
    """The entries of `after`, each as an edge."""
    return tuple(map(_edge, _entries(after)))


def members_of(value: object, where: str) -> tuple[Member, ...]:
    """One member, or a sequence of them, as a tuple."""
    return tuple(require_member(entry, where) for entry in _entries(value))


def _entries(value: object) -> Sequence[object]:
    return value if isinstance(value, Sequence) and not isinstance(value, str | bytes) else [value]


def _edge(entry: object) -> DeclaredEdge:
    if isinstance(entry, DeclaredEdge):
        return entry
    if isinstance(entry, EdgeFrom):
        name = entry.source.__name__
        raise TypeError(
            f"@graph_node: edge_from({name}) needs .when(), .otherwise() or .each(); "
            f"for a plain edge, write {name} alone"
        )
    return DeclaredEdge(require_member(entry, "@graph_node: after"))


def is_member(value: object) -> TypeGuard[Member]:
    """Whether the value is a class or a function, even one under `functools.cache`."""
    # `isinstance` reads `__class__`, which makes a lazy proxy (Django's settings, say) load itself.
    return issubclass(type(value), (type, FunctionType, _CACHED_FUNCTION))


def require_member(value: object, where: str) -> Member:
    if not is_member(value):
        raise TypeError(f"{where} takes a node's class or function, not {value!r}")
    return value


def require_function(value: object, where: str) -> None:
    if not callable(value) or inspect.iscoroutinefunction(value):
        raise TypeError(f"{where} takes a function of the output that is not async, not {value!r}")


def require_integer(value: object, where: str, name: str) -> None:
    if not isinstance(value, int) or isinstance(value, bool):
        raise TypeError(f"{where}: {name} must be an integer, not {value!r}")

"""Refuses a graph whose types cannot fit. Where a type is unclear, it is allowed."""

from collections.abc import Collection, Iterator, Mapping
from types import UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from agent_framework import Message
from pydantic import BaseModel, PydanticUserError

from ...decorators.wiring import Member
from ...errors import TopologyError
from ...topology import rules
from ...topology.declarations import Site
from ...topology.diagnostics import Diagnostic, diagnose
from ...topology.graph.shape import GraphShape
from ...topology.graph_terms import FilledBy, Join
from ...topology.topology import Node, Topology
from ...type_hints import without_alias
from ..values.value_type import ValueType, is_model, output_type_of
from .functions import FunctionStep, Parameter

# An alias may hold itself, so a comparison must end somewhere.
_COMPARED_LEVELS = 5


def checked_output_type(node: Node, member: Member) -> ValueType | None:
    try:
        return output_type_of(member)
    except (NameError, TypeError, PydanticUserError) as error:
        problem = f"has an output type that cannot be stored as JSON: {str(error).splitlines()[0]}"
        raise TopologyError([_diagnostic(node, problem)]) from error


def check_parameter_types(
    topology: Topology,
    shape: GraphShape,
    functions: Mapping[str, FunctionStep],
    mapped: Collection[str],
) -> None:
    errors = [
        _diagnostic(
            node,
            f"takes {parameter.name}: {_name(parameter.annotation)}, but gets {_name(given)} "
            f"from {source}",
        )
        for node in topology.nodes
        if (step := functions.get(node.id))
        for parameter in step.parameters
        for source, given in _given_types(node, step, parameter, shape, mapped)
        if not _may_fit(given, parameter.annotation)
    ]
    if errors:
        raise TopologyError(errors)


def check_one_source(node: Node, shape: GraphShape, model: type[BaseModel]) -> None:
    """Refuse a subworkflow that takes one model, if it is sure to be given several outputs."""
    edges = [edge.source for edge in shape.incoming[node.id]]
    sources = dict.fromkeys([*edges, *node.sees])
    if len(sources) > 1 and (node.join is Join.ALL or not set(node.sees) <= set(edges)):
        problem = (
            f"takes one {model.__name__}, but gets the outputs of {' and '.join(sources)}, "
            "so join them in one node before it"
        )
        raise TopologyError([_diagnostic(node, problem)])


def _given_types(
    node: Node, step: FunctionStep, parameter: Parameter, shape: GraphShape, mapped: Collection[str]
) -> Iterator[tuple[str, Any]]:
    """Each source of the parameter, with the type that arrives from it."""

    def typed(source: str, *, is_list: bool) -> tuple[str, Any]:
        annotation = step.types[source].annotation
        return source, list[annotation] if is_list else annotation  # type: ignore[valid-type]

    if parameter.source is not None:
        yield typed(parameter.source, is_list=parameter.filled_by is FilledBy.OUTPUTS_OF)
    elif parameter.filled_by is FilledBy.SENT_BACK:
        yield from (typed(tail, is_list=True) for tail in shape.tails[node.id])
    elif parameter.filled_by is FilledBy.INPUT and node.id not in mapped:
        edges = shape.incoming[node.id]
        is_join = len(edges) > 1 and node.join is not Join.RACE
        for edge in edges:
            yield typed(edge.source, is_list=is_join or edge.source in mapped)
        wanted = parameter.annotation
        if not edges and not is_model(wanted) and wanted not in (Message, list[Message]):
            yield "the run's message", str


def _may_fit(given: Any, wanted: Any, level: int = 0) -> bool:
    """False only if no value of the given type is of the wanted type."""
    given_options, wanted_options = _options(given), _options(wanted)
    if len(given_options) > 1 or len(wanted_options) > 1:
        return any(_may_fit(one, other, level) for one in given_options for other in wanted_options)
    (given,), (wanted,) = given_options, wanted_options
    classes = get_origin(given) or given, get_origin(wanted) or wanted
    if Any in classes or not all(isinstance(annotation, type) for annotation in classes):
        return True
    try:
        is_related = issubclass(*classes) or issubclass(*reversed(classes))
    except TypeError:  # A protocol or a TypedDict.
        return True
    if not is_related:
        return classes in ((int, float), (bool, float))
    inner = get_args(given), get_args(wanted)
    if len(inner[0]) != len(inner[1]) or level == _COMPARED_LEVELS:
        return True
    return all(_may_fit(one, other, level + 1) for one, other in zip(*inner, strict=True))


def _options(annotation: Any) -> tuple[Any, ...]:
    try:
        annotation = without_alias(annotation)
    except NameError:  # It names a type that only type checkers import.
        return (Any,)
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return _options(arguments[0])
    if origin is Literal:
        return tuple(dict.fromkeys(map(type, arguments)))
    if origin in (Union, UnionType):
        return tuple(option for argument in arguments for option in _options(argument))
    return (annotation,)


def _name(annotation: Any) -> str:
    if get_origin(annotation) is list and get_args(annotation):
        return f"list[{_name(get_args(annotation)[0])}]"
    return annotation.__name__ if isinstance(annotation, type) else str(annotation)


def _diagnostic(node: Node, problem: str) -> Diagnostic:
    site = Site(node.ref) if node.ref else None
    return diagnose(rules.WRONG_TYPE, site, node=node.id, problem=problem)

"""Reads what connects the nodes of a graph: `after`, `sees`, and the defaults of parameters."""

from collections.abc import Iterator, Sequence

from needlr_core.decorators import wiring
from needlr_core.topology.declarations import AfterEdge, ClassRef, Parameter
from needlr_core.topology.graph.terms import EdgeKind, FilledBy

from ..parse import forms, summary
from ..parse.forms import Argument, Expr, last_name, source_of
from .evaluation import ArgumentError, Evaluation
from .values import Constant, Deferred, Values, core_name, primitive

DEFINE_IT_FIRST = "define or import a node above the nodes that name it; to go back, use @loops_to"
_WRITE_IT_OUT = (
    "write a node's name or `edge_from(...)` with its method, or a list of those; "
    "a module-level constant may hold them, if nothing changes it"
)
_FILLERS = {
    "output_of": FilledBy.OUTPUT_OF,
    "outputs_of": FilledBy.OUTPUTS_OF,
    "sent_back": FilledBy.SENT_BACK,
}
# Only its methods' signatures are used.
_EDGE_START = wiring.EdgeFrom[object](object)
# Constants may hold each other in a circle, or double in size at each level.
_MAX_PARTS = 20_000


def entries_of(here: Evaluation, parameter: str, argument: Argument) -> Iterator[Values]:
    """The entries that an item of a list stands for: itself, or with `*`, all that it holds."""
    pending = [(here, argument)]
    for _ in range(_MAX_PARTS):
        if not pending:
            return
        place, (star, expr) = pending.pop()
        found = place.evaluate(expr, DEFINE_IT_FIRST)
        if not star:
            yield found
        elif (items := _items(place, found)) is not None:
            pending += reversed(items)
        else:
            break
    raise here.unreadable(f"`{parameter}`", _WRITE_IT_OUT)


def items_of(here: Evaluation, expr: Expr) -> Sequence[Argument]:
    """An argument that is one entry or a list of them, as the items of a list."""
    if isinstance(expr, forms.Items):
        return expr.items
    is_list = _items(here, here.evaluate(expr, DEFINE_IT_FIRST)) is not None
    return [Argument("*" if is_list else None, expr)]


def _items(here: Evaluation, found: Values) -> list[tuple[Evaluation, Argument]] | None:
    """The items of a list, each with the place where it is written. None for any other value."""
    match found:
        case (Constant(tuple(strings)),):
            return [(here, Argument(None, forms.Const(each))) for each in strings]
        case (Deferred(expr=forms.Items(items)) as value,):
            return [(here.at(value), each) for each in items]
        case (Deferred(expr=forms.Binary("+", left, right)) as value,):
            return [(here.at(value), Argument("*", each)) for each in (left, right)]
    return None


def read_node(here: Evaluation, where: str, found: Values) -> ClassRef:
    if ref := here.definition(f"a node's class or function in {where}", found, DEFINE_IT_FIRST):
        return ref
    problem = f"takes a node's class or function in {where}, not"
    if (constant := primitive(found)) and isinstance(constant.value, str):
        hint = "remove the quotes, and define or import that node above this one"
        raise here.rejected(f"{problem} the string {constant.value!r}", hint)
    if _items(here, found) is not None:
        raise here.rejected(f"{problem} a list", "to put one list in another, write `*` before it")
    if constant:
        raise here.rejected(f"{problem} {constant.value!r}")
    match found:
        case (Deferred(expr=forms.EdgeCall()),):
            raise here.rejected(f"{problem} an edge")
    raise here.unreadable(where, _WRITE_IT_OUT)


def read_edge(here: Evaluation, found: Values) -> AfterEdge:
    match found:
        case (Deferred(expr=forms.EdgeCall() as call) as value,):
            return _finished_edge(here.at(value), call)
    if source := _source_of_start(here, found):
        raise here.rejected(
            f"has an unfinished `edge_from({source.name})`",
            f"add .when(), .otherwise() or .each(); for a plain edge, write {source.name} alone",
        )
    return AfterEdge(read_node(here, "`after`", found))


def _finished_edge(here: Evaluation, call: forms.EdgeCall) -> AfterEdge:
    start = here.evaluate(call.start, DEFINE_IT_FIRST)
    if not (source := _source_of_start(here, start)):
        if isinstance(call.start, forms.EdgeCall):
            problem = f"has an edge with both .{call.start.method}() and .{call.method}()"
            raise here.rejected(problem, "an edge takes one of them; put the rest in its function")
        hint = f"begin the edge with edge_from: `edge_from(Source).{call.method}(...)`"
        raise here.unreadable("`after`", hint)
    where = f".{call.method}()"
    given = here.bind(getattr(_EDGE_START, call.method), call.arguments, f" in {where}")
    function = given.get("test") or given.get("items")
    order = here.integer("order", here.evaluate(given.get("order", forms.Const(0))))
    here.check_count("limit", given.get("limit"))
    label = label_of(here, where, function) if function else ""
    return AfterEdge(source, EdgeKind(call.method), order, label)


def _source_of_start(here: Evaluation, found: Values) -> ClassRef | None:
    """The `X`, if the value is `edge_from(X)`."""
    match found:
        case (Deferred(expr=forms.Call() as call) as value,):
            if core_name(here.at(value).evaluate(call.callee)) == "edge_from":
                return _only_argument(here.at(value), "edge_from", call)
    return None


def _only_argument(here: Evaluation, function: str, call: forms.Call) -> ClassRef | None:
    """The node that is given to one of the functions of `wiring`, if it takes one."""
    given = here.bind(getattr(wiring, function), call.arguments, f" in {function}()")
    if "source" not in given:
        return None
    return read_node(here, f"{function}()", here.evaluate(given["source"], DEFINE_IT_FIRST))


def label_of(here: Evaluation, where: str, function: Expr) -> str:
    """A predicate as text. It is never evaluated, so it may be any expression."""
    if isinstance(function, forms.Const):
        raise here.rejected(f"takes a function of the output in {where}, not {function.value!r}")
    return function.text if isinstance(function, forms.Code) else source_of(function)


def read_parameter(here: Evaluation, position: int, parameter: summary.Parameter) -> Parameter:
    """It must agree with `wiring.parameters_of`."""
    name, kind, default, _ = parameter
    if default and (filled := _filled_by_default(here, name, default)):
        return filled
    if kind == "keyword":
        return Parameter(name, FilledBy.REQUEST_DATA)
    if kind == "variadic" or default:
        return Parameter(name, FilledBy.DEFAULT)
    return Parameter(name, FilledBy.NOTHING if position else FilledBy.INPUT)


def _filled_by_default(here: Evaluation, name: str, default: Expr) -> Parameter | None:
    found = _if_readable(here, default)
    for value in found:
        if isinstance(value, Deferred) and isinstance(call := value.expr, forms.Call):
            function = core_name(_if_readable(here.at(value), call.callee)) or ""
            if function not in _FILLERS:
                continue
            if len(found) > 1:
                raise here.unreadable(f"the default of `{name}`", f"write {function}() itself here")
            source = _only_argument(here.at(value), function, call)
            return Parameter(name, _FILLERS[function], source)
    return None


def _if_readable(here: Evaluation, expr: Expr) -> Values:
    """A default of the user's own may come from anywhere, such as a compiled module."""
    try:
        return here.evaluate(expr)
    except ArgumentError as error:
        if error.rule is None or last_name(expr) in _FILLERS:
            raise
        return ()

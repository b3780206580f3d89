"""Reads the arguments of one of our decorators into a statement, a graph's edges included."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from inspect import signature
from typing import assert_never

from needlr_core import decorators
from needlr_core.decorators import wiring
from needlr_core.decorators.marking import keyword_hint
from needlr_core.topology.declarations import AfterEdge, ClassRef, Lambda, Parameter, Statement
from needlr_core.topology.decorator_specs import DECORATORS, Takes
from needlr_core.topology.graph_terms import EdgeKind, FilledBy, Join, Route

from ..parse import forms, summary
from ..parse.forms import Argument, Expr, last_name, source_of
from ..parse.summary import Decorator
from .evaluation import ArgumentError, Evaluation
from .values import Constant, Deferred, ProjectFunction, Values, core_name, primitive

QUOTE_IT = "quote the name; a string target may be defined anywhere"
_DEFINE_THE_HEAD = "define or import the head above this node; to repeat this node, name no head"
_COUNTS = ("max_rounds", "max_iterations")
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
_INJECTED = {"from_request": FilledBy.REQUEST_DATA, "shared_state": FilledBy.SHARED_STATE}
# Only its methods' signatures are used.
_EDGE_START = wiring.EdgeFrom[object](object)
# Constants may hold each other in a circle, or double in size at each level.
_MAX_PARTS = 20_000


class ArgumentReader:
    """Reads the arguments of one decorator."""

    def __init__(self, here: Evaluation, decorator: Decorator) -> None:
        self._here = here
        self._decorator = decorator
        self._spec = DECORATORS[here.decorator]
        # The syntax behind each edge that was read.
        self.edge_node_ids: list[int] = []
        # The syntax behind each argument that is written, by its parameter.
        self.argument_node_ids: dict[str, int] = {}
        # Set as soon as it is read, so it is known even if a later argument is wrong.
        self.graph_name: str | None = None

    def read(self) -> Statement:
        if self._decorator.arguments is None and not self._spec.may_be_bare:
            raise self._here.rejected("must be called with its arguments")
        arguments = self._decorator.arguments or ()
        parameters, is_condition = _parameters_to_read(self._spec.name)
        # A condition's arguments are only shown, so they may be anything, even unpacked.
        given = {} if is_condition else self._bind(arguments)
        read = {}
        for name, takes, default in parameters:
            try:
                if name in _COUNTS:
                    self._here.check_count(name, given.get(name))
                else:
                    read[name] = self._argument(name, takes, given.get(name, default))
            except ArgumentError as error:
                if error.node_id is None:
                    error.node_id = self.argument_node_ids.get(name)
                raise
        return self._spec.statement(**read)

    def _argument(self, parameter: str, takes: Takes, expr: Expr) -> object:
        here = self._here
        match takes:
            case Takes.STRING:
                text = here.string(parameter, here.evaluate(expr))
                if parameter == "graph_name":
                    self.graph_name = text
                return text
            case Takes.STRING_OR_NONE:
                found = here.evaluate(expr)
                return None if found == (Constant(None),) else here.string(parameter, found)
            case Takes.INTEGER:
                return here.integer(parameter, here.evaluate(expr))
            case Takes.BOOLEAN:
                return here.boolean(parameter, here.evaluate(expr))
            case Takes.JOIN:
                return here.choice(parameter, here.evaluate(expr), list(Join))
            case Takes.ROUTE:
                return here.choice(parameter, here.evaluate(expr), list(Route))
            case Takes.EDGES:
                return tuple(self._edges(parameter, expr))
            case Takes.NODES:
                return tuple(self._nodes(parameter, expr))
            case Takes.NODE_OR_NONE:
                found = here.evaluate(expr, _DEFINE_THE_HEAD)
                is_none = found == (Constant(None),)
                return None if is_none else read_node(here, f"`{parameter}`", found)
            case Takes.TEST:
                return read_function(here, f"`{parameter}`", expr)
            case Takes.TARGET:
                return self._target(expr)
            case Takes.TARGET_OR_NONE | Takes.MEMBER_OR_NONE:
                match found := here.evaluate(expr, hint=QUOTE_IT):
                    case (Constant(None),):
                        return None
                    case (ProjectFunction(),) if takes is Takes.MEMBER_OR_NONE:
                        return read_node(here, f"`{parameter}`", found)
                return self._target(expr)
            case Takes.LABEL:
                value = expr.value if isinstance(expr, forms.Const) else None
                return value if isinstance(value, str) else None
            case Takes.CONDITION:
                return self._condition_label(self._decorator.arguments or ())
            case Takes.RUNTIME_VALUE:
                return None
        assert_never(takes)

    def _bind(self, arguments: Sequence[Argument]) -> Mapping[str, Expr]:
        known = self._spec.parameters
        unknown = [
            argument.keyword
            for argument in arguments
            if argument.keyword and argument.keyword not in known
        ]
        if unknown and (hint := keyword_hint(unknown[:1], known)):
            raise self._here.rejected(f"takes no argument named {unknown[0]!r}", hint)
        positions = self._here.positions(getattr(decorators, self._spec.name), arguments)
        if not positions.keys() <= self._spec.parameters.keys():  # As in `@agent("text")`.
            raise self._here.rejected("takes keyword arguments only")
        node_ids = self._decorator.argument_ids
        self.argument_node_ids = {name: node_ids[position] for name, position in positions.items()}
        return {name: arguments[position].value for name, position in positions.items()}

    def _edges(self, parameter: str, expr: Expr) -> Iterator[AfterEdge]:
        node_ids = self._decorator.entry_ids or [self._decorator.node_id]
        node_id = node_ids[0]
        try:
            for node_id, item in zip(node_ids, items_of(self._here, expr), strict=False):
                for found in entries_of(self._here, parameter, item):
                    yield read_edge(self._here, found)
                    self.edge_node_ids.append(node_id)
        except ArgumentError as error:
            error.node_id = node_id
            raise

    def _nodes(self, parameter: str, expr: Expr) -> Iterator[ClassRef]:
        for item in items_of(self._here, expr):
            for found in entries_of(self._here, parameter, item):
                yield read_node(self._here, f"`{parameter}`", found)

    def _condition_label(self, arguments: Sequence[Argument]) -> str:
        if not arguments or arguments[0].keyword not in (None, "*"):
            raise self._here.rejected("takes the condition's class first, by position")
        condition, *rest = (
            f"{keyword}={source_of(value)}"
            if keyword and keyword.isidentifier()
            else (keyword or "") + source_of(value)
            for keyword, value in arguments
        )
        return f"{condition}({', '.join(rest)})"

    def _target(self, expr: Expr) -> ClassRef | str:
        here, what = self._here, "a class or a string"
        match found := here.evaluate(expr, hint=QUOTE_IT):
            case (ProjectFunction(name=name),):
                raise here.rejected(f"takes {what}, and {name} is a function")
        return here.definition(what, found, QUOTE_IT) or here.string("target", found)


@cache
def _parameters_to_read(decorator: str) -> tuple[list[tuple[str, Takes, Expr]], bool]:
    """Each parameter that the scanner reads, with its default, and whether one is a condition."""
    declared = signature(getattr(decorators, decorator)).parameters
    described = DECORATORS[decorator].parameters
    parameters: list[tuple[str, Takes, Expr]] = [
        (name, takes, _literal(declared[name].default))
        for name, takes in described.items()
        if takes is not Takes.RUNTIME_VALUE or name in _COUNTS
    ]
    return parameters, Takes.CONDITION in described.values()


def _literal(value: object) -> Expr:
    if value == ():
        return forms.Items(())
    return forms.Const(value) if isinstance(value, str | int | None) else forms.UNKNOWN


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
            return [(here, Argument(None, forms.Const(text))) for text in strings]
        case (Deferred(expr=forms.Items(items)) as value,):
            return [(here.at(value), item) for item in items]
        case (Deferred(expr=forms.Binary("+", left, right)) as value,):
            return [(here.at(value), Argument("*", side)) for side in (left, right)]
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
    label, read = read_function(here, where, function) if function else ("", Lambda())
    return AfterEdge(source, EdgeKind(call.method), order, label, read)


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


def read_function(here: Evaluation, where: str, function: Expr) -> tuple[str, Lambda]:
    """A predicate, after its text. It is never evaluated, so it may be any expression."""
    if isinstance(function, forms.Const):
        raise here.rejected(f"takes a function of the output in {where}, not {function.value!r}")
    if isinstance(function, forms.Code):
        return function.text, Lambda(function.takes_one_argument, function.attributes)
    return source_of(function), Lambda()


def read_parameter(here: Evaluation, position: int, parameter: summary.Parameter) -> Parameter:
    """What fills a parameter of a function node. It must agree with `wiring.parameters_of`."""
    name, kind, default, *_ = parameter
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
            if function in _INJECTED:
                return Parameter(name, _INJECTED[function])
            if function not in _FILLERS:
                continue
            if len(found) > 1:
                raise here.unreadable(f"the default of `{name}`", f"write {function}() itself here")
            source = _only_argument(here.at(value), function, call)
            return Parameter(name, _FILLERS[function], source)
    return None


def _if_readable(here: Evaluation, expr: Expr) -> Values:
    """The values of a default, or none: the user's own may come from a compiled module."""
    try:
        return here.evaluate(expr)
    except ArgumentError as error:
        if error.rule is None or last_name(expr) in _FILLERS:
            raise
        return ()

"""Reads the arguments of one of our decorators into a statement."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from inspect import signature
from typing import assert_never

from needlr_core import decorators
from needlr_core.decorators.hints import keyword_hint
from needlr_core.topology.declarations import AfterEdge, ClassRef, Statement
from needlr_core.topology.decorator_specs import DECORATORS, Takes
from needlr_core.topology.graph.terms import Join, Route

from ..parse import forms
from ..parse.forms import Argument, Expr, source_of
from ..parse.summary import Decorator
from .edges import entries_of, items_of, label_of, read_edge, read_node
from .evaluation import ArgumentError, Evaluation
from .values import Constant, ProjectFunction

QUOTE_IT = "quote the name; a string target may be defined anywhere"
_DEFINE_THE_HEAD = "define or import the head above this node; to repeat this node, name no head"
_COUNTS = ("max_rounds", "max_iterations")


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
                return label_of(here, f"`{parameter}`", expr)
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
        unknown = [each.keyword for each in arguments if each.keyword and each.keyword not in known]
        if unknown and (hint := keyword_hint(unknown[:1], known)):
            raise self._here.rejected(f"takes no argument named {unknown[0]!r}", hint)
        positions = self._here.positions(getattr(decorators, self._spec.name), arguments)
        if not positions.keys() <= self._spec.parameters.keys():  # As in `@agent("text")`.
            raise self._here.rejected("takes keyword arguments only")
        node_ids = self._decorator.argument_ids
        self.argument_node_ids = {name: node_ids[each] for name, each in positions.items()}
        return {name: arguments[each].value for name, each in positions.items()}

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

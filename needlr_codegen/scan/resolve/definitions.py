"""Reads the statements of one class or function, and notes the syntax behind each."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from needlr_core.topology import rules
from needlr_core.topology.declarations import AgentName, Parameter, Signature, Statement
from needlr_core.topology.decorator_specs import AGENT, DECORATORS, GRAPH_NODE, HUMAN, SUBWORKFLOW
from needlr_core.topology.graph_terms import FilledBy

from ..parse.summary import NOT_DECORATING, Decorator, Definition, FunctionSummary
from .arguments import ArgumentReader, read_parameter
from .evaluation import ArgumentError, Evaluation
from .modules import ParsedModule
from .symbols import Symbols

_ROLES = {AGENT.name, HUMAN.name, SUBWORKFLOW.name}

# The `node_id` of a mistake's syntax, and the mistake.
Mistake = tuple[int, ArgumentError]


class ReadStatement(NamedTuple):
    statement: Statement
    node_id: int
    # Those of its parts: the edges of a `GraphNode`, or the parameters of a `Signature`.
    part_node_ids: Sequence[int] = ()
    # Those of the decorator's arguments, by their parameters.
    argument_node_ids: Mapping[str, int] = {}


class DefinitionReader:
    """Collects the statements of a definition, and the mistakes that kept others unread."""

    def __init__(self, symbols: Symbols, module: ParsedModule, definition: Definition) -> None:
        self.statements: list[ReadStatement] = []
        self.mistakes: list[Mistake] = []
        # The graphs of which a part stayed unread. None is a graph whose name did too.
        self.incomplete_graphs: set[str | None] = set()
        self._symbols = symbols
        self._module = module
        self._definition = definition
        self._seen: set[str] = set()
        self._graphs: set[str | None] = set()

    def read_decorator(self, decorator: Decorator, name: str) -> None:
        reader = ArgumentReader(self._evaluation(name), decorator)
        is_first = name not in self._seen
        self._seen.add(name)
        try:
            self._check_place(name, is_first=is_first)
            statement = reader.read()
        except ArgumentError as error:
            node_id = decorator.node_id if error.node_id is None else error.node_id
            self.mistakes.append((node_id, error))
            if DECORATORS[name].may_be_on_function:
                self.incomplete_graphs.add(reader.graph_name)
            # Count it as an agent anyway. Otherwise every reference to it would be reported too.
            if name in _ROLES and is_first and not self._is_function:
                self.statements.append(ReadStatement(AgentName(None), decorator.node_id))
            return
        self.statements.append(
            ReadStatement(
                statement, decorator.node_id, reader.edge_node_ids, reader.argument_node_ids
            )
        )
        self._graphs.add(reader.graph_name)

    def read_signature(self, function: FunctionSummary) -> None:
        here = self._evaluation(GRAPH_NODE.name)
        parameters = []
        for position, parameter in enumerate(function.parameters):
            try:
                parameters.append(read_parameter(here, position, parameter))
            except ArgumentError as error:
                self.mistakes.append((parameter.node_id, error))
                self.incomplete_graphs |= self._graphs
                parameters.append(Parameter(parameter.name, FilledBy.DEFAULT))
        signature = Signature(
            function.returns is not None, function.returns == "None", tuple(parameters)
        )
        node_ids = [parameter.node_id for parameter in function.parameters]
        self.statements.append(ReadStatement(signature, function.node_id, node_ids))

    @property
    def _is_function(self) -> bool:
        return isinstance(self._definition, FunctionSummary)

    def _check_place(self, name: str, *, is_first: bool) -> None:
        if self._is_function and not DECORATORS[name].may_be_on_function:
            raise ArgumentError(rules.UNFOLLOWABLE_USE, decorator=name, problem=NOT_DECORATING)
        if not is_first and not DECORATORS[name].may_repeat:
            problem = "is on this class twice"
            raise ArgumentError(rules.BAD_ARGUMENTS, decorator=name, problem=problem)

    def _evaluation(self, decorator: str) -> Evaluation:
        return Evaluation(self._symbols, self._module, self._definition.step, decorator)

"""A function as a node: its parameters, one call of it, and approval to repeat a lost call."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple
from uuid import uuid4

from agent_framework import Content
from pydantic_core import to_jsonable_python

from ...decorators.marks import agent_id_of
from ...decorators.wiring import Member, parameters_of
from ...errors import NeedlrError
from ...records import Turn
from ...topology.graph_terms import FilledBy
from ...type_hints import annotation_of, without_alias
from ..state.copying import copy_with
from ..state.cursor import NOTHING_TO_EDIT, OpenTurn, StoredStates, Visit
from ..threads import in_own_thread
from ..turns.context import Reporter, RunContext, TurnPlace
from ..turns.output_guard import OutputGuard
from ..values.injected import injected_in
from ..values.value_type import ValueType, text_of_output


class LostCallError(NeedlrError):
    """The cause of an error after which a function has no output, but may have taken effect."""


class Parameter(NamedTuple):
    name: str
    filled_by: FilledBy
    source: str | None
    annotation: Any
    """`Any` if it has none, or one that cannot be evaluated."""
    default: object
    is_positional_only: bool


class StoredOutput(NamedTuple):
    node_id: str
    json: str


class FunctionCall(NamedTuple):
    """The arguments of one call, by parameter name."""

    outputs: Mapping[str, StoredOutput | list[StoredOutput]]
    """Those that other nodes gave. They stay JSON until the function is about to run."""
    values: Mapping[str, object]
    """The item of a map, or the run's message."""
    request_data: Mapping[str, object]
    states: StoredStates
    """The call updates them when its function returns."""


Caller = Callable[[FunctionCall], Awaitable[str]]
"""Makes a call, here or somewhere else, and returns the output as JSON."""


class FunctionStep:
    """A function node. `types` has the output type of every node of its graph."""

    def __init__(self, node_id: str, function: Member, types: Mapping[str, ValueType]) -> None:
        self.id = node_id
        self.types = types
        self._function = function
        self._is_async = inspect.iscoroutinefunction(function)
        self.injected = injected_in(function)
        self.parameters = [
            Parameter(
                parameter.name,
                filled_by,
                None if source is None else agent_id_of(source),
                _annotation(function, parameter.name),
                parameter.default,
                parameter.kind is parameter.POSITIONAL_ONLY,
            )
            for parameter, filled_by, source in parameters_of(function)
        ]

    async def call(self, call: FunctionCall) -> str:
        injected = self.injected.arguments(call.request_data, call.states)
        named = {**call.values, **injected}
        for name, given in call.outputs.items():
            is_list = isinstance(given, list)
            named[name] = list(map(self._load, given)) if is_list else self._load(given)
        positional = [
            named.pop(parameter.name, parameter.default)
            for parameter in self.parameters
            if parameter.is_positional_only
        ]
        if self._is_async:
            value = self._function(*positional, **named)
        else:
            value = await in_own_thread(lambda: self._function(*positional, **named))
        if inspect.isawaitable(value):
            value = await value
        try:
            output = self.types[self.id].store(value)
            call.states.update(self.injected.states_after(injected))
        except Exception as error:
            raise error from LostCallError("The function has run, but its output is not valid.")
        return output

    def _load(self, output: Any) -> object:
        return self.types[output.node_id].load(output.json)


class FunctionTurn:
    """One visit of a function node."""

    prompt = ()

    def __init__(
        self,
        place: TurnPlace,
        call: Callable[[], Awaitable[str]],
        output_type: ValueType,
        earlier: OpenTurn,
        context: RunContext,
        reporter: Reporter,
    ) -> None:
        self._place = place
        self._call = call
        self._output_type = output_type
        self._context = context
        self._reporter = reporter
        self.progress = earlier
        self.secret_holders = (context.request_data,)

    async def run(self) -> Turn:
        began = self._context.host.now()
        try:
            output = await self._call()
        except BaseException:
            duration = (self._context.host.now() - began).total_seconds()
            self.progress = replace(self.progress, started_at=began, duration=duration)
            raise
        text = text_of_output(output)
        if guard := OutputGuard.of_turn(self._place, self._context):
            text, output = await guard.pass_output(text, output, self._output_type)
        await self._reporter.said(text)
        return self._place.turn(
            text=text,
            started_at=began,
            duration=(self._context.host.now() - began).total_seconds(),
            _output=output,
        )


def _annotation(function: Member, name: str) -> Any:
    try:
        return without_alias(annotation_of(function, name))
    except (AttributeError, NameError, TypeError):
        return Any


class CallWatch:
    """Follows the call of a function node, and knows at each moment if it is under way."""

    def __init__(
        self,
        step: FunctionStep,
        visit: Visit,
        item: object,
        outer_items: Iterable[tuple[str, object]],
        *,
        asks: bool,
    ) -> None:
        self._outer_items = outer_items
        self._step = step
        self._visit = visit
        self._item = item
        self._asks = asks
        self._has_begun = self._is_under_way = False
        self._request: Content | None = None

    async def call(self, function: Callable[[], Awaitable[str]], context: RunContext) -> str:
        """Save that the call is under way, and make it, unless a person has denied it."""
        self._has_begun = self._is_under_way = True
        if not all(self._visit.open_turn.decisions.values()):  # A retry asks again.
            reason = "".join(f" {text}" for text in self._visit.open_turn.refusals.values())
            raise NeedlrError(f"it may have taken effect, and a repeat was denied.{reason}")
        try:
            await context.save()
        except asyncio.CancelledError:
            self._has_begun = False
            raise
        try:
            return await function()
        except Exception as error:
            task = asyncio.current_task()
            is_cancelled = bool(task and task.cancelling())
            self._is_under_way = is_cancelled or isinstance(error.__cause__, LostCallError)
            raise

    def finish(self) -> None:
        """The visit has kept the function's output."""
        self._is_under_way = False

    def noted_in(self, progress: OpenTurn) -> OpenTurn:
        """The open turn as it must be stored, if the run went no further than this moment."""
        if not self._has_begun:
            return progress
        if progress.requests:  # That decision is used up.
            progress = replace(
                progress, requests=(), session=None, decisions={}, refusals={}, parameters={}
            )
        return self.asking(progress) if self._is_under_way else progress

    def asking(self, progress: OpenTurn) -> OpenTurn:
        """The open turn with a request to run the function again, unless it is repeatable."""
        if not self._asks:
            return progress
        self._request = self._request or self._new_request()
        parameters = {self._step.id: NOTHING_TO_EDIT}
        return copy_with(progress, requests=(self._request,), session={}, parameters=parameters)

    def _new_request(self) -> Content:
        request_id = uuid4().hex
        call = Content.from_function_call(request_id, self._step.id, arguments=self._arguments())
        return Content.from_function_approval_request(request_id, call)

    def _arguments(self) -> dict[str, object]:
        """Its item, under its parameter's name, and that of each mapped node around it."""
        items = dict(self._outer_items)
        if self._visit.item is not None:
            names = (p.name for p in self._step.parameters if p.filled_by is FilledBy.INPUT)
            items[next(names, "item")] = self._item
        return {name: _as_argument(item) for name, item in items.items()}


def _as_argument(item: object) -> object:
    try:
        return to_jsonable_python(item, serialize_unknown=True)
    except ValueError:  # Such as bytes that are no text.
        return repr(item)

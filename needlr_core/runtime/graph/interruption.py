"""Keeps a function that may have taken effect from running again until a person approves."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import replace
from uuid import uuid4

from agent_framework import Content
from pydantic_core import to_jsonable_python

from ...errors import NeedlrError
from ...topology.graph.terms import FilledBy
from ..state.cursor import OpenTurn, Visit
from .functions import FunctionStep, LostCallError


class CallWatch:
    """Follows the call of a function node, and knows at each moment if it is under way."""

    def __init__(self, step: FunctionStep, visit: Visit, item: object, *, asks: bool) -> None:
        self._step = step
        self._visit = visit
        self._item = item
        self._asks = asks
        self._has_begun = self._is_under_way = False
        self._request: Content | None = None

    async def call(self, function: Callable[[], Awaitable[str]]) -> str:
        """Make the call, unless a person has denied it."""
        self._has_begun = self._is_under_way = True
        if not all(self._visit.open_turn.decisions.values()):  # A retry asks again.
            reason = "".join(f" {text}" for text in self._visit.open_turn.refusals.values())
            raise NeedlrError(f"it may have taken effect, and a repeat was denied.{reason}")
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
            progress = replace(progress, requests=(), session=None, decisions={}, refusals={})
        return self.asking(progress) if self._is_under_way else progress

    def asking(self, progress: OpenTurn) -> OpenTurn:
        """The open turn with a request to run the function again, unless it is repeatable."""
        if not self._asks:
            return progress
        self._request = self._request or self._new_request()
        return replace(progress, requests=(self._request,), session={})

    def _new_request(self) -> Content:
        request_id = uuid4().hex
        call = Content.from_function_call(request_id, self._step.id, arguments=self._arguments())
        return Content.from_function_approval_request(request_id, call)

    def _arguments(self) -> dict[str, object]:
        """In a map, the item, under the name of its parameter."""
        if self._visit.item is None:
            return {}
        names = (p.name for p in self._step.parameters if p.filled_by is FilledBy.INPUT)
        try:
            item = to_jsonable_python(self._item, serialize_unknown=True)
        except ValueError:  # Such as bytes that are no text.
            item = repr(self._item)
        return {next(names, "item"): item}

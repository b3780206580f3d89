"""Runs one visit of a node in its own task."""

import asyncio
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial

from ...records import Turn
from ..state.cursor import NEW_TURN, OpenTurn, StoredStates, Visit
from ..state.messages import CallTime, finished_calls
from ..state.unfinished import calls_of
from ..stop import Stop
from ..turns.attempts import run_attempt
from ..turns.context import Attempt, RunContext, TurnPlace, TurnStart, current_visit
from ..turns.engine import Observer
from ..turns.idempotency import key_from, using_key
from ..turns.shared_states import StateLoan
from .functions import Caller, CallWatch, FunctionCall, FunctionTurn
from .inputs import Inputs
from .plan import GraphPlan
from .progress import Part


def place_of(visit: Visit, context: RunContext, *, is_answer: bool = False) -> TurnPlace:
    place = context.place_of(visit.node_id, visit.turn_id, may_answer=is_answer)
    return place._replace(
        round=visit.rounds[-1] if visit.rounds else place.round,
        item=place.item if visit.item is None else visit.item,
        item_digest=visit.item_digest or place.item_digest,
    )


def watch_of(plan: GraphPlan, visit: Visit, item: object, context: RunContext) -> CallWatch | None:
    """What notes that the visit's function is under way. None if the node is no function."""
    if (step := plan.functions.get(visit.node_id)) is None:
        return None
    return CallWatch(
        step, visit, item, context.map_items, asks=not plan.nodes[step.id].node.is_repeatable
    )


async def _call_with_key(key: str, caller: Caller, call: FunctionCall) -> str:
    with using_key(key):
        return await caller(call)


class VisitTask:
    """A visit that is under way. `outcome` stays None if it is cancelled."""

    def __init__(
        self,
        part: Part,
        visit: Visit,
        item: object,
        context: RunContext,
        run_id: str,
        *,
        is_answer: bool,
    ) -> None:
        self.part = part
        self.visit = visit
        self._item = item
        self._key_parts = (run_id, *visit.key)
        self._context = context
        self.place = place_of(visit, context, is_answer=is_answer)
        self.reporter = context.reporter(self.place, visit.open_turn)
        self.outcome: Turn | Stop | None = visit.turn
        self.has_started = self.is_cancelled = False
        self._attempt: Attempt | None = None
        self._watch: CallWatch | None = None

    @property
    def progress(self) -> OpenTurn:
        """What the visit would leave, if it went no further than this moment."""
        progress = self._attempt.progress if self._attempt else self.visit.open_turn
        return self._watch.noted_in(progress) if self._watch else progress

    def without_output(self) -> OpenTurn:
        """The finished turn as an open one, which a retry asks for a new output."""
        if self._watch:
            return self._watch.asking(NEW_TURN)
        if turn := self.visit.turn:  # It finished in an earlier call, which kept only its turns.
            if turn.tool_calls:
                messages = calls_of(turn, "retry")
                times = {
                    content.call_id or "": CallTime(call.started_at, call.duration)
                    for content, call in zip(messages[0].contents, turn.tool_calls, strict=True)
                }
                return OpenTurn(messages=messages, usage=self.visit.total_usage, call_times=times)
            return OpenTurn(usage=turn.usage, earlier_tries=self.visit.turns[:-1]).started_again()
        progress = self.progress
        if progress.inner or progress.question:
            return progress.started_again()
        return replace(progress, messages=finished_calls(progress.messages, ()), corrections=0)

    def start(
        self,
        plan: GraphPlan,
        callers: Mapping[str, Caller],
        inputs: Inputs,
        observer: Observer,
        when_done: Callable[["VisitTask"], None],
    ) -> None:
        self._watch = watch_of(plan, self.visit, self._item, self._context)
        self.task = asyncio.create_task(self._run(plan, callers, inputs, observer))
        self.task.add_done_callback(lambda _: when_done(self))

    def cancel(self) -> None:
        self.is_cancelled = True
        self.task.cancel()

    async def _run(
        self, plan: GraphPlan, callers: Mapping[str, Caller], inputs: Inputs, observer: Observer
    ) -> None:
        if self.outcome is not None:
            return  # Its turn is done. Only the conditions and the edges are left to ask.
        node_id, rounds, item = self.visit.key
        numbers = "".join(f"@{number}" for number in rounds) + ("" if item is None else f"#{item}")
        current_visit.set(f"{current_visit.get()}/{node_id}{numbers}")
        self.has_started = True
        await observer.visit_started(node_id)
        await self.reporter.started()
        step = plan.functions.get(node_id)
        with StateLoan(self._context.states) as loan:
            # The wait for other calls is no part of this call, or of its timeout.
            states = await loan.take() if step and step.injected.models else {}
            await self._take_turn(plan, callers, inputs, states)
            if self._watch and isinstance(self.outcome, Turn):
                self._watch.finish()
                loan.keep()
        if isinstance(self.outcome, Turn):  # The scheduler saves any other outcome.
            await self._context.save()

    async def _take_turn(
        self, plan: GraphPlan, callers: Mapping[str, Caller], inputs: Inputs, states: StoredStates
    ) -> None:
        node_id = self.visit.node_id
        timeout = plan.nodes[node_id].timeout
        try:
            self._attempt = self._make_attempt(plan, callers, inputs, states)
            if timeout is None:
                self.outcome = await run_attempt(self._attempt, self.place, self._context)
            else:
                async with asyncio.timeout(timeout):
                    self.outcome = await run_attempt(self._attempt, self.place, self._context)
        except asyncio.CancelledError as error:
            if self.is_cancelled:
                raise
            self.outcome = Stop.cancelled_from_outside(node_id, error)
        except TimeoutError:
            self.outcome = Stop.failed(node_id, TimeoutError(f"it took over {timeout} seconds"))
        except Exception as error:
            self.outcome = Stop.failed(node_id, error)
        if self.is_cancelled and isinstance(self.outcome, Turn):  # It swallowed the cancellation.
            self.outcome = None

    def _make_attempt(
        self, plan: GraphPlan, callers: Mapping[str, Caller], inputs: Inputs, states: StoredStates
    ) -> Attempt:
        part, context, earlier = self.part, self._context, self.visit.open_turn
        if self._watch:
            step = plan.functions[part.id]
            call = inputs.function_call(part, step, self._item, context.request_data, states)
            key = key_from(*self._key_parts)
            keyed = partial(_call_with_key, key, callers.get(part.id, step.call), call)
            caller = partial(self._watch.call, keyed, context)
            return FunctionTurn(
                self.place, caller, step.types[part.id], earlier, context, self.reporter
            )
        if self.visit.item is None:
            view, earlier_runs = inputs.view(part), inputs.earlier_runs(part)
            sources = tuple(dict.fromkeys(visit.node_id for visit in inputs.on_edges(part)))
        else:
            view, earlier_runs, sources = inputs.item_view(part, self._item), 0, ()
            context = context._replace(map_items=(*context.map_items, (part.id, self._item)))
        start = TurnStart(
            self.place, earlier, context, self.reporter, earlier_runs, self._key_parts, sources
        )
        return context.participants[part.id].attempt(view, start)

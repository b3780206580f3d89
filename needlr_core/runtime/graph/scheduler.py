"""Runs a graph: each node starts as soon as its own edges are settled.

Visits report back through one first-in, first-out queue, and this class handles them one at a
time. That keeps a run deterministic, which a replay on Temporal needs.
"""

import asyncio
from collections import deque
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

from ...records import StopReason, Turn
from ...topology import links
from ..state.copying import copy_with
from ..state.cursor import NEW_TURN, Ledger, MapItems, OpenTurn, Visit, VisitKey
from ..state.run_state import GraphState
from ..state.transcript import entries_of, shared_among
from ..state.unfinished import LEFT_UNFINISHED, LOST_RACE, closed
from ..state.waiting import asks_to_repeat
from ..stop import ABRUPT, Stop, first_of
from ..turns.attempts import report_end
from ..turns.context import RunContext
from ..turns.engine import Observer
from .answer import answer_messages, answer_positions, as_output, missing_answer
from .functions import Caller
from .inputs import Inputs
from .plan import GraphPlan
from .progress import Part, Progress, VisitTable
from .routes import NO_CHOICE, RouteError, check_same_items, choose, digest_of, items_of
from .visit_order import VisitOrder
from .visits import VisitTask, place_of, watch_of


@dataclass
class _NodeWork:
    """The visits of a node that has started: one, or one for each item."""

    keys: list[VisitKey]
    limit: int
    unfinished: int = 0
    queued: deque[tuple[VisitKey, object]] = field(default_factory=deque)
    running: list[VisitTask] = field(default_factory=list)
    holds: dict[VisitKey, Stop] = field(default_factory=dict)
    """Why some of its visits can go no further in this call of a run function."""


class Scheduler:
    """The `Stepper` of a graph. Its one step runs as much of the graph as can run."""

    def __init__(
        self,
        plan: GraphPlan,
        callers: Mapping[str, Caller],
        state: GraphState,
        context: RunContext,
        observer: Observer,
    ) -> None:
        self._plan, self._callers = plan, callers
        self._state = state
        self._context = context
        self._observer = observer
        self._visits = VisitTable(state.cursor.visits)
        self._order = VisitOrder(plan)
        self._is_under_way = False
        self._maps = {(items.node_id, items.rounds): items for items in state.cursor.maps}
        self._progress = Progress(plan, state.cursor.winners)
        self._inputs = Inputs(plan, entries_of(state.history), state.cursor.prompt)
        self._work: dict[Part, _NodeWork] = {}
        self._has_room: list[Part] = []
        self._at_limit: set[Part] = set()
        self._racers_in_doubt: set[Part] = set()
        """No rival starts while these ask to repeat a function, as it might wait for ever."""
        self._running: dict[VisitTask, None] = {}
        self._done: asyncio.Queue[VisitTask] = asyncio.Queue()
        self._abrupt_stop: Stop | None = None
        self._last_state: GraphState | None = None
        for visit in state.cursor.visits:
            self._remind_later_rounds(visit)

    async def step(self) -> Stop:
        self._is_under_way = True
        try:
            self._start_ready_nodes()
            self._launch_visits()
            while self._running:
                await self._accept(await self._done.get())
                if self._abrupt_stop is None:
                    is_milestone = self._start_ready_nodes()
                    await self._observer.progressed(self._settled_state, is_milestone=is_milestone)
                    self._launch_visits()
        finally:
            await self._cancel_running()
            self._is_under_way = False
        return self._stop()

    @property
    def state(self) -> GraphState:
        """During the step it names no answer, which would take a pass over all the visits."""
        if not self._is_under_way:
            return self._last_state or self._settled_state()
        order = self._order
        order.update(self._visits.take_changes() | self._progress_of(self._running))
        state = GraphState(self._state.history, self._ledger_with(tuple(order.visits)))
        return state.with_known(tuple(order.turns), order.usage)

    def _progress_of(self, tasks: Iterable[VisitTask]) -> dict[VisitKey, Visit]:
        """Their visits as they stand. One that is done counts as finished, accepted or not."""
        return {
            task.visit.key: self._finished_visit(task, task.outcome)
            if isinstance(task.outcome, Turn)
            else copy_with(task.visit, open_turn=task.progress, turns=())
            for task in tasks
        }

    def _settled_state(self) -> GraphState:
        """The state without what the running visits have done so far.

        Those that may have changed a shared state stay in, or a resumed run would change it twice.
        """
        by_key = self._visits | self._progress_of(
            task
            for task in (self._running if self._context.states.stored else ())
            if isinstance(task.outcome, Turn) or task.part.id not in self._plan.functions
        )
        visits = tuple(by_key[key] for key in sorted(by_key, key=self._plan.position_of))
        answer_at = answer_positions(self._plan, visits, self._context.host.behaviours)
        return GraphState(self._state.history, self._ledger_with(visits), answer_at)

    def _ledger_with(self, visits: tuple[Visit, ...]) -> Ledger:
        return copy_with(
            self._state.cursor,
            visits=visits,
            winners=dict(self._progress.winners),
            counts=self._context.tally.counts,
            sessions=self._context.sessions_to_store,
            states=self._context.states_to_store,
            maps=tuple(self._maps[key] for key in sorted(self._maps)),
        )

    async def _cancel_running(self) -> None:
        """Cancel the visits under way, and keep their progress so that the graph can resume."""
        if not self._running:
            return
        for task in self._running:
            task.cancel()
        try:
            await asyncio.gather(*(task.task for task in self._running), return_exceptions=True)
        finally:
            for task in self._running:
                if isinstance(task.outcome, Turn):
                    await self._record_turn(task, task.outcome)
                else:
                    await self._record_stop(task, task.progress, None)
            self._running.clear()

    def _start_ready_nodes(self) -> bool:
        """Start the ready nodes, cancel those that lost a race, and say whether any started.

        In that order, so that a visit that the ledger has as finished is never cancelled.
        """
        ready = self._progress.ready
        started_any = bool(ready)
        while True:
            while ready:
                self._start_node(ready.popleft())
            if not (cancelled := self._progress.cancel_unneeded()):
                return started_any
            for part in cancelled:
                self._cancel_node(part)

    def _start_node(self, part: Part) -> None:
        node, rounds = self._plan.nodes[part.id], part.round.numbers
        only: VisitKey = (part.id, rounds, None)
        items: dict[VisitKey, object] = {only: None}
        if node.each:
            try:
                listed = self._items_of(part)
            except Exception as error:
                holds = {only: Stop.failed(f"The items of {part.id}", error)}
                self._work[part] = _NodeWork([], 0, holds=holds)
                return
            items = {(part.id, rounds, index): item for index, item in enumerate(listed)}
        work = self._work[part] = _NodeWork(list(items), node.each.limit if node.each else 1)
        for key, item in items.items():
            visit = self._visits.get(key) or self._repeated_visit(key, item)
            if visit and visit.choice:
                continue
            work.unfinished += 1
            if visit and self._waits_for_approval(part, visit):
                work.holds[key] = Stop(StopReason.AWAITING_APPROVAL)
            else:
                work.queued.append((key, item))
        self._has_room.append(part)
        self._finish_if_done(part)

    def _repeated_visit(self, key: VisitKey, item: object) -> Visit | None:
        """A visit that needs approval, if its function ran in an earlier try of a subworkflow."""
        node_id = key[0]
        if node_id not in self._context.tried_before or node_id not in self._plan.functions:
            return None
        visit = self._begin_visit(key, item)
        if watch := watch_of(self._plan, visit, item, self._context):
            visit = self._visits[key] = replace(visit, open_turn=watch.asking(NEW_TURN))
        return visit

    def _waits_for_approval(self, part: Part, visit: Visit) -> bool:
        if part.id in self._plan.functions and self._plan.nodes[part.id].node.is_repeatable:
            return False
        if part.id in self._plan.racers and asks_to_repeat(visit.open_turn):
            self._racers_in_doubt.add(part)
            return True
        return bool(visit.open_turn.undecided)

    def _items_of(self, part: Part) -> list[object]:
        (source,) = self._inputs.on_edges(part)
        assert source.turn is not None
        nodes, rounds = self._plan.nodes, part.round.numbers
        items = items_of(nodes[part.id], nodes[source.node_id], source.turn)
        if self._context.host.behaviours.guards_effects:
            now = MapItems(part.id, rounds, source.turn_id, digest_of(items))
            check_same_items(self._maps.setdefault((part.id, rounds), now), now.digest)
        return items

    def _finish_if_done(self, part: Part) -> None:
        if not self._work[part].unfinished:
            visits = [self._visits[key] for key in self._work.pop(part).keys]
            self._inputs.remember(part)
            self._progress.finish(part, visits)

    def _cancel_node(self, part: Part) -> None:
        work = self._work.pop(part, None)
        self._at_limit.discard(part)
        self._racers_in_doubt.discard(part)
        if work is None:
            return
        for task in work.running:
            task.cancel()
        running = {task.visit.key for task in work.running}  # These report back.
        for key in work.keys:
            if (visit := self._visits.get(key)) and visit.turn is None and key not in running:
                self._abandon(visit, visit.open_turn, LOST_RACE)

    def _abandon(self, visit: Visit, progress: OpenTurn, why: str) -> None:
        """Close a visit that will never finish. If it had no effect, only its tokens stay."""
        turns = closed(place_of(visit, self._context).turn(text="", error=why), progress)
        has_calls = any(turn.tool_calls for turn in turns)
        # If a subworkflow starts again, its turns tell which functions must ask first.
        may_repeat = self._context.within and (progress.is_in_doubt or len(turns) > 1)
        if (has_calls or may_repeat) and self._context.host.behaviours.guards_effects:
            turns = tuple(replace(turn, _incomplete=None) for turn in turns)
            visit = replace(visit, open_turn=NEW_TURN, turns=turns)
        else:
            visit = replace(visit, open_turn=OpenTurn(usage=progress.total_usage))
        self._visits[visit.key] = visit
        self._remind_later_rounds(visit)

    def _remind_later_rounds(self, visit: Visit) -> None:
        if visit.rounds and visit.turn and visit.turn.error:
            reminders = self._context.reminders.with_calls_of(visit.turns)
            self._context = self._context._replace(reminders=reminders)

    def _launch_visits(self) -> None:
        if self._at_limit:
            return
        parts, self._has_room = self._has_room, []
        for part in parts:
            work = self._work.get(part)
            while work and work.queued and len(work.running) < work.limit:
                if self._racers_in_doubt and not self._has_turn(work.queued[0][0]):
                    self._has_room.append(part)
                    break
                key, item = work.queued.popleft()
                if key not in self._visits:
                    self._visits[key] = self._begin_visit(key, item)
                    if links.taken is not None:
                        for kind, source in part.started_by():
                            links.take(self._plan.topology, kind, source, part.id)
                is_answer = part.id in self._plan.answer_from
                visit, run_id = self._visits[key], self._state.cursor.run_id
                task = VisitTask(part, visit, item, self._context, run_id, is_answer=is_answer)
                task.start(
                    self._plan, self._callers, self._inputs, self._observer, self._done.put_nowait
                )
                work.running.append(task)
                self._running[task] = None

    def _has_turn(self, key: VisitKey) -> bool:
        return key in self._visits and self._visits[key].turn is not None

    def _begin_visit(self, key: VisitKey, item: object) -> Visit:
        (node_id, rounds, index), within, digest = key, self._context.within, ""
        if index is not None and node_id not in self._plan.functions:
            digest = digest_of([within and within.item_digest, item])
        turn_id = self._context.tally.new_turn_id()
        return Visit(
            node_id=node_id, rounds=rounds, item=index, turn_id=turn_id, item_digest=digest
        )

    async def _accept(self, task: VisitTask) -> None:
        del self._running[task]
        part, outcome = task.part, task.outcome
        if task.is_cancelled:
            if isinstance(outcome, Turn):  # It was done before the cancellation reached it.
                await self._record_turn(task, outcome)
            else:
                why = LEFT_UNFINISHED if part in self._work else LOST_RACE
                self._abandon(task.visit, task.progress, why)
                await self._report_stop(task, None)
            return
        if outcome is None:  # It raised something that is no failure of a node, such as SystemExit.
            raise task.task.exception() or asyncio.CancelledError()
        work = self._work[part]
        work.running.remove(task)
        self._has_room.append(part)
        stop = await self._conclude(task, outcome)
        if stop is None:
            work.unfinished -= 1
            self._finish_if_done(part)
        elif stop.reason in ABRUPT:
            self._abrupt_stop = stop
            for other in self._running:
                other.cancel()
        else:
            work.holds[task.visit.key] = stop
            host = self._context.host
            if (
                stop.reason is StopReason.LIMIT or host.is_full()
            ) and host.behaviours.guards_effects:
                self._reach_limit(part, task.visit.key)

    def _reach_limit(self, part: Part, key: VisitKey) -> None:
        """Start nothing more. Of the items that did nothing before the limit, keep only one."""
        visit = self._visits[key]
        is_untouched = visit.open_turn == NEW_TURN and not visit.open_turn.usage._unpriced
        if part in self._at_limit and not visit.turns and is_untouched:
            del self._visits[key]
        self._at_limit.add(part)

    async def _conclude(self, task: VisitTask, outcome: Turn | Stop) -> Stop | None:
        """Record the visit. Returns None if it is done, or else why it is not."""
        if isinstance(outcome, Stop):
            return await self._fail_or_hold(task, task.progress, outcome)
        node_id, rounds, _ = task.visit.key
        try:
            choice = choose(self._plan, node_id, rounds, outcome, self._context.host.behaviours)
        except RouteError as error:  # The output is at fault, so a retry asks for a new one.
            return await self._fail_or_hold(
                task, task.without_output(), Stop.failed(node_id, error)
            )
        except Exception as error:  # The test is at fault, so a retry keeps the output.
            await self._record_turn(task, outcome)
            return Stop.failed(f"A test on an edge from {node_id}", error)
        visit = await self._record_turn(task, outcome)
        context = self._context
        stop = await context.conditions.check(outcome, context.tally, self._visits.so_far)
        if stop is None:
            self._visits[visit.key] = copy_with(visit, choice=choice)
        return stop

    async def _fail_or_hold(self, task: VisitTask, progress: OpenTurn, stop: Stop) -> Stop | None:
        if stop.failure is None or not self._plan.nodes[task.part.id].node.is_optional:
            await self._record_stop(task, progress, stop)
            if stop.reason not in ABRUPT:
                await self._context.save()
            return stop
        turns = closed(task.place.turn(text="", error=stop.failure.message), progress)
        visit = replace(task.visit, open_turn=NEW_TURN, turns=turns, choice=NO_CHOICE)
        self._visits[visit.key] = visit
        self._remind_later_rounds(visit)
        await report_end(turns[-1], task.reporter, self._context)
        await self._observer.visit_ended(task.part.id, None, stop.failure.error)
        await self._context.save()
        return None

    def _finished_visit(self, task: VisitTask, turn: Turn) -> Visit:
        visit, progress = task.visit, task.progress
        if visit.turn is not None:
            return visit
        messages, turns = progress.messages, (*progress.nested_turns, turn)
        is_shown_again = visit.rounds and visit.item is None
        if messages and not is_shown_again:
            is_answer = visit.node_id in self._plan.answer_from
            media = as_output(visit.node_id, "", messages) if is_answer else ()
            messages = (*shared_among(messages), *media)
        return copy_with(visit, open_turn=NEW_TURN, turns=turns, messages=messages)

    async def _record_turn(self, task: VisitTask, turn: Turn) -> Visit:
        visit = self._finished_visit(task, turn)
        if task.visit.turn is None:
            self._visits[visit.key] = visit
            self._remind_later_rounds(visit)
            await report_end(turn, task.reporter, self._context)
            await self._observer.visit_ended(visit.node_id, turn.text, None)
        return visit

    async def _record_stop(self, task: VisitTask, progress: OpenTurn, stop: Stop | None) -> None:
        self._visits[task.visit.key] = replace(task.visit, open_turn=progress, turns=())
        await self._report_stop(task, stop)

    async def _report_stop(self, task: VisitTask, stop: Stop | None) -> None:
        if task.has_started:
            await report_end(stop, task.reporter, self._context)
            error = stop.failure.error if stop and stop.failure else None
            await self._observer.visit_ended(task.part.id, None, error)

    def _stop(self) -> Stop:
        holds = {key: stop for work in self._work.values() for key, stop in work.holds.items()}
        if holds and self._abrupt_stop is None:
            in_order = sorted(holds, key=self._plan.position_of)
            return first_of(holds[key] for key in in_order)
        state = self._last_state = self.state
        if not (self._abrupt_stop and self._abrupt_stop.reason is StopReason.REFUSED):
            self._last_state = state.with_history(*answer_messages(state))
        return self._abrupt_stop or self._stop_at_the_end(state)

    def _stop_at_the_end(self, state: GraphState) -> Stop:
        tails = (tail for of_loop in self._plan.shape.tails.values() for tail in of_loop)
        last_visits = (visit for tail in tails for visit in self._progress.whole.visits_of(tail))
        if any(visit.choice and visit.choice.is_dead_end for visit in last_visits):
            return Stop(StopReason.MAX_ITERATIONS)
        stop = Stop.at_the_end(state.all_turns)
        needs_answer = self._context.host.behaviours.holds_back_unfinished_work
        if stop.reason is StopReason.COMPLETED and needs_answer and not state.answer_at:
            return missing_answer(self._plan, self._progress.whole) or stop
        return stop

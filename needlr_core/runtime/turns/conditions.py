"""Builds a workflow's stop conditions, and asks them."""

import asyncio
import inspect
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from copy import copy
from typing import NamedTuple, Self, cast

from ...decorators.marks import DeclaredCondition, agent_id_of, conditions_of
from ...decorators.wiring import Member
from ...errors import TopologyError
from ...records import StoppedBy, StopReason, Turn, Usage
from ...termination import AgentCondition, TerminationCondition, TerminationContext
from ...topology import links, rules
from ...topology.declarations import ClassRef, Site
from ...topology.diagnostics import diagnose
from ..stop import Stop
from ..values.value_type import output_type_of, read_output
from .tally import Tally

SoFar = Callable[[], tuple[Sequence[Turn], Usage]]
"""Gives the finished turns and the usage. Later turns may be added to that same sequence."""


class _ScopedCondition(NamedTuple):
    condition: TerminationCondition
    # The one agent whose turns it sees, or None for all.
    agent_id: str | None
    # Its position among the conditions that this agent declares.
    position: int = 0


class Conditions:
    """The conditions of one workflow: the declared ones top to bottom, then the given ones."""

    def __init__(
        self,
        members: Mapping[str, Member],
        given: Iterable[TerminationCondition],
        agent_ids: Collection[str],
        *,
        is_chat: bool,
        is_subworkflow: bool,
    ) -> None:
        self._is_subworkflow = is_subworkflow
        self._members = members
        self._is_chat = is_chat
        self._given = [
            _ScopedCondition(_checked(condition, agent_ids, None), None) for condition in given
        ]
        self._conditions = self._create()  # Now, so that wrong arguments fail before any run.
        self._used = False

    @property
    def has_declared(self) -> bool:
        """Whether a member of the workflow has a condition of its own."""
        return len(self._conditions) > len(self._given)

    @property
    def is_empty(self) -> bool:
        return not self._conditions

    def renew(self) -> None:
        """Give the next run new instances of the declared conditions, which may keep state."""
        if self._used:
            self._conditions = self._create()
        self._used = False

    def fresh_copy(self) -> Self:
        """A copy with its own instances of the declared conditions."""
        fresh = copy(self)
        fresh._conditions = self._create()
        return fresh

    async def check(self, turn: Turn, tally: Tally, so_far: SoFar | None = None) -> Stop | None:
        """Ask about a turn. `so_far` gives this workflow's turns, with it, and its usage."""
        if tally.price_failure:  # A retry starts here again, so the turn is kept.
            return tally.price_failure
        if turn.error:  # It has no output to ask about.
            return None
        self._used = True
        contexts: dict[bool, TerminationContext] = {}
        stop = None
        timeout = None
        try:
            for condition, agent_id, position in self._conditions:
                if agent_id not in (None, turn.agent_id) or (stop and agent_id):
                    continue
                # The given conditions belong to the outermost workflow, so they see the whole run.
                is_inner = self._is_subworkflow and agent_id is not None
                if is_inner not in contexts:
                    sees_own = is_inner or not self._is_subworkflow
                    turns, usage = so_far() if so_far and sees_own else (tally.turns, tally.usage)
                    contexts[is_inner] = self._context(turn, turns, usage)
                answer = condition.should_terminate(contexts[is_inner])
                if inspect.isawaitable(answer):
                    async with (timeout := asyncio.timeout_at(tally.deadline)):
                        answer = await answer
                if answer:
                    if links.taken is not None and agent_id:
                        links.taken.add(_link_of(self._members[agent_id], position))
                    cause = StoppedBy(agent_id=turn.agent_id, condition=_describe(condition))
                    stop = Stop(
                        StopReason.CONDITION, cause, ends_only_subworkflow=is_inner, after=turn
                    )
                    if not is_inner:  # Else the given conditions must still see this turn.
                        break
        except Exception as error:
            if timeout and timeout.expired():
                return tally.stop_at("seconds", turn.agent_id)
            return Stop.failed(f"A stop condition on the turn of {turn.agent_id}", error)
        return stop

    def _context(self, turn: Turn, turns: Sequence[Turn], usage: Usage) -> TerminationContext:
        member, count = self._members.get(turn.agent_id), len(turns)
        return TerminationContext(
            agent_id=turn.agent_id,
            text=turn.text,
            tool_calls=turn.tool_calls,
            turn_count=count,
            turns=lambda: (*(other for other in turns[:count] if other is not turn), turn),
            usage=usage,
            output=read_output(turn, output_type_of(member) if member else None),
            _turn=turn,
        )

    def _create(self) -> list[_ScopedCondition]:
        declared = [
            _ScopedCondition(create_condition(cls, mark), agent_id_of(cls), position)
            for cls in self._members.values()
            if isinstance(cls, type)
            for position, mark in enumerate(conditions_of(cls))
            if self._is_chat or not mark.chat_only
        ]
        return declared + self._given


def create_condition(cls: type, declared: DeclaredCondition) -> TerminationCondition:
    site = Site(ClassRef(cls.__module__, cls.__name__))
    try:
        condition = declared.create()
    except Exception as error:
        problem = f"cannot be built: {type(error).__name__}: {error}"
        raise _condition_error("a stop condition", problem, site) from error
    return _checked(condition, [agent_id_of(cls)], site)


def _link_of(cls: Member, position: int) -> links.Link:
    ref = ClassRef(cls.__module__, cls.__name__)
    return links.Link(links.LinkKind.CONDITION, ref, position=position)


def _checked(
    condition: object, agent_ids: Collection[str], site: Site | None
) -> TerminationCondition:
    if isinstance(condition, type):
        raise _condition_error(condition.__name__, "is a class, where an instance is needed", site)
    if not callable(getattr(condition, "should_terminate", None)):
        raise _condition_error(_describe(condition), "has no should_terminate method", site)
    if isinstance(condition, AgentCondition) and condition.agent_id not in (None, *agent_ids):
        problem = f"can never fire: it sees only the turns of {', '.join(agent_ids)}"
        raise _condition_error(_describe(condition), problem, site)
    return cast(TerminationCondition, condition)


def _condition_error(condition: str, problem: str, site: Site | None) -> TopologyError:
    found = diagnose(rules.BAD_CONDITION, site, condition=condition, problem=problem)
    return TopologyError([found])


def _describe(condition: object) -> str:
    text = str(condition)
    return type(condition).__name__ if text == object.__repr__(condition) else text

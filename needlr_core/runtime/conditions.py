"""Builds a workflow's stop conditions, and asks them."""

import inspect
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import NamedTuple, cast

from ..errors import TopologyError
from ..marks import DeclaredCondition, agent_id_of, conditions_of
from ..records import StoppedBy, StopReason, Turn, Usage
from ..termination import AgentCondition, TerminationCondition, TerminationContext
from ..topology import rules
from ..topology.declarations import ClassRef, Site
from ..topology.diagnostics import diagnose
from ..wiring import Member
from .ending import Stop
from .values import output_type_of, read_output


class _ScopedCondition(NamedTuple):
    condition: TerminationCondition
    # The one agent whose turns it sees, or None for all.
    agent_id: str | None


class Conditions:
    """The conditions of one workflow: the declared ones top to bottom, then the given ones."""

    def __init__(
        self,
        members: Mapping[str, Member],
        given: Iterable[TerminationCondition],
        agent_ids: Collection[str],
        *,
        is_chat: bool,
    ) -> None:
        self._members = members
        self._is_chat = is_chat
        self._given = [_ScopedCondition(_checked(each, agent_ids, None), None) for each in given]
        self._conditions = self._create()  # Now, so that wrong arguments fail before any run.
        self._used = False

    def renew(self) -> None:
        """Give the next run new instances of the declared conditions, which may keep state."""
        if self._used:
            self._conditions = self._create()
        self._used = False

    async def check(
        self, turn: Turn, so_far: Callable[[], tuple[tuple[Turn, ...], Usage]]
    ) -> Stop | None:
        """Ask about a turn. `so_far` gives the run's turns, ending with this one, and its usage."""
        self._used = True
        watching = [
            each for each, agent_id in self._conditions if agent_id in (None, turn.agent_id)
        ]
        if not watching:
            return None
        turns, usage = so_far()
        member = self._members.get(turn.agent_id)
        try:
            context = TerminationContext(
                agent_id=turn.agent_id,
                text=turn.text,
                tool_calls=turn.tool_calls,
                turn_count=len(turns),
                turns=turns,
                usage=usage,
                output=read_output(turn, output_type_of(member) if member else None),
            )
            for condition in watching:
                answer = condition.should_terminate(context)
                if await answer if inspect.isawaitable(answer) else answer:
                    cause = StoppedBy(agent_id=turn.agent_id, condition=_describe(condition))
                    return Stop(StopReason.CONDITION, cause)
        except Exception as error:
            return Stop.failed(f"A stop condition on the turn of {turn.agent_id}", error)
        return None

    def _create(self) -> list[_ScopedCondition]:
        declared = [
            _ScopedCondition(create_condition(cls, each), agent_id_of(cls))
            for cls in self._members.values()
            if isinstance(cls, type)
            for each in conditions_of(cls)
            if self._is_chat or not each.chat_only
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

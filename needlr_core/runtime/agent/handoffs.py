"""The tools with which a model passes the conversation on."""

import re
from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping
from functools import lru_cache
from itertools import count

from agent_framework import (
    FunctionInvocationContext,
    FunctionMiddleware,
    FunctionTool,
    Message,
    MiddlewareTermination,
)

from ...topology.naming import agent_stem
from .. import maf_internals
from ..messages import calls_and_results

TARGET_PROPERTY = "needlr_handoff_to"

# Providers allow tool names of `[A-Za-z0-9_-]`, 64 at most. The rest is room for a number.
_NAME_LENGTH = 58


class Handoffs:
    """One agent's handoff tools, given each target's id and the reason to show the model."""

    def __init__(self, reasons: Mapping[str, str | None], taken: Collection[str] = ()) -> None:
        self._taken = taken
        self.targets: dict[str, str] = {}
        self.tools: list[FunctionTool] = []
        for target, reason in reasons.items():
            name = self._free_name(target)
            self.targets[name] = target
            self.tools.append(_handoff_tool(name, target, reason))

    def _free_name(self, target: str) -> str:
        stem = re.sub("[^a-z0-9]+", "_", agent_stem(target)).strip("_") or "agent"
        name = f"handoff_to_{stem}"[:_NAME_LENGTH]
        names = (name if number == 1 else f"{name}_{number}" for number in count(1))
        return next(name for name in names if name not in self.targets and name not in self._taken)


@lru_cache(maxsize=1024)
def _handoff_tool(name: str, target: str, reason: str | None) -> FunctionTool:
    async def hand_off() -> None:
        """A tool needs a function. This one never runs, because `HandoffCatcher` answers."""

    return FunctionTool(
        name=name,
        description=f"Pass the conversation to {target}." + (f" {reason}" if reason else ""),
        func=hand_off,
        input_model={"type": "object", "properties": {}},
        additional_properties={TARGET_PROPERTY: target},
    )


class HandoffCatcher(FunctionMiddleware):
    """Answers the handoff calls of one turn, and ends the turn without asking the model again."""

    def __init__(self, handoffs: Handoffs) -> None:
        self._targets = handoffs.targets
        self._caught: set[tuple[str | None, str | None]] = set()

    async def process(
        self, context: FunctionInvocationContext, call_next: Callable[[], Awaitable[None]]
    ) -> None:
        name = context.function.name
        if name not in self._targets:
            return await call_next()
        context.result = (
            "Ignored: only the first handoff counts."
            if self._caught
            else f"Passed the conversation to {self._targets[name]}."
        )
        self._caught.add((maf_internals.call_id_of(context), name))
        raise MiddlewareTermination

    def target(self, messages: Iterable[Message]) -> str | None:
        """The target of the first handoff that the agent's own middleware let through."""
        for call, _ in calls_and_results(messages) if self._caught else ():
            if (call.call_id, call.name) in self._caught:
                return self._targets[call.name or ""]
        return None

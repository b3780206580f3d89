"""The tools with which a model passes the conversation on, or asks a delegate."""

import re
from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping
from functools import lru_cache
from itertools import count
from typing import NamedTuple

from agent_framework import (
    FunctionInvocationContext,
    FunctionMiddleware,
    FunctionTool,
    Message,
    MiddlewareTermination,
)
from pydantic import BaseModel

from ...topology.naming import agent_stem
from .. import maf_internals
from ..provider.output_schema import Schema, with_root_in_place, wrapped
from ..state.messages import calls_and_results

HANDOFF_PROPERTY = "needlr_handoff_to"
DELEGATE_PROPERTY = "needlr_delegate_to"

# Providers allow tool names of `[A-Za-z0-9_-]`, 64 at most. The rest is room for a number.
_NAME_LENGTH = 58


class Offer(NamedTuple):
    """What the model is told about a target."""

    reason: str | None
    with_note: bool = False
    model: type[BaseModel] | None = None
    """What a delegate is asked with, in place of a task."""


class TargetTools:
    """One tool for each target of an agent. Middleware answers their calls."""

    def __init__(self) -> None:
        self.targets: dict[str, str] = {}
        """The target's id for each tool name."""
        self.tools: list[FunctionTool] = []
        self.models: dict[str, type[BaseModel]] = {}
        """For each delegate that is asked with a model, by its id, that model."""

    @classmethod
    def handoffs(cls, offers: Mapping[str, Offer], taken: Collection[str]) -> "TargetTools":
        return cls()._with(offers, "handoff_to", taken, _handoff_tool)

    @classmethod
    def delegates(cls, offers: Mapping[str, Offer], taken: Collection[str]) -> "TargetTools":
        return cls()._with(offers, "ask", taken, _delegation_tool)

    def _with(
        self,
        offers: Mapping[str, Offer],
        prefix: str,
        taken: Collection[str],
        make: Callable[[str, str, Offer], FunctionTool],
    ) -> "TargetTools":
        for target, offer in offers.items():
            stem = re.sub("[^a-z0-9]+", "_", agent_stem(target)).strip("_") or "agent"
            first = f"{prefix}_{stem}"[:_NAME_LENGTH]
            names = (first if number == 1 else f"{first}_{number}" for number in count(1))
            name = next(free for free in names if free not in self.targets and free not in taken)
            self.targets[name] = target
            if offer.model:
                self.models[target] = offer.model
            self.tools.append(make(name, target, offer))
        return self


NO_TARGETS = TargetTools()


@lru_cache(maxsize=1024)
def _handoff_tool(name: str, target: str, offer: Offer) -> FunctionTool:
    note = {"note": f"What {target} needs to know to go on."} if offer.with_note else {}
    description = f"Pass the conversation to {target}."
    return _tool(name, description, offer, _schema_of_texts(note), {HANDOFF_PROPERTY: target})


@lru_cache(maxsize=1024)
def _delegation_tool(name: str, target: str, offer: Offer) -> FunctionTool:
    task = {"task": f"All that {target} needs to know. It does not see this conversation."}
    schema = _schema_of_model(offer.model) if offer.model else _schema_of_texts(task)
    description = f"Give {target} a task, and get the answer."
    return _tool(name, description, offer, schema, {DELEGATE_PROPERTY: target})


@lru_cache(maxsize=1024)
def is_wrapped(model: type[BaseModel]) -> bool:
    """Whether a tool takes the model as its argument `value`, because it has no fields."""
    return "properties" not in with_root_in_place(model.model_json_schema())


def _schema_of_model(model: type[BaseModel]) -> Schema:
    schema = with_root_in_place(model.model_json_schema())
    return wrapped(schema) if is_wrapped(model) else schema


def _schema_of_texts(texts: Mapping[str, str]) -> Schema:
    parameters = {key: {"type": "string", "description": text} for key, text in texts.items()}
    schema = {"type": "object", "properties": parameters}
    return {**schema, "required": list(texts)} if texts else schema


def _tool(
    name: str, description: str, offer: Offer, schema: Schema, properties: dict[str, str]
) -> FunctionTool:
    async def never_runs(**_: object) -> None:
        """A tool must have a function."""

    return FunctionTool(
        name=name,
        description=f"{description} {offer.reason}" if offer.reason else description,
        func=never_runs,
        input_model=schema,
        additional_properties=properties,
    )


class Handoff(NamedTuple):
    target: str
    note: str | None


class HandoffCatcher(FunctionMiddleware):
    """Answers the handoff calls of one turn, and ends the turn without asking the model again."""

    def __init__(self, handoffs: TargetTools) -> None:
        self._targets = handoffs.targets
        self._caught: dict[tuple[str | None, str | None], Handoff] = {}

    async def process(
        self, context: FunctionInvocationContext, call_next: Callable[[], Awaitable[None]]
    ) -> None:
        name = context.function.name
        if name not in self._targets:
            return await call_next()
        note = None
        if "note" in context.function.parameters().get("required", ()):
            note = dict(context.arguments).get("note")
            if not isinstance(note, str) or not note.strip():
                context.result = "Error: write a note for this handoff."
                return None
        context.result = (
            "Ignored: only the first handoff counts."
            if self._caught
            else f"Passed the conversation to {self._targets[name]}."
        )
        self._caught[maf_internals.call_id_of(context), name] = Handoff(self._targets[name], note)
        raise MiddlewareTermination

    def handoff(self, messages: Iterable[Message]) -> Handoff | None:
        """The first handoff that the agent's own middleware let through."""
        if not self._caught:
            return None
        calls = (call for call, _ in calls_and_results(messages))
        caught = (self._caught.get((call.call_id, call.name)) for call in calls)
        return next(filter(None, caught), None)

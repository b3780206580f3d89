"""A whole workflow that takes one turn of another."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import dropwhile, takewhile
from typing import Any

from agent_framework import Message
from pydantic import BaseModel

from ..errors import NeedlrError
from ..records import StopReason, Turn
from .graph.answer import as_output
from .graph.graph import Graph
from .result import State, answering_turn, joined_text
from .state.cursor import InnerRun, OpenTurn
from .state.messages import media_in
from .state.transcript import CONTINUE, as_said, without_label
from .state.unfinished import LEFT_UNFINISHED, unfinished_in
from .stop import ABRUPT, RESUMABLE, Stop
from .turns.context import Participant, TurnStart
from .turns.engine import NO_OBSERVER, Engine, Stepper
from .turns.idempotency import key_from
from .turns.output_guard import OutputGuard
from .values.reply_json import json_in
from .values.value_type import ValueType, is_model, value_type


@dataclass
class Subworkflow:
    engine: Engine
    output_from: str | None
    output_type: ValueType | None

    def attempt(self, view: list[Message], start: TurnStart, /) -> "SubworkflowTurn":
        return SubworkflowTurn(self, view, start)


def engines_in(engine: Engine, path: str = "") -> Iterator[tuple[str, Engine]]:
    """The engine and those nested in it, each with the ids that lead to it, such as "Sub/"."""
    yield path, engine
    for agent_id, participant in engine.participants.items():
        if isinstance(participant, Subworkflow):
            yield from engines_in(participant.engine, f"{path}{agent_id}/")


def graphs_in(engine: Engine) -> Iterator[tuple[str, Graph]]:
    """The graphs among `engines_in`."""
    return ((path, inner) for path, inner in engines_in(engine) if isinstance(inner, Graph))


def participants_in(engine: Engine) -> Iterator[tuple[str, Participant]]:
    """The participants at every depth, with their ids."""
    for _, inner in engines_in(engine):
        yield from inner.participants.items()


class SubworkflowTurn:
    prompt = ()
    secret_holders = ()

    def __init__(self, subworkflow: Subworkflow, view: list[Message], start: TurnStart) -> None:
        self._subworkflow = subworkflow
        self._view = [
            as_said(message)
            for message in view
            if message.role != "user" or CONTINUE not in message.additional_properties
        ]
        self._start = start
        self._progress = start.earlier
        self._stepper: Stepper | None = None

    @property
    def progress(self) -> OpenTurn:
        if self._stepper is None:
            return self._progress
        state, earlier = self._stepper.state, self._start.earlier
        return replace(
            earlier,
            inner=InnerRun(state.history, state.all_turns, state.usage, state.cursor),
            started_at=earlier.started_at or self._began,
            duration=earlier.duration
            + (self._start.context.host.now() - self._began).total_seconds(),
        )

    async def run(self) -> Turn | Stop:
        place, earlier, outer = self._start.place, self._start.earlier, self._start.context
        engine, self._began = self._subworkflow.engine, outer.host.now()
        # Several items of a map may run this subworkflow at once, each with its own conditions.
        context = outer._replace(
            participants=engine.participants,
            conditions=engine.conditions.fresh_copy(),
            topology=engine.topology,
            reminders=outer.reminders.with_calls_of(earlier.earlier_tries),
            tried_before=outer.tried_before | {turn.agent_id for turn in earlier.earlier_tries},
            within=place,
        )
        stepper = self._stepper = engine.stepper(self._first_state(), context, NO_OBSERVER)
        try:
            while (stop := await stepper.step()) is None:
                pass
        finally:
            self._progress, self._stepper = self.progress, None
        state = stepper.state
        ends_whole_run = stop.reason in ABRUPT and not stop.ends_only_subworkflow
        if stop.reason in RESUMABLE or ends_whole_run:
            return stop
        try:
            turn = await self._finished_turn(state, stop)
        except Exception:  # The run is over and gave no output, so a retry starts again.
            self._progress = self._with_unfinished_turns(state).started_again()
            raise
        self._progress = self._with_unfinished_turns(state)
        return turn

    def _with_unfinished_turns(self, state: State) -> OpenTurn:
        """The progress, with the turns that a condition cut short after their tools had run."""
        caller = self._start.place.turn(text="", error=LEFT_UNFINISHED)
        unfinished = unfinished_in(state.cursor, caller)
        inner = InnerRun(state.history, (*state.all_turns, *unfinished), state.usage, state.cursor)
        return replace(self.progress, inner=inner)

    def _first_state(self) -> State:
        engine, inner = self._subworkflow.engine, self._start.earlier.inner
        if inner is not None:
            return engine.resume(inner.history, inner.turns, inner.cursor)
        # Each try of a turn, also from a checkpoint, has the same idempotency keys.
        parts = self._start.key_parts
        run_id = key_from(key_from(*parts)) if parts else None
        return engine.begin(tuple(self._view), self._prompt(), run_id=run_id)

    def _prompt(self) -> tuple[Message, ...]:
        """The messages of the outer run since this subworkflow last spoke, or else all of them."""
        this_run = self._view[self._start.earlier_runs :]
        new = takewhile(lambda message: message.role == "user", reversed(this_run))
        prompt = tuple(new)[::-1] or tuple(this_run)
        model = self._subworkflow.engine.message_type
        if model and self._start.context.host.behaviours.gives_models_to_subworkflows:
            if len(sources := self._start.sources) > 1:
                raise NeedlrError(
                    f"its graph takes one {model.__name__}, but it got the outputs of "
                    f"{' and '.join(sources)}. Join them in one node before it."
                )
            return (_as_model(prompt, model),)
        return prompt

    async def _finished_turn(self, state: State, stop: Stop) -> Turn:
        place = self._start.place
        if why := self._why_unfinished(state, stop):
            error = f"{place.agent_id} did not finish: {why}"
            return self._turn(text="", error=error, _incomplete=why)
        sources = self._sources_of_output(state, stop)
        text, output = self._text_and_output(sources)
        if guard := OutputGuard.of_turn(place, self._start.context):
            text, output = await guard.pass_output(text, output, self._subworkflow.output_type)
        said = as_output(place.agent_id, text, self._messages_of(sources, state))
        self._progress = replace(self.progress, messages=said)
        await self._start.reporter.said(text)
        shortfall = stop.shortfall(is_endless=self._subworkflow.engine.is_endless)
        return self._turn(text=text, _output=output, _incomplete=shortfall)

    def _turn(self, **outcome: Any) -> Turn:
        return self._start.place.turn(
            usage=self.progress.usage_beside_nested_turns,
            started_at=self.progress.started_at,
            duration=self.progress.duration,
            **outcome,
        )

    def _why_unfinished(self, state: State, stop: Stop) -> str | None:
        """Why the workflow gives no output. None if it has done its work."""
        engine = self._subworkflow.engine
        if not self._start.context.host.behaviours.holds_back_unfinished_work:
            return None
        if stop.reason is StopReason.MAX_ITERATIONS:
            if engine.is_endless and engine.conditions.has_declared:
                return "none of its stop conditions matched"
            return stop.shortfall(is_endless=engine.is_endless)
        last = state.all_turns[-1] if state.answer_at is None else None
        if last and last.error and stop.reason is StopReason.INCOMPLETE:
            return last.error  # A conversation ends at a member that did not finish.
        if state.answer_at != ():  # It is a conversation, or a graph with an answer.
            return None
        has_other_source = self._subworkflow.output_from or self._nested_stopper(stop)
        if stop.reason is StopReason.INCOMPLETE or (stop.after and not has_other_source):
            return "its graph has no answer"
        return None

    def _nested_stopper(self, stop: Stop) -> Turn | None:
        """A turn that stopped the workflow from inside a member. It answers, as in a result."""
        turn, own_id = stop.after, self._start.place.agent_id
        return turn if turn and turn.parent != own_id and turn.text.strip() else None

    def _sources_of_output(self, state: State, stop: Stop) -> list[Turn]:
        own_id, member = self._start.place.agent_id, self._subworkflow.output_from
        turns = state.all_turns
        if member is None and (stopper := self._nested_stopper(stop)):
            return [stopper]
        if member is None and state.answer_at is not None:
            return [turns[position] for position in state.answer_at]
        turn = answering_turn(turns, [member] if member else [], parent=own_id)
        if member and turn is None:
            raise NeedlrError(f"it ended as {stop.reason}, and {member} had given no output")
        return [turn] if turn else []

    def _text_and_output(self, sources: list[Turn]) -> tuple[str, str | None]:
        text = joined_text(sources)
        if (output_type := self._subworkflow.output_type) is None:
            return text, None
        if len(sources) > 1:
            names = ", ".join(dict.fromkeys(turn.agent_id for turn in sources))
            raise NeedlrError(
                f"its Returns takes one output, but its graph's answer has {len(sources)}, from "
                f"{names}. Join them in one node, or choose one with answer=True or output_from."
            )
        output = sources[0]._output if sources else None
        # A function that returns a `str` has given text, just as an agent does.
        if output and not output.startswith('"'):
            output_type.load(output)
            return text or output, output
        if output_type.annotation is str:
            output = output or output_type.store(text)
            return output, output
        unwraps_json = self._start.context.host.behaviours.unwraps_json
        found = output_type.as_json(json_in(text) if unwraps_json else text)
        return text if is_model(output_type.annotation) else found, output_type.store_reply(found)

    def _messages_of(self, sources: list[Turn], state: State) -> list[Message]:
        """The last messages of those turns' authors. A graph's history has only its answer."""
        authors = {turn.agent_id for turn in sources}
        if state.speaker and self._subworkflow.output_from is None:
            authors.add(state.speaker)  # The last turn may have an image and no text.
        own = reversed(state.history[len(self._view) :])
        latest = dropwhile(lambda message: message.author_name not in authors, own)
        return list(takewhile(lambda message: message.author_name in authors, latest))[::-1]


def _as_model(prompt: tuple[Message, ...], model: type[BaseModel]) -> Message:
    """The latest text, as JSON of the model. An earlier one would ignore what was said since."""
    *earlier, latest = [said for said in prompt if said.text.strip()] or [Message("user", [])]
    author, name = latest.author_name, model.__name__
    if (text := _json_of(latest, model)) is None:
        raise NeedlrError(
            f"its graph takes the model {name}, but the latest message, from "
            f"{author or 'the user'}, is not one. Put a member that returns {name} just before "
            "it, or make it a delegate."
        )
    if earlier and earlier[-1].author_name == author and _json_of(earlier[-1], model):
        raise NeedlrError(
            f"its graph takes one {name}, but {author or 'the user'} gave several. "
            "Join them in one node, or map it over them with each()."
        )
    return Message("user", [text, *media_in([latest])])


def _json_of(message: Message, model: type[BaseModel]) -> str | None:
    text = json_in(without_label(message))
    try:
        value_type(model).load(text)
    except ValueError:
        return None
    return text

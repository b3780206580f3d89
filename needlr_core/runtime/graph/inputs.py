"""What a node gets: an agent's view, or a function's arguments."""

import json
from collections.abc import Iterable, Mapping, Sequence
from copy import deepcopy
from typing import Any

from agent_framework import Message

from ...topology.graph_terms import FilledBy, Join
from ..state.cursor import StoredStates, Visit, VisitKey
from ..state.transcript import TranscriptEntry, ending_on_user, labelled, shared_results, view_of
from ..values.value_type import is_model, text_of_data, value_type
from .functions import FunctionCall, FunctionStep, Parameter, StoredOutput
from .plan import GraphPlan
from .progress import Part


class Inputs:
    """Builds the inputs of the visits of one run."""

    def __init__(
        self, plan: GraphPlan, transcript: Sequence[TranscriptEntry], prompt: Sequence[Message]
    ) -> None:
        self._plan = plan
        self._transcript = transcript
        self._prompt = prompt
        self._earlier_rounds: dict[str, list[Part]] = {}
        self._heard: dict[VisitKey, list[Message]] = {}

    def remember(self, finished: Part) -> None:
        if finished.round.loop and not self._plan.nodes[finished.id].each:
            self._earlier_rounds.setdefault(finished.id, []).append(finished)

    def on_edges(self, part: Part) -> list[Visit]:
        """The visits whose outputs arrive on the taken edges, in the order of `after`."""
        entry = part.round.loop if part.round.loop and part.id == part.round.scope else part
        sources = [edge.source for edge in entry.edges if edge.source in entry.taken]
        return _with_outputs(part, sources)

    def view(self, part: Part) -> list[Message]:
        """The messages that an agent is shown. Each round adds to those of the round before."""
        view = self._conversation(part)
        shown: set[VisitKey] = set()
        for round_part in [*self._earlier_rounds.get(part.id, ()), part]:
            for visit in [*self.on_edges(round_part), *self._beside_edges(round_part)]:
                if visit.key not in shown and visit.node_id != part.id:
                    shown.add(visit.key)
                    view += self._as_heard(visit)
            view += (message for visit in round_part.visits for message in visit.messages)
        return ending_on_user(view)

    def earlier_runs(self, part: Part) -> int:
        """How many messages at the start of `view` are from earlier runs."""
        if self._plan.nodes[part.id].node.previous_only:
            return 0
        earlier = self._transcript[: len(self._transcript) - len(self._prompt)]
        return sum(entry.speaker == part.id or entry.for_others is not None for entry in earlier)

    def item_view(self, part: Part, item: object) -> list[Message]:
        text = item if isinstance(item, str) else text_of_data(item)
        view = [Message("user", [text])] if text.strip() else []
        for visit in self._beside_edges(part):
            view += self._as_heard(visit)
        return ending_on_user(view)

    def function_call(
        self,
        part: Part,
        step: FunctionStep,
        item: object,
        request_data: Mapping[str, Any],
        states: StoredStates,
    ) -> FunctionCall:
        outputs: dict[str, StoredOutput | list[StoredOutput]] = {}
        values: dict[str, object] = {}
        for parameter in step.parameters:
            name = parameter.name
            if parameter.source is not None:
                stored = self._stored(_with_outputs(part, [parameter.source]))
                outputs[name] = stored[0] if parameter.filled_by is FilledBy.OUTPUT_OF else stored
            elif parameter.filled_by is FilledBy.SENT_BACK:
                outputs[name] = self._stored(part.round.sent_back)
            elif parameter.filled_by is FilledBy.INPUT:
                if self._plan.nodes[part.id].each:
                    values[name] = deepcopy(item)
                elif not self._plan.shape.incoming[part.id]:
                    values[name] = self._message_for(parameter)
                else:
                    outputs[name] = self._edge_argument(part)
        return FunctionCall(outputs, values, step.injected.data_in(request_data), states)

    def _conversation(self, part: Part) -> list[Message]:
        if not self._plan.nodes[part.id].node.previous_only:
            return view_of(self._transcript, part.id)
        if self._plan.shape.incoming[part.id]:
            return []
        return view_of(self._transcript[len(self._transcript) - len(self._prompt) :], part.id)

    def _as_heard(self, visit: Visit) -> list[Message]:
        """The same messages for every reader, so that they are made and quoted once."""
        if visit.key not in self._heard:
            text = visit.turn.text if visit.turn else ""
            said = [labelled(visit.node_id, text)] if text.strip() else []
            self._heard[visit.key] = [*shared_results(visit.messages), *said]
        return self._heard[visit.key]

    def _beside_edges(self, part: Part) -> list[Visit]:
        sent_back = part.round.sent_back if part.id == part.round.scope else []
        sees = self._plan.nodes[part.id].node.sees
        return _with_outputs(part, sees) + sent_back if sees else sent_back

    def _edge_argument(self, part: Part) -> StoredOutput | list[StoredOutput]:
        plan, stored = self._plan, self._stored(self.on_edges(part))
        has_one_source = (
            len(plan.shape.incoming[part.id]) == 1 or plan.nodes[part.id].node.join is Join.RACE
        )
        if has_one_source and stored and not plan.nodes[stored[0].node_id].each:
            return stored[0]
        return stored

    def _stored(self, visits: Iterable[Visit]) -> list[StoredOutput]:
        """The visits' outputs. An agent with no `Returns` gives its text, even if that is JSON."""
        return [
            StoredOutput(visit.node_id, turn._output or "")
            if self._plan.nodes[visit.node_id].output_type
            else StoredOutput(visit.node_id, json.dumps(turn.text))
            for visit in visits
            if (turn := visit.turn)
        ]

    def _message_for(self, parameter: Parameter) -> object:
        if parameter.annotation == list[Message]:
            return deepcopy(list(self._prompt))
        if parameter.annotation is Message:
            contents = [content for message in self._prompt for content in message.contents]
            return Message("user", deepcopy(contents))
        text = "\n".join(filter(None, (message.text for message in self._prompt)))
        return (
            value_type(parameter.annotation).load(text) if is_model(parameter.annotation) else text
        )


def _with_outputs(reader: Part, node_ids: Iterable[str]) -> list[Visit]:
    visits = (visit for node_id in node_ids for visit in reader.round.visits_of(node_id))
    return [visit for visit in visits if visit.turn and visit.turn.error is None]

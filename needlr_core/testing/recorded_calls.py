"""The model calls of a recording. The messages that requests start with are kept only once."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from ..records import OMIT_DEFAULT
from .recorded_forms import RecordedReply, RecordedRequest


@dataclass(frozen=True)
class Opening:
    """The first `messages` messages of the request of an earlier call. Calls count from 0."""

    call: int
    messages: int


@dataclass(frozen=True, kw_only=True)
class RecordedCall:
    continues: Opening | None = field(default=None, metadata=OMIT_DEFAULT)
    request: RecordedRequest
    """It has only the messages that follow those of `continues`."""
    reply: RecordedReply


RequestKey = tuple[str, str, tuple[str, ...], Opening | None]


class RecordedCalls:
    """The calls in their order. Their messages form a tree, in which each node is an `Opening`."""

    def __init__(self) -> None:
        self.calls: list[RecordedCall] = []
        self._children: dict[tuple[Opening | None, str], Opening] = {}
        self._last_messages: dict[Opening, tuple[Opening | None, dict[str, Any]]] = {}
        self._replies: dict[RequestKey, list[RecordedReply]] = {}

    def add(self, call: RecordedCall) -> None:
        """Keep the call, without the messages that an earlier request also starts with."""
        if call.continues and call.continues not in self._last_messages:
            raise ValueError(f"call {len(self.calls)} continues messages that no earlier call has")
        shared, own = self._split(call.request, call.continues)
        opening = shared
        for message in own:
            longer = Opening(len(self.calls), (opening.messages if opening else 0) + 1)
            self._children[opening, _text_of(message)] = longer
            self._last_messages[longer] = opening, message
            opening = longer
        self._replies.setdefault(_key_of(call.request, opening), []).append(call.reply)
        request = replace(call.request, messages=own)
        self.calls.append(RecordedCall(continues=shared, request=request, reply=call.reply))

    def replies_to(self, request: RecordedRequest) -> tuple[RequestKey, list[RecordedReply]]:
        """The key that equal requests share, and their replies in the recorded order."""
        opening, unknown = self._split(request, None)
        key = _key_of(request, opening)
        return key, [] if unknown else self._replies.get(key, [])

    def requests(self) -> Iterator[RecordedRequest]:
        """Each request, with all its messages."""
        for call in self.calls:
            opening, earlier = call.continues, []
            while opening:
                opening, message = self._last_messages[opening]
                earlier.append(message)
            yield replace(call.request, messages=(*reversed(earlier), *call.request.messages))

    def _split(
        self, request: RecordedRequest, opening: Opening | None
    ) -> tuple[Opening | None, tuple[dict[str, Any], ...]]:
        """The longest known start of the messages that follow `opening`, and the rest of them."""
        for position, message in enumerate(request.messages):
            if (longer := self._children.get((opening, _text_of(message)))) is None:
                return opening, request.messages[position:]
            opening = longer
        return opening, ()


def _key_of(request: RecordedRequest, messages: Opening | None) -> RequestKey:
    return request.agent, request.instructions, request.tools, messages


def _text_of(message: dict[str, Any]) -> str:
    return json.dumps(message, sort_keys=True, default=str)

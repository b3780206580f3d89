"""A recording: its model calls with their replies, and the file that holds them."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from difflib import SequenceMatcher, unified_diff
from itertools import islice
from os import SEEK_END
from pathlib import Path
from threading import Lock
from typing import Any, Self

from ..atomic import replace_files
from ..errors import FormatError
from ..records import OMIT_DEFAULT
from ..runtime.state import codec
from ..runtime.values.exact_json import MAX_LEVELS, has_more_levels
from .recorded_forms import RecordedReply, RecordedRequest
from .replies import ScriptError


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


FORMAT = 2
_MOST_LEVELS = 2 * MAX_LEVELS  # A call's arguments, and room for what holds them.
# The text around the calls, as `json.dumps` would indent it.
_HEAD = b'{\n  "format": %d,\n  "calls": [\n' % FORMAT
_TAIL = b"\n  ]\n}\n"


@dataclass(frozen=True)
class _StoredRecording:
    calls: tuple[RecordedCall, ...]


class Recording:
    """The calls of one file. `old` is the content that the file gets back after a failure."""

    def __init__(self, path: Path, old: bytes | None = None) -> None:
        self._failed_path: Path | None = None
        self._path = path
        self._old = old
        self._recorded = RecordedCalls()
        self._uses: Counter[RequestKey] = Counter()
        self._runs_under_way = 0
        self._written_calls = 0
        self._written_bytes: int | None = None
        self._lock = Lock()

    @classmethod
    def new(cls, path: Path) -> Self:
        """An empty recording, which is to replace the file."""
        return cls(path, path.read_bytes() if path.is_file() else None)

    @classmethod
    def resumable(cls, path: Path, *, resumes: bool) -> Self:
        """A recording that a later process can add to, even after a failure.

        A failed run leaves an old file as it was. So its calls wait in a second file beside it.
        """
        failed_path = path.with_name(f"{path.name}.failed")
        if resumes and failed_path.is_file():
            recording = cls.new(path)
            recording._recorded = cls.read(failed_path)._recorded
        else:
            recording = cls.read(path) if resumes and path.exists() else cls.new(path)
        recording._failed_path = failed_path
        return recording

    @classmethod
    def read(cls, path: Path) -> Self:
        recording, what = cls(path), f"recording ({path})"
        try:
            text = path.read_text(encoding="utf-8-sig")
            if has_more_levels(text, _MOST_LEVELS):
                raise ValueError(f"it has more than {_MOST_LEVELS} levels")
            data = json.loads(text)
        except FileNotFoundError:
            raise FileNotFoundError(f"There is no recording at {path}. Record one first.") from None
        except ValueError as error:
            raise FormatError(f"This {what} is not valid JSON: {error}") from error
        if isinstance(data, dict) and "stop_reason" in data:
            raise FormatError(f"{path} is no recording. It is the saved result of a run.")
        with codec.reading(data, what, FORMAT):
            for call in codec.load(_StoredRecording, data).calls:
                call.reply.to_response()  # Find damage now, and not in the middle of a run.
                recording._recorded.add(call)
        return recording

    def reply_to(self, request: RecordedRequest) -> RecordedReply:
        """Equal requests get their replies in the recorded order, and then from the start again."""
        key, replies = self._recorded.replies_to(request)
        if not replies:
            raise ScriptError(self._why_no_reply(request))
        with self._lock:
            position = self._uses[key] % len(replies)
            self._uses[key] += 1
        return replies[position]

    def add(self, request: RecordedRequest, reply: RecordedReply) -> None:
        """Write the call at once, unless that would replace an old recording during a run."""
        with self._lock:
            self._recorded.add(RecordedCall(request=request, reply=reply))
            if self._old is None or not self._runs_under_way:
                self._write()

    @contextmanager
    def during_run(self) -> Iterator[None]:
        """An old recording is replaced only when the run has ended without an error."""
        with self._lock:
            self._runs_under_way += 1
        try:
            yield
        except BaseException:
            self.keep_old()
            raise
        else:
            with self._lock:
                self._write()
        finally:
            with self._lock:
                self._runs_under_way -= 1

    def keep_old(self) -> None:
        """Give the file its old content back, if an earlier run or call has replaced that."""
        with self._lock:
            if self._old is not None and self._failed_path:
                content = _HEAD + _in_file(self._recorded.calls) + _TAIL
                replace_files({self._failed_path: content}, private=True)
            if self._old is not None and self._written_calls:
                replace_files({self._path: self._old}, private=True)
                self._written_calls, self._written_bytes = 0, None

    def _write(self) -> None:
        calls = self._recorded.calls
        if not (unwritten := calls[self._written_calls :]):
            return
        expected, self._written_bytes = self._written_bytes, None
        if self._path.is_file() and self._path.stat().st_size == expected:
            with self._path.open("r+b") as file:
                file.seek(-len(_TAIL), SEEK_END)
                file.write(b",\n" + _in_file(unwritten) + _TAIL)
        else:  # It is the first write, a write has failed, or something else changed the file.
            self._path.parent.mkdir(parents=True, exist_ok=True)
            replace_files({self._path: _HEAD + _in_file(calls) + _TAIL}, private=True)
        self._written_calls, self._written_bytes = len(calls), self._path.stat().st_size
        if self._failed_path:
            self._failed_path.unlink(missing_ok=True)

    def _why_no_reply(self, request: RecordedRequest) -> str:
        problem = f"{self._path} has no reply for this request of {request.agent or 'an agent'}."
        if not self._recorded.calls:
            return f"{problem} It is empty."
        shown = difference(request, self._recorded.requests())
        return f"{problem} Record it again, or remove the difference with `normalize`.\n{shown}"


def _in_file(calls: Iterable[RecordedCall]) -> bytes:
    texts = (
        json.dumps(codec.dump(call), indent=2, ensure_ascii=False, default=str) for call in calls
    )
    text = "    " + ",\n".join(texts).replace("\n", "\n    ")
    return text.encode(errors="backslashreplace")  # That is also JSON's form of a lone surrogate.


_MOST_LINES = 60
# An error's text has a limit. So a long text is shown in pieces, and only those near a change.
_PIECE = re.compile(r".{1,100}?(?:\\n|\. |$)|.{1,100}", re.MULTILINE)


def difference(request: RecordedRequest, recorded: Iterable[RecordedRequest]) -> str:
    """A unified diff. The agent's own requests are preferred."""
    recorded, lines = list(recorded), _lines_of(request)
    candidates = [other for other in recorded if other.agent == request.agent] or recorded
    nearest = max(
        map(_lines_of, candidates),
        key=lambda other: SequenceMatcher(None, other, lines).quick_ratio(),
    )
    diff = unified_diff(nearest, lines, "the nearest recorded request", "this request", lineterm="")
    return "\n".join(islice(diff, _MOST_LINES))


def _lines_of(request: RecordedRequest) -> list[str]:
    return _PIECE.findall(json.dumps(asdict(request), indent=2, ensure_ascii=False, default=str))

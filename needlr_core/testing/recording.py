"""The file of a recording: each model call with its reply."""

import json
from collections import Counter
from dataclasses import dataclass
from difflib import SequenceMatcher, unified_diff
from itertools import islice
from os import SEEK_END
from pathlib import Path
from threading import Lock
from typing import Self

from ..atomic import replace_files
from ..errors import FormatError
from ..runtime.state import codec
from .recorded_forms import RecordedReply, RecordedRequest
from .replies import ScriptError

FORMAT = 1
_MOST_DIFF_LINES = 60
# The text around the calls, as `json.dumps` would indent it.
_HEAD = b'{\n  "format": %d,\n  "calls": [\n' % FORMAT
_TAIL = b"\n  ]\n}\n"


@dataclass(frozen=True)
class _Call:
    request: RecordedRequest
    reply: RecordedReply


@dataclass(frozen=True)
class _StoredRecording:
    calls: tuple[_Call, ...]


class Recording:
    """A new one is empty. It replaces its file only when it gets its first reply."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._calls: list[_Call] = []
        self._written_bytes: int | None = None
        self._replies: dict[str, list[RecordedReply]] = {}
        self._uses: Counter[str] = Counter()
        self._lock = Lock()

    @classmethod
    def read(cls, path: Path) -> Self:
        recording, what = cls(path), f"recording ({path})"
        try:
            data = json.loads(path.read_bytes())
        except FileNotFoundError:
            raise FileNotFoundError(f"There is no recording at {path}. Record one first.") from None
        except (ValueError, RecursionError) as error:
            raise FormatError(f"This {what} is not valid JSON: {error}") from error
        with codec.reading(data, what, FORMAT):
            recording._calls += codec.load(_StoredRecording, data).calls
            for call in recording._calls:
                call.reply.to_response()  # Find damage now, and not in the middle of a run.
                recording._replies.setdefault(_key_of(call.request), []).append(call.reply)
        return recording

    def add(self, request: RecordedRequest, reply: RecordedReply) -> None:
        """The file is complete after each call, as nothing says when a recording is over."""
        with self._lock:
            self._calls.append(call := _Call(request, reply))
            expected, self._written_bytes = self._written_bytes, None
            if self._path.is_file() and self._path.stat().st_size == expected:
                self._append(call)
            else:  # It is the first call, a write has failed, or something else changed the file.
                self._write_all()
            self._written_bytes = self._path.stat().st_size

    def _append(self, call: _Call) -> None:
        addition = b",\n" + _in_file(call) + _TAIL
        with self._path.open("r+b") as file:
            file.seek(-len(_TAIL), SEEK_END)
            file.write(addition)

    def _write_all(self) -> None:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        data = _HEAD + b",\n".join(map(_in_file, self._calls)) + _TAIL
        replace_files({self._path: data}, private=True)

    def reply_to(self, request: RecordedRequest) -> RecordedReply:
        """Equal requests get their replies in the recorded order, and then from the start again."""
        key = _key_of(request)
        if not (replies := self._replies.get(key)):
            raise ScriptError(self._difference(request))
        with self._lock:
            position = self._uses[key] % len(replies)
            self._uses[key] += 1
        return replies[position]

    def _difference(self, request: RecordedRequest) -> str:
        problem = f"{self._path} has no reply for this request of {request.agent or 'an agent'}."
        recorded = [call.request for call in self._calls]
        candidates = [each for each in recorded if each.agent == request.agent] or recorded
        if not candidates:
            return f"{problem} It is empty."
        lines = _as_json(request, sort_keys=False).splitlines()
        nearest = max(
            (_as_json(each, sort_keys=False).splitlines() for each in candidates),
            key=lambda each: SequenceMatcher(None, each, lines).ratio(),
        )
        diff = unified_diff(
            nearest, lines, "the nearest recorded request", "this request", lineterm=""
        )
        shown = "\n".join(islice(diff, _MOST_DIFF_LINES))
        return f"{problem} Record it again, or remove the difference with `normalize`.\n{shown}"


def _in_file(call: _Call) -> bytes:
    text = "    " + _as_json(call, sort_keys=False).replace("\n", "\n    ")
    return text.encode(errors="backslashreplace")  # That is also JSON's form of a lone surrogate.


def _key_of(request: RecordedRequest) -> str:
    return _as_json(request, sort_keys=True)


def _as_json(value: object, *, sort_keys: bool) -> str:
    return json.dumps(
        codec.dump(value), indent=2, ensure_ascii=False, sort_keys=sort_keys, default=str
    )

"""The file of a recording: each model call with its reply."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from os import SEEK_END
from pathlib import Path
from threading import Lock
from typing import Self

from ..atomic import replace_files
from ..errors import FormatError
from ..runtime.state import codec
from ..runtime.values.exact_json import MAX_LEVELS, has_more_levels
from .recorded_calls import RecordedCall, RecordedCalls, RequestKey
from .recorded_forms import RecordedReply, RecordedRequest
from .replies import ScriptError
from .request_diff import difference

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

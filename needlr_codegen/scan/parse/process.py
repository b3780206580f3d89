"""Parses in a child process, because libcst can crash or run out of memory on a bad file.

`worker.py` is the child's program. It writes `READY`, and then the parent sends batches: marshalled
lists of a file's bytes and whether positions are wanted. For each file, the child writes one line
of JSON: `["answer", data]` or `["refusal", the arguments of a ParseError]`. It reads a whole batch
before it writes, so the two never wait for each other on full pipes.

A `ProcessPoolExecutor` cannot do this job. It cannot tell which file crashed it, its child outlives
a killed parent, and the child shares the standard output that an editor's server speaks on.
"""

import atexit
import json
import marshal
import os
import subprocess
import sys
import threading
from collections import deque
from contextlib import suppress
from functools import cache
from pathlib import Path
from queue import SimpleQueue
from typing import Any, Self

from needlr_core.topology import rules

from .text import ParseError

READY = b"needlr parser ready\n"

# libcst needs up to 350 MB for each MB of source.
MAX_BYTES = 2_000_000
MAX_SECONDS = 30

# The child must run this copy of the tool, even if the parent found it by changing `sys.path`.
_PROGRAM = f"""
import gc, signal, sys
signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl+C is for the parent to handle.
gc.set_threshold(100_000)  # Frequent collections would slow the import and the parsing.
if sys.argv[1] not in sys.path:
    sys.path.insert(0, sys.argv[1])
sys.path += sys.argv[2:]
from {__package__}.worker import main
main()
"""


class Request:
    """One file that was given to the parser."""

    def __init__(self, data: bytes, positions: bool) -> None:
        self.data, self.positions = data, positions
        self._reply: bytes | ParseError = b""
        self._is_answered = threading.Event()

    def answer(self, reply: bytes | ParseError) -> None:
        self._reply = reply
        self._is_answered.set()

    def result(self) -> Any:
        """Wait for the summary or the positions, as JSON data, or raise `ParseError`."""
        self._is_answered.wait()
        if isinstance(self._reply, ParseError):
            raise self._reply
        kind, value = json.loads(self._reply)
        if kind == "refusal":
            raise ParseError(*value)
        return value


class ParserProcess:
    """Parses files in one child process, which imports libcst once. Any thread may use it.

    The child starts with the first request, and again after a crash or a `close`. It shares no
    standard stream with its parent, and it ends when its parent does.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._sender: _Sender | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def submit(self, data: bytes, *, positions: bool = False) -> Request:
        """Begin to parse a file, and return at once."""
        request = Request(data, positions)
        if len(data) > MAX_BYTES:
            limit = f"{MAX_BYTES // 1_000_000} MB"
            request.answer(_refusal(f"has {len(data):,} bytes, and the limit is {limit}"))
            return request
        with self._lock:
            # A forked copy of this process has no sending thread.
            if self._sender is None or not self._sender.is_alive():
                self._sender = _Sender()
                self._sender.start()
                atexit.register(self.close)
            self._sender.requests.put(request)
        return request

    def close(self) -> None:
        """End the child now. The requests that it has not answered are refused."""
        with self._lock:
            if self._sender is not None and self._sender.is_alive():
                self._sender.stop()
            self._sender = None
            atexit.unregister(self.close)


@cache
def shared_parser() -> ParserProcess:
    """The parser of all callers that bring none of their own."""
    return ParserProcess()


class _Sender(threading.Thread):
    """Owns the child: sends it all the waiting requests as one batch, and reads the replies."""

    def __init__(self) -> None:
        super().__init__(name="needlr-parser", daemon=True)
        self.requests: SimpleQueue[Request | None] = SimpleQueue()
        self._child: subprocess.Popen[bytes] | None = None
        self._is_stopping = False

    def stop(self) -> None:
        self._is_stopping = True
        self.requests.put(None)
        if child := self._child:
            with suppress(OSError):
                child.kill()
        self.join()

    def run(self) -> None:
        waiting: deque[Request] = deque()
        while not self._is_stopping or not self.requests.empty():
            while not (waiting or self._is_stopping) or not self.requests.empty():
                if request := self.requests.get():
                    waiting.append(request)
            try:
                if not self._is_stopping:
                    self._exchange(waiting)
            except Exception as error:  # Whatever it is, nobody may be left waiting.
                self._end_child()
                while waiting:
                    why = f"was not read, as the parser process cannot run: {error}"
                    waiting.popleft().answer(_refusal(why))
        for request in waiting:
            request.answer(_refusal("was not read, as the parser process was closed"))
        self._end_child()

    def _exchange(self, waiting: deque[Request]) -> None:
        """Answer the requests in order, up to and including one that ends the child."""
        if self._child is None or self._child.poll() is not None:
            self._start_child()
        assert self._child is not None
        assert self._child.stdin is not None
        assert self._child.stdout is not None
        batch = [(request.data, request.positions) for request in waiting]
        marshal.dump(batch, self._child.stdin)
        self._child.stdin.flush()
        while waiting:
            reply = self._child.stdout.readline()
            if reply.startswith(b"[") and reply.endswith(b"\n"):
                waiting.popleft().answer(reply)
                continue
            self._end_child()
            if not self._is_stopping:
                waiting.popleft().answer(_refusal(_why_it_ended(reply)))
            return

    def _start_child(self) -> None:
        self._end_child()
        paths = [str(Path(__file__).parents[3]), *filter(os.path.isabs, map(str, sys.path))]
        self._child = subprocess.Popen(
            # -P keeps the user's folder off the path, where a `json.py` of theirs would be run.
            [sys.executable, "-P", "-c", _PROGRAM, *paths],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            bufsize=1 << 16,
        )
        last = b"it ended at once"
        for line in self._child.stdout or ():
            if line == READY:
                return
            last = line.strip() or last
        raise OSError(last.decode(errors="replace"))

    def _end_child(self) -> None:
        child, self._child = self._child, None
        if child is not None:
            # Leaving the block closes the pipes and waits for the child.
            with suppress(OSError), child:
                child.kill()


def _why_it_ended(last_words: bytes) -> str:
    if last_words.startswith(b"Timeout"):  # `faulthandler` wrote this.
        return f"takes the parser longer than its limit of {MAX_SECONDS} seconds"
    return "crashed the parser: it may be too large for this machine's memory limit"


def _refusal(problem: str) -> ParseError:
    return ParseError(rules.TOO_COMPLEX.code, problem)

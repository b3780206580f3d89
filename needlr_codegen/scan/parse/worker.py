"""The program of the parser process. It ends when its parent closes the pipes, or dies."""

import faulthandler
import gc
import json
import marshal
import os
import signal
import sys
import threading
from typing import BinaryIO

from needlr_core.topology import rules

from .errors import ParseError
from .nesting import check_nesting
from .protocol import MAX_SECONDS, READY
from .text import decode

# libcst recurses in native code, so a stack that is too small is a segfault.
_STACK_BYTES = 64 << 20
_FRAMES = 50_000


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl+C is for the parent to handle.
    gc.set_threshold(100_000)  # Frequent collections would slow the import and the parsing.
    sys.setrecursionlimit(_FRAMES)
    threading.stack_size(_STACK_BYTES)
    thread = threading.Thread(target=_serve)
    thread.start()
    thread.join()


def _serve() -> None:
    from .parser import analyse  # libcst takes long to load, so `main` prepares for it first.

    gc.freeze()
    os.chdir(os.path.abspath(os.sep))  # Windows cannot remove a folder that a process is in.
    replies = _take_output()
    _write(replies, b"\n" + READY)
    requests = os.fdopen(0, "rb")
    while requests.peek(1):
        for data, positions in marshal.load(requests):
            # Unlike a Python thread, this timer can end the process while native code is running.
            faulthandler.dump_traceback_later(MAX_SECONDS, exit=True, file=replies)
            try:
                text = decode(data)
                check_nesting(text)
                reply = json.dumps(["answer", analyse(text, positions=positions)])
            except ParseError as error:
                reply = json.dumps(["refusal", error.args])
            except MemoryError:
                return
            except BaseException as error:  # A panic in libcst's native code is no `Exception`.
                problem = f"made the parser fail with {type(error).__name__}: {error}"
                reply = json.dumps(["refusal", [rules.TOO_COMPLEX.code, problem]])
            faulthandler.cancel_dump_traceback_later()
            _write(replies, f"{reply}\n".encode())


def _take_output() -> BinaryIO:
    """The pipe to the parent. From now on, nothing that a library prints can get into it."""
    sys.stdout.flush()
    replies = os.fdopen(os.dup(1), "wb")
    with open(os.devnull, "wb") as nowhere:
        os.dup2(nowhere.fileno(), 1)
        os.dup2(nowhere.fileno(), 2)
    return replies


def _write(replies: BinaryIO, line: bytes) -> None:
    replies.write(line)
    replies.flush()

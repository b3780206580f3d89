"""The parser process: it turns each file into a summary, or finds the positions of its syntax.

It ends when its parent closes the pipes, or dies.
"""

import ast
import faulthandler
import gc
import json
import marshal
import os
import re
import sys
import threading
import warnings
from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from typing import Any, BinaryIO

import libcst as cst
from libcst.metadata import CodePosition, MetadataWrapper, PositionProvider

from needlr_core.topology import rules

from .nesting import check_nesting
from .process import MAX_SECONDS, READY
from .text import ParseError, decode
from .walker import Walker

# libcst recurses in native code, so a stack that is too small is a segfault.
_STACK_BYTES = 64 << 20
_FRAMES = 50_000


def main() -> None:
    sys.setrecursionlimit(_FRAMES)
    threading.stack_size(_STACK_BYTES)
    thread = threading.Thread(target=_serve)
    thread.start()
    thread.join()


def _serve() -> None:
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
                reply = json.dumps(["answer", _analyse(text, positions=positions)])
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


# libcst checks each node as it is made. The checks are meant for trees that a program builds, and
# they refuse valid source, such as `else(lambda: 0)` or two t-strings side by side.
cst.CSTNode.__post_init__ = lambda self: None  # type: ignore[method-assign]


def _analyse(text: str, *, positions: bool) -> Any:
    """The file's summary, or with `positions`, the start and end of each of its nodes."""
    walker = Walker()
    try:
        with warnings.catch_warnings(action="ignore"):  # The user's strings may have bad escapes.
            module = _parse(text)
            summary = walker.summarize(module)
        return _positions_of(walker.nodes, module, text) if positions else summary
    except Exception as error:
        if not _began_with_recursion(error):
            raise
        raise ParseError(rules.TOO_COMPLEX.code, "is nested too deeply for this Python") from None


def _began_with_recursion(error: BaseException | None) -> bool:
    """Whether the stack ran out first. libcst may raise another error as it unwinds."""
    while error is not None and not isinstance(error, RecursionError):
        error = error.__context__
    return error is not None


def _parse(text: str) -> cst.Module:
    try:
        return cst.parse_module(text if text.endswith("\n") else f"{text}\n")
    except cst.ParserSyntaxError as error:
        raise _explain(text, error.message.splitlines()[0], error.raw_line) from None
    except (SyntaxError, ValueError, cst.CSTLogicError) as error:
        raise _explain(text, str(error), 1) from None


def _explain(text: str, problem: str, line: int) -> ParseError:
    """Prefer Python's own account of a syntax error, which is clearer and better placed."""
    try:
        ast.parse(text)
    except SyntaxError as error:
        return ParseError(rules.SYNTAX.code, error.msg, error.lineno or 1, error.offset or 1)
    except (ValueError, RecursionError, MemoryError):
        return ParseError(rules.SYNTAX.code, problem, line)
    problem = f"is valid Python that the parser cannot read: {problem}"
    return ParseError(rules.TOO_COMPLEX.code, problem, line)


# A line and a column, both counted from 1.
_Position = tuple[int, int]
_VISIBLE = re.compile(r"[^\s\\]")


def _positions_of(
    nodes: Iterable[cst.CSTNode], module: cst.Module, text: str
) -> list[tuple[int, int, int, int]]:
    """The line and column of each node's start, and of its end.

    libcst counts in the text that it would print. That can lack some of the file's white space,
    such as a form feed or a line continuation. Then the visible characters show the real place.
    """
    ranges = MetadataWrapper(module, unsafe_skip_copy=True).resolve(PositionProvider)
    spans = [(_position(ranges[node].start), _position(ranges[node].end)) for node in nodes]
    printed = module.code
    if printed.rstrip() == text.rstrip():
        return [(*start, *end) for start, end in spans]
    if _VISIBLE.findall(printed) != _VISIBLE.findall(text):
        raise ParseError(rules.TOO_COMPLEX.code, "has text that the parser does not keep")
    counted, real = _visible_positions(printed), _visible_positions(text)
    found = []
    for start, (line, column) in spans:
        last_line, last_column = real[bisect_right(counted, (line, column - 1)) - 1]
        found.append((*real[bisect_left(counted, start)], last_line, last_column + 1))
    return found


def _position(position: CodePosition) -> _Position:
    return position.line, position.column + 1


def _visible_positions(text: str) -> list[_Position]:
    return [
        (number, character.end())
        for number, line in enumerate(text.split("\n"), 1)
        for character in _VISIBLE.finditer(line)
    ]

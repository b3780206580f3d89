"""Parses one file with libcst. Only the parser process imports this."""

import warnings
from typing import Any

import libcst as cst

from needlr_core.topology import rules

from .errors import ParseError
from .positions import positions_of
from .walker import Walker

# libcst checks each node as it is made. The checks are meant for trees that a program builds, and
# they refuse valid source, such as `else(lambda: 0)` or two t-strings side by side.
cst.CSTNode.__post_init__ = lambda self: None  # type: ignore[method-assign]


def analyse(text: str, *, positions: bool) -> Any:
    """The file's summary, or with `positions`, the start and end of each of its nodes.

    It needs the large stack that `worker.py` gives it.
    """
    try:
        return _analyse(text, positions)
    except Exception as error:
        if not _began_with_recursion(error):
            raise
        raise ParseError(rules.TOO_COMPLEX.code, "is nested too deeply for this Python") from None


def _began_with_recursion(error: BaseException | None) -> bool:
    """Python 3.12 has a fixed limit on native calls, and libcst may fail again as it unwinds."""
    while error is not None and not isinstance(error, RecursionError):
        error = error.__context__
    return error is not None


def _analyse(text: str, positions: bool) -> Any:
    walker = Walker()
    with warnings.catch_warnings(action="ignore"):  # The user's strings may have invalid escapes.
        module = _parse(text)
        summary = walker.summarize(module)
    return positions_of(walker.nodes, module, text) if positions else summary


def _parse(text: str) -> cst.Module:
    try:
        return cst.parse_module(text if text.endswith("\n") else f"{text}\n")
    except cst.ParserSyntaxError as error:
        raise _explain(text, error.message.splitlines()[0], error.raw_line) from None
    except (SyntaxError, ValueError, cst.CSTLogicError) as error:
        raise _explain(text, str(error), 1) from None


def _explain(text: str, problem: str, line: int) -> ParseError:
    """Prefer Python's own account of a syntax error, which is clearer and better placed."""
    import ast

    try:
        ast.parse(text)
    except SyntaxError as error:
        return ParseError(rules.SYNTAX.code, error.msg, error.lineno or 1, error.offset or 1)
    except (ValueError, RecursionError, MemoryError):
        return ParseError(rules.SYNTAX.code, problem, line)
    problem = f"is valid Python that the parser cannot read: {problem}"
    return ParseError(rules.TOO_COMPLEX.code, problem, line)

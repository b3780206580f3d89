"""Checks a file before parsing, because libcst can crash or run out of memory on a bad one."""

import json
import sys
from typing import Any

from needlr_core.topology import rules

from .errors import ParseError
from .nesting import check_nesting
from .text import decode

MAX_BYTES = 2_000_000
# libcst needs up to 350 MB for each MB of source, and kills the process if it cannot get them.
# So a file above this size is parsed in a child process.
_IN_PROCESS_BYTES = 100_000
_SECONDS = 30


def analyse_safely(data: bytes, *, positions: bool = False) -> Any:
    """Call `parser.analyse`, or raise `ParseError` if the file is beyond the limits."""
    if len(data) > MAX_BYTES:
        problem = f"has {len(data):,} bytes, and the limit is {MAX_BYTES // 1_000_000} MB"
        raise ParseError(rules.TOO_COMPLEX.code, problem)
    text = decode(data)
    check_nesting(text)
    if len(data) > _IN_PROCESS_BYTES:
        return _in_own_process(text, positions)
    from .parser import analyse  # Loads libcst, which a cached run never needs.

    return analyse(text, positions=positions)


def _in_own_process(text: str, positions: bool) -> Any:
    import subprocess

    # -P keeps the user's folder off the path, where a `json.py` of theirs would be run.
    command = [sys.executable, "-P", "-m", f"{__package__}.parser"]
    request = json.dumps([text, positions]).encode()
    try:
        done = subprocess.run(
            command, input=request, capture_output=True, timeout=_SECONDS, check=True
        )
    except subprocess.TimeoutExpired:
        problem = f"takes the parser longer than its limit of {_SECONDS} seconds"
        raise ParseError(rules.TOO_COMPLEX.code, problem) from None
    except (subprocess.CalledProcessError, OSError):
        problem = "is too large for the parser within this machine's memory limit"
        raise ParseError(rules.TOO_COMPLEX.code, problem) from None
    reply = json.loads(done.stdout)
    if "error" in reply:
        raise ParseError(*reply["error"])
    return reply["answer"]

"""Asks the person at the terminal. Ctrl+D raises `EOFError`."""

import io
import json
import sys
from contextlib import suppress

import click

from needlr_core import ApprovalRequest, Approve, Deny, Question
from needlr_core.controls import Decision

from .. import escaping
from ..trace import words
from .display import call_text


def prepare_input() -> None:
    if isinstance(sys.stdin, io.TextIOWrapper):
        sys.stdin.reconfigure(errors="replace")
    with suppress(ImportError):  # Windows has none.
        import readline  # noqa: F401 - importing it changes `input`


def _drop_typed_keys() -> None:
    """What was typed or pasted before the person saw a call must not approve it."""
    if sys.platform == "win32":
        import msvcrt

        while msvcrt.kbhit():
            msvcrt.getwch()
    elif sys.stdin.isatty():
        import termios

        termios.tcflush(sys.stdin, termios.TCIFLUSH)


def request_line(request: ApprovalRequest) -> str:
    call = call_text(request.tool_name, request.arguments)
    return f"{escaping.terminal(request.agent_id)} wants to call {call}"


def question_lines(question: Question) -> str:
    lines = [f"  {line}" for line in escaping.safe_text(question.text).split("\n")]
    return "\n".join([f"A question for {escaping.terminal(question.agent_id)}:", *lines])


def ask_decision(request: ApprovalRequest) -> Decision:
    _drop_typed_keys()
    click.secho(request_line(request), bold=True)
    while True:
        match input("Approve? [y]es, [n]o, [e]dit: ").strip().lower():
            case "y" | "yes":
                return True
            case "n" | "no":
                reason = input("Reason for the model (Enter for none): ").strip()
                return Deny(reason) if reason else False
            case "e" | "edit":
                changes = _ask_changes(request)
                edited = call_text(request.tool_name, request.arguments | changes)
                if input(f"Call {edited}? [y]es, [n]o: ").strip().lower() in ("y", "yes"):
                    return Approve(arguments=changes)
                click.secho(request_line(request), bold=True)


def _ask_changes(request: ApprovalRequest) -> dict[str, object]:
    click.echo("Type a new value, or press Enter to keep the old one.")
    changes: dict[str, object] = {}
    for name, old in request.arguments.items():
        if typed := input(escaping.terminal(f"  {name} [{words.value(old)}]: ")).strip():
            changes[name] = _typed_value(typed, old)
    return changes


def _typed_value(typed: str, old: object) -> object:
    """Text needs no quotes, and stays text even if it looks like a number. The rest is JSON."""
    if isinstance(old, str) and not typed.startswith('"'):
        return typed
    try:
        return json.loads(typed)
    except ValueError:
        return typed


def ask_answer(question: Question) -> str:
    click.secho(question_lines(question), bold=True)
    while not (answer := input("Answer: ").strip()):
        pass
    return answer


def ask_message(*, can_retry: bool) -> str | None:
    """The next message of a chat, or None to try the last run again."""
    if can_retry:
        click.echo("Press Enter to try again, or type a new message.")
    while not (message := input("> ").strip()) and not can_retry:
        pass
    return message or None

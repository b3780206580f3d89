"""Where the command keeps its run: in files, or in a conversation of a store."""

import asyncio
import os
import shlex
from collections.abc import AsyncGenerator, Mapping, Sequence
from contextlib import aclosing
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

import click

from needlr_core import (
    FormatError,
    NeedlrError,
    RunEvent,
    RunFinished,
    WorkflowResult,
    WorkflowRunError,
    stream_workflow,
)
from needlr_core.atomic import replace_files
from needlr_core.runtime.run.declared_workflow import DeclaredWorkflow
from needlr_core.runtime.run.owner import Run

from ..escaping import safe_text, terminal
from ..project.store import Address
from .failures import CannotStartError

if TYPE_CHECKING:
    from needlr_core.store import Conversation


class Keeper(Protocol):
    """Runs a workflow from the latest result, and saves it as it goes."""

    result: WorkflowResult | None
    """The latest one, however the last call ended."""
    resume_options: str | None
    """What to type to go on in a later command. None if nothing is saved."""

    def events(
        self, workflow: DeclaredWorkflow, request_data: Mapping[str, str], **arguments: Any
    ) -> AsyncGenerator[RunEvent, None]: ...


class FileKeeper:
    """Writes the result to each of the files. There may be none."""

    def __init__(self, paths: Sequence[Path], previous: WorkflowResult | None) -> None:
        self.result = previous
        self.resume_options = f"--resume {shlex.quote(str(paths[0]))}" if paths else None
        self._paths = paths

    async def events(
        self, workflow: DeclaredWorkflow, request_data: Mapping[str, str], **arguments: Any
    ) -> AsyncGenerator[RunEvent, None]:
        run = Run(workflow, request_data, streams=True, save=self.keep if self._paths else None)
        await run.begin(previous=self.result, **arguments)
        try:
            async with aclosing(run.events()) as events:
                async for event in events:
                    yield event
        finally:
            await self.keep(run.result or run.snapshot())

    async def keep(self, result: WorkflowResult) -> None:
        self.result = result
        for path in self._paths:
            try:
                path.parent.mkdir(parents=True, exist_ok=True)
                replace_files({path: f"{result.to_json()}\n".encode()}, private=True)
            except OSError as error:
                problem = f"Cannot write {path}: {error.strerror}."
                raise click.ClickException(safe_text(problem)) from None


class ConversationKeeper:
    """Leaves the saving to the store."""

    def __init__(
        self, conversation: "Conversation", address: Address, previous: WorkflowResult | None
    ) -> None:
        self.result = previous
        # Not `--store`, whose URL may hold a password.
        named = {"--conversation": address.id, "--owner": address.owner, "--tenant": address.tenant}
        self.resume_options: str | None = terminal(
            " ".join(f"{option} {shlex.quote(text)}" for option, text in named.items() if text)
        )
        self._conversation = conversation

    async def events(
        self, workflow: DeclaredWorkflow, request_data: Mapping[str, str], **arguments: Any
    ) -> AsyncGenerator[RunEvent, None]:
        stream = stream_workflow(
            workflow,
            conversation=self._conversation,
            function_invocation_kwargs=request_data,
            **arguments,
        )
        try:
            async with aclosing(stream) as events:
                async for event in events:
                    if isinstance(event, RunFinished):
                        self.result = event.result
                    yield event
        except WorkflowRunError as error:
            self.result = error.result
            raise
        except NeedlrError as error:
            if isinstance(error, ValueError):  # The call was refused.
                raise
            raise click.ClickException(safe_text(str(error))) from None  # The store has failed.
        except (asyncio.CancelledError, GeneratorExit):
            self.result = await self._conversation.result()
            raise


def read_result(path: Path) -> WorkflowResult:
    try:
        return WorkflowResult.from_json(path.read_bytes())
    except OSError as error:
        raise CannotStartError(f"Cannot read {path}: {error.strerror}.") from None
    except FormatError as error:
        raise CannotStartError(f"Cannot resume from {path}. {error}") from None


def check_writable(path: Path) -> None:
    """Fail now, and not after the model has been paid."""
    try:
        is_special = path.exists() and not path.is_file()
    except OSError as error:
        raise CannotStartError(f"Cannot write {path}: {error.strerror}.") from None
    if is_special:
        raise CannotStartError(f"Cannot write {path}: it is not a regular file.")
    folder = next(parent for parent in path.absolute().parents if parent.exists())
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise CannotStartError(f"Cannot write {path}: {folder} is not a writable folder.")

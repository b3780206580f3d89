"""Reads a stored result, and prints its trace or what is wrong with it."""

import asyncio
import os
import shutil
from pathlib import Path

import click

from needlr_core.errors import FormatError
from needlr_core.runtime.result import WorkflowResult

from ..escaping import terminal
from ..project.store import Address, open_store, store_to_read
from .page import as_page
from .text import as_text
from .timeline import timeline_of

_MAX_WIDTH = 140


def print_trace(source: str | Address, style: str) -> bool:
    """Print the trace of a file or a conversation. Returns False if it cannot be shown."""
    name = source if isinstance(source, str) else source.id
    try:
        timeline = timeline_of(_read(source))
    except (OSError, FormatError) as error:
        cause = error.strerror if isinstance(error, OSError) else error
        click.echo(terminal(f"Cannot trace {name}: {cause}"), err=True)
        return False
    if style == "html":
        click.echo(as_page(timeline, Path(name).name if isinstance(source, str) else name))
        return True
    width = min(shutil.get_terminal_size((100, 24)).columns, _MAX_WIDTH)
    click.echo(as_text(timeline, width), color=False if os.environ.get("NO_COLOR") else None)
    return True


def _read(source: str | Address) -> WorkflowResult:
    if isinstance(source, str):
        return WorkflowResult.from_json(Path(source).read_bytes())
    url = store_to_read(source.store)
    if url is None or (result := asyncio.run(_latest_result(url, source))) is None:
        raise FileNotFoundError(0, "No conversation has that id, owner and tenant.")
    return result


async def _latest_result(url: str, address: Address) -> WorkflowResult | None:
    async with open_store(url) as store:
        conversation = store.conversation(address.id, owner=address.owner, tenant=address.tenant)
        return await conversation.result()

"""Prints the conversations of a store."""

from collections.abc import AsyncIterator
from datetime import UTC
from typing import Any

import click

from needlr_core.store import ConversationInfo, Store

from ..escaping import safe_text, terminal
from ..project.store import open_store
from ..run.prompts import question_lines, request_line


async def print_conversations(url: str | None, **filters: str | None) -> None:
    is_empty = True
    if url is not None:
        async with open_store(url) as store:
            async for found in all_conversations(store, **filters):
                is_empty = False
                click.echo(_entry(found))
    if is_empty:
        click.echo("No conversations found.")


async def all_conversations(store: Store, **filters: Any) -> AsyncIterator[ConversationInfo]:
    last = None
    while page := await store.conversations(**filters, after=last):
        for last in page:
            yield last


def name_of(found: ConversationInfo) -> str:
    """The id, with the owner and the tenant if it has them."""
    scopes = {"owner": found.owner, "tenant": found.tenant}
    scope = ", ".join(f"{word} {text}" for word, text in scopes.items() if text)
    return safe_text(terminal(f"{found.id} ({scope})" if scope else found.id))


def _entry(found: ConversationInfo) -> str:
    changed = f"{found.updated_at.astimezone(UTC):%Y-%m-%d %H:%M:%S} UTC"
    heading = f"{name_of(found)}: {found.status}, {terminal(found.workflow)}, {changed}"
    waiting = [*map(request_line, found.pending), *map(question_lines, found.questions)]
    return "\n".join([heading, *waiting]).replace("\n", "\n  ")

"""The web app: a chat page, an inbox for the reviewers, AG-UI and MCP."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from agent_framework import SupportsChatGetResponse
from fastapi import FastAPI, HTTPException, Request
from fastapi.security import HTTPBasic

from needlr_core import Limits, WorkflowFactory
from needlr_core.store import Store
from needlr_core.web import Caller, create_app

from .ledger import Ledger
from .needlr_generated import create_triage_handoff_workflow

LIMITS = Limits(seconds=60, tokens=50_000)


def create_desk(
    client: SupportsChatGetResponse[Any],
    folder: Path,
    callers: Mapping[tuple[str, str], Caller],
    limits: Limits = LIMITS,
) -> FastAPI:
    """Return the app. `callers` has the caller for each user name and password."""

    async def identify(request: Request) -> Caller:
        """Make the browser ask for a name and a password. Replace this with your own sign-in."""
        given = await HTTPBasic()(request)
        if given and (caller := callers.get((given.username, given.password))):
            return caller
        raise HTTPException(401, "Wrong name or password.", {"WWW-Authenticate": "Basic"})

    ledger = Ledger(folder / "support.db")
    return create_app(
        WorkflowFactory(client, packages=["support_api"], resolve=lambda tools: tools(ledger)),
        Store(folder / "conversations.db"),
        workflows={"desk": create_triage_handoff_workflow},
        authenticate=identify,
        request_data=lambda owner, tenant: {"user": owner},
        limits=limits,
    )

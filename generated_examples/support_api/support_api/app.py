"""The HTTP routes."""

from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import svcs
from agent_framework import SupportsChatGetResponse
from fastapi import Body, Depends, FastAPI, HTTPException
from fastapi.responses import StreamingResponse
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from pydantic import StrictBool

from needlr_core import WorkflowFactory, WorkflowResult
from needlr_core.svcs import using_agent_framework

from .agents import BillingTools
from .runs import Runs
from .store import Store


def create_app(
    client: SupportsChatGetResponse[Any], database: Path, users_by_token: Mapping[str, str]
) -> FastAPI:
    store = Store(database)
    registry = svcs.Registry()
    registry.register_factory(BillingTools, lambda: BillingTools(store))
    using_agent_framework(registry, client, packages=["support_api"])
    runs = Runs(registry, store)

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        async with registry, svcs.Container(registry) as services:
            services.get(WorkflowFactory).validate()
            yield
            await runs.finish()

    app = FastAPI(lifespan=lifespan)

    def identify(bearer: Annotated[HTTPAuthorizationCredentials, Depends(HTTPBearer())]) -> str:
        """Return the token's user. Replace this with your own authentication."""
        if bearer.credentials not in users_by_token:
            raise HTTPException(401, "Unknown token.")
        return users_by_token[bearer.credentials]

    def load(conversation: str, user: str) -> WorkflowResult | None:
        try:
            return store.load(conversation, user)
        except KeyError:  # Also 404 for another user's conversation, to hide that it exists.
            raise HTTPException(404, "No such conversation.") from None

    async def run(conversation: str, user: str, **arguments: Any) -> StreamingResponse:
        load(conversation, user)
        try:
            events = await runs.start(conversation, user, **arguments)
        except ValueError as refusal:
            raise HTTPException(409, str(refusal)) from None
        return StreamingResponse(events, media_type="text/event-stream")

    @app.post("/conversations", status_code=201)
    def create(user: Annotated[str, Depends(identify)]) -> dict[str, str]:
        return {"id": store.create_conversation(user)}

    @app.get("/conversations/{conversation}")
    def read(conversation: str, user: Annotated[str, Depends(identify)]) -> dict[str, Any]:
        result = load(conversation, user)
        history = [message for message in result.history if message.text] if result else []
        return {
            "messages": [{"from": each.author_name or user, "text": each.text} for each in history],
            "stop_reason": result and result.stop_reason,
            "pending": list(map(asdict, result.pending)) if result else [],
        }

    @app.post("/conversations/{conversation}/messages")
    async def send(
        conversation: str,
        text: Annotated[str, Body(embed=True, pattern=r"\S")],
        user: Annotated[str, Depends(identify)],
    ) -> StreamingResponse:
        return await run(conversation, user, message=text)

    @app.post("/conversations/{conversation}/decisions")
    async def decide(
        conversation: str, decisions: dict[str, StrictBool], user: Annotated[str, Depends(identify)]
    ) -> StreamingResponse:
        return await run(conversation, user, decisions=decisions)

    @app.post("/conversations/{conversation}/retry")
    async def retry(
        conversation: str, user: Annotated[str, Depends(identify)]
    ) -> StreamingResponse:
        return await run(conversation, user)

    return app

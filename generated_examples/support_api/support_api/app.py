"""The HTTP routes."""

from collections.abc import AsyncIterator, Collection, Mapping
from contextlib import asynccontextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import svcs
from agent_framework import SupportsChatGetResponse
from fastapi import Body, Depends, FastAPI, HTTPException, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, StreamingResponse
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from pydantic import BaseModel, StrictBool

from needlr_core import Approve, Deny, Limits, WorkflowFactory
from needlr_core.svcs import using_agent_framework

from .runs import LIMITS, Runs
from .store import Store
from .tools import BillingTools, ClaimTools


# Extra keys are refused, so that a body with both keys is never taken as an approval.
class _Edit(BaseModel, extra="forbid"):
    arguments: dict[str, Any]


class _Refusal(BaseModel, extra="forbid"):
    reason: str


def _decision(body: bool | _Edit | _Refusal) -> bool | Approve | Deny:
    if isinstance(body, _Edit):
        return Approve(arguments=body.arguments)
    return Deny(body.reason) if isinstance(body, _Refusal) else body


def create_app(
    client: SupportsChatGetResponse[Any],
    database: Path,
    users_by_token: Mapping[str, str],
    reviewers: Collection[str],
    limits: Limits = LIMITS,
) -> FastAPI:
    store = Store(database)
    registry = svcs.Registry()
    registry.register_factory(BillingTools, lambda: BillingTools(store))
    registry.register_factory(ClaimTools, lambda: ClaimTools(store))
    using_agent_framework(registry, client, packages=["support_api"])
    runs = Runs(registry, store, limits)

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        async with registry, svcs.Container(registry) as services:
            services.get(WorkflowFactory).validate()
            yield
            await runs.finish()

    app = FastAPI(lifespan=lifespan)

    @app.exception_handler(RequestValidationError)
    def refuse(request: Request, error: RequestValidationError) -> JSONResponse:
        """FastAPI's own answer repeats the input, and fails on one that is not JSON, like NaN."""
        problems = [f"{each['loc']!a}: {each['msg']}" for each in error.errors()]
        return JSONResponse({"detail": problems}, 422)

    def identify(bearer: Annotated[HTTPAuthorizationCredentials, Depends(HTTPBearer())]) -> str:
        """Return the token's user. Replace this with your own authentication."""
        if bearer.credentials not in users_by_token:
            raise HTTPException(401, "Unknown token.")
        return users_by_token[bearer.credentials]

    def find_owner(conversation: str, user: Annotated[str, Depends(identify)]) -> str:
        """Return the conversation's customer. Only that customer and the reviewers may see it."""
        owner = store.owner(conversation)
        if owner is None or (user != owner and user not in reviewers):
            raise HTTPException(404, "No such conversation.")  # This hides that it exists.
        return owner

    def as_customer(
        owner: Annotated[str, Depends(find_owner)], user: Annotated[str, Depends(identify)]
    ) -> str:
        if user != owner:
            raise HTTPException(403, "Only the customer may write here.")
        return owner

    def as_reviewer(
        owner: Annotated[str, Depends(find_owner)], user: Annotated[str, Depends(identify)]
    ) -> str:
        if user == owner:
            raise HTTPException(403, "Only a reviewer may decide, and not about their own money.")
        return owner

    async def run(
        conversation: str, owner: str, *, for_reviewer: bool = False, **arguments: Any
    ) -> StreamingResponse:
        try:
            events = await runs.start(conversation, owner, private=for_reviewer, **arguments)
        except ValueError as refusal:
            raise HTTPException(409, str(refusal)) from None
        return StreamingResponse(events, media_type="text/event-stream")

    @app.post("/conversations", status_code=201)
    def create(user: Annotated[str, Depends(identify)]) -> dict[str, str]:
        return {"id": store.create_conversation(user)}

    @app.get("/conversations/{conversation}")
    def read(
        conversation: str,
        owner: Annotated[str, Depends(find_owner)],
        user: Annotated[str, Depends(identify)],
    ) -> dict[str, Any]:
        result = store.load(conversation, owner)
        said = [message for message in result.history if message.text] if result else []
        pending = list(map(asdict, result.pending)) if result else []
        if user == owner:  # Only a reviewer sees the arguments of a call.
            pending = [{**request, "arguments": {}} for request in pending]
        return {
            "messages": [{"from": each.author_name or owner, "text": each.text} for each in said],
            "stop_reason": result and result.stop_reason,
            "pending": pending,
            "questions": list(map(asdict, result.questions)) if result else [],
        }

    @app.post("/conversations/{conversation}/messages")
    async def send(
        conversation: str,
        text: Annotated[str, Body(embed=True, pattern=r"\S")],
        owner: Annotated[str, Depends(as_customer)],
    ) -> StreamingResponse:
        """If one question waits, the message answers it."""
        return await run(conversation, owner, message=text)

    @app.post("/conversations/{conversation}/answers")
    async def answer(
        conversation: str, answers: dict[str, str], owner: Annotated[str, Depends(as_customer)]
    ) -> StreamingResponse:
        """Answer several questions, by their ids."""
        return await run(conversation, owner, answers=answers)

    @app.post("/conversations/{conversation}/decisions")
    async def decide(
        conversation: str,
        decisions: dict[str, StrictBool | _Edit | _Refusal],
        owner: Annotated[str, Depends(as_reviewer)],
    ) -> StreamingResponse:
        """Each decision is `true`, `false`, `{"arguments": {...}}` or `{"reason": "..."}`."""
        decided = {key: _decision(body) for key, body in decisions.items()}
        return await run(conversation, owner, for_reviewer=True, decisions=decided)

    @app.post("/conversations/{conversation}/retry")
    async def retry(
        conversation: str,
        owner: Annotated[str, Depends(find_owner)],
        user: Annotated[str, Depends(identify)],
    ) -> StreamingResponse:
        """Go on after a failure or the deadline."""
        return await run(conversation, owner, for_reviewer=user != owner)

    return app

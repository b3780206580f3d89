"""The routes for conversations and the inbox."""

import json
from typing import Any

from fastapi import APIRouter, Request, Response
from starlette.convertors import PathConvertor, register_url_convertor

from ..records import Question
from ..runtime.events import json_ready
from ..store.served_store import Waiting
from .callers import Caller, is_reviewing
from .errors import Invalid
from .service import Service

_TITLE_LENGTH = 80


class _AnyText(PathConvertor):
    regex = "(?s:.*)"  # Unlike `path`, it also takes line ends.


register_url_convertor("needlr_text", _AnyText())


def router(service: Service) -> APIRouter:
    routes = APIRouter()
    names = service.workflows.by_stored_name

    @routes.get("/conversations")
    async def list_conversations(request: Request) -> Response:
        items = [
            {
                "id": summary.id,
                "status": summary.status,
                "workflow": names[summary.workflow],
                "updated_at": summary.updated_at.isoformat(),
                "title": _title(summary.first_message),
            }
            for summary in await service.conversations(await service.caller(request))
        ]
        return json_response({"items": items, "workflows": service.workflows.names})

    @routes.get("/conversations/{id:needlr_text}")
    async def read_conversation(id: str, request: Request) -> Response:
        caller = await service.caller(request)
        updated_at = await service.updated_at(caller, id)  # First, so that it hides no change.
        view = await service.read(caller, id)
        messages = [
            {"id": message.id, "role": message.role, "name": message.name, "text": message.text}
            for message in view.messages
        ]
        return json_response(
            {
                "id": view.id,
                "workflow": view.workflow,
                "status": view.status,
                "updated_at": updated_at.isoformat(),
                "stop_reason": view.stop_reason,
                "can_retry": view.can_retry,
                "messages": messages,
            }
        )

    @routes.post("/conversations/{id:needlr_text}/cancel")
    async def cancel(id: str, request: Request) -> Response:
        await service.cancel(await service.caller(request), id)
        return Response(status_code=204)

    @routes.post("/conversations/{id:needlr_text}/retry")
    async def retry(id: str, request: Request) -> Response:
        await service.retry(await service.caller(request), id)
        return json_response({}, 202)

    @routes.get("/inbox")
    async def read_inbox(request: Request) -> Response:
        caller = await service.caller(request)
        items = [_item(caller, item, names[item.workflow]) for item in await service.inbox(caller)]
        return json_response(json_ready({"items": items}))

    @routes.post("/inbox/{id:needlr_text}")
    async def decide(id: str, request: Request) -> Response:
        caller = await service.caller(request)
        await service.decide(caller, id, await json_in(request))
        return json_response({}, 202)

    return routes


def json_response(data: object, status: int = 200) -> Response:
    """As ASCII, because UTF-8 cannot hold a lone surrogate."""
    return Response(json.dumps(data), status, media_type="application/json")


async def json_in(request: Request) -> object:
    def refuse(constant: str) -> None:
        raise ValueError(constant)

    try:
        return json.loads(await request.body(), parse_constant=refuse)
    except (ValueError, RecursionError):
        raise Invalid("The body is not valid JSON.") from None


def _title(text: str) -> str:
    line = " ".join(text[: 10 * _TITLE_LENGTH].split())
    return line if len(line) <= _TITLE_LENGTH else f"{line[: _TITLE_LENGTH - 1]}…"


def _item(caller: Caller, waiting: Waiting, workflow: str) -> dict[str, Any]:
    key, _, request = waiting
    item = {
        "id": waiting.id,
        "owner": key.owner,
        "conversation": key.id,
        "workflow": workflow,
        "agent_name": request.agent_id,
        "is_own": key.owner == caller.id,
        "can_edit": is_reviewing(caller, key) and not isinstance(request, Question),
        "schema": request.schema,
    }
    if isinstance(request, Question):
        return item | {"text": request.text, "is_for_user": request.is_for_user}
    return item | {"tool_name": request.tool_name, "arguments": request.arguments}

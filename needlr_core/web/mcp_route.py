"""`/mcp`: serves each workflow as a tool, with no session, so any process can take any request."""

import json
from typing import Any
from uuid import uuid4

from fastapi import Request
from mcp import MCPError, types
from mcp.server import Server, ServerRequestContext
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from starlette.types import Receive, Scope, Send

from ..records import StopReason
from .callers import Caller
from .errors import FAILED_TEXT, MAX_BODY, WebError, hiding_failures
from .mcp_tool import WorkflowTool
from .service import Service
from .strict_json import validated

_CALLER = "needlr.caller"
_Context = ServerRequestContext[Any, Request]


class McpRoute:
    """An ASGI app."""

    def __init__(self, service: Service) -> None:
        self._service = service
        samples = service.workflows.samples.items()
        self._tools = {name: WorkflowTool(name, workflow.built) for name, workflow in samples}
        self._server = Server("needlr", on_list_tools=self._list, on_call_tool=self._call)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        scope[_CALLER] = await self._service.caller(Request(scope, receive))
        # A mounted app has no lifespan in which a manager could run, so each request has its own.
        manager = StreamableHTTPSessionManager(
            self._server, stateless=True, max_request_body_size=MAX_BODY
        )
        async with manager.run():
            await manager.handle_request(scope, receive, send)

    async def _list(self, context: _Context, params: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=[tool.definition for tool in self._tools.values()])

    async def _call(
        self, context: _Context, params: types.CallToolRequestParams
    ) -> types.CallToolResult:
        if params.name not in self._tools:
            raise MCPError(types.INVALID_PARAMS, "There is no such tool.")
        assert context.request is not None
        try:
            with hiding_failures():
                return await self._run(context.request.scope[_CALLER], params)
        except WebError as error:
            return _result(str(error), is_error=True)

    async def _run(
        self, caller: Caller, params: types.CallToolRequestParams
    ) -> types.CallToolResult:
        service, name, tool = self._service, params.name, self._tools[params.name]
        given = validated(tool.arguments, params.arguments or {})
        conversation = given.conversation or uuid4().hex
        run = await service.send(caller, name, conversation, given.message)
        assert run is not None  # The message has no id, so it cannot be a repeat.
        view = await run.outcome()
        reply = tool.reply(conversation, view.result)
        if view.stop_reason is StopReason.FAILED:
            why = "The conversation was cancelled." if view.is_cancelled else FAILED_TEXT
            return _result(why, reply, is_error=True)
        return _result(json.dumps(reply, ensure_ascii=False), reply)


def _result(
    text: str, reply: dict[str, Any] | None = None, *, is_error: bool = False
) -> types.CallToolResult:
    content: list[types.ContentBlock] = [types.TextContent(text=text)]
    return types.CallToolResult(content=content, structured_content=reply, is_error=is_error)

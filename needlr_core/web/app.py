"""`create_app`, which puts the routes of every protocol on one FastAPI app."""

from collections.abc import AsyncIterator, Iterable, Mapping
from contextlib import asynccontextmanager

from fastapi import FastAPI, Request, Response
from starlette.routing import Route

from ..controls import Limits
from ..factory import WorkflowFactory
from ..store import Store
from . import agui, page, routes
from .callers import Rights
from .errors import WebError
from .gate import Gate
from .mcp_route import McpRoute
from .runner import RequestData
from .service import Authenticate, Service
from .workflows import Builder, Workflows

_DEFAULT_LIMITS = Limits(seconds=300, model_calls=200)


def create_app(
    factory: WorkflowFactory,
    store: Store,
    *,
    workflows: Mapping[str, Builder],
    authenticate: Authenticate,
    request_data: RequestData | None = None,
    user_approves: Iterable[str] = (),
    limits: Limits = _DEFAULT_LIMITS,
) -> FastAPI:
    """Make an app that serves workflows, with a chat page, an inbox, AG-UI and MCP.

    Serve it alone, from many processes on one store, or mounted in another app. A run goes on if
    its client leaves, and any process continues a run whose process died.

    Args:
        factory: Builds the workflows.
        store: Keeps the conversations.
        workflows: For each name, a function that takes the factory and builds the workflow.
        authenticate: An async function that takes the request, and returns its `Caller` or None.
        request_data: Takes the id and the tenant of a conversation's owner, and returns the
            request data of its runs. It may be async.
        user_approves: The names of the tools that the owner approves. Reviewers approve the rest.
        limits: For each workflow that has none. By default, 300 seconds and 200 model calls.

    Raises:
        TopologyError: One of the workflows breaks a rule.

    Example:
        ```python
        workflows = {"desk": create_triage_handoff_workflow}
        app = create_app(factory, Store("desk.db"), workflows=workflows, authenticate=identify)
        ```
    """
    tools = [] if isinstance(user_approves, str) else list(user_approves)
    are_names = not isinstance(user_approves, str) and all(isinstance(tool, str) for tool in tools)
    for is_right, rule in (
        (isinstance(store, Store), "store must be a Store"),
        (callable(authenticate), "authenticate must be an async function of the request"),
        (request_data is None or callable(request_data), "request_data must be a function"),
        (are_names, "user_approves must be a list of the names of tools"),
        (isinstance(limits, Limits), "limits must be a Limits"),
    ):
        if not is_right:
            raise TypeError(rule)
    served = Workflows(factory, workflows, limits)
    service = Service(store, served, authenticate, request_data, Rights(frozenset(tools)))

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        async with store:
            service.runner.open()
            try:
                yield
            finally:
                await service.runner.close()

    # FastAPI's own pages of docs load scripts from another host.
    app = FastAPI(lifespan=lifespan, openapi_url=None, exception_handlers={WebError: _refuse})
    app.add_middleware(Gate, on_request=service.runner.open)  # A mounted app has no lifespan.
    app.include_router(page.router)
    app.include_router(routes.router(service))
    app.include_router(agui.router(service))
    app.router.routes.append(Route("/mcp", McpRoute(service)))
    return app


async def _refuse(_: Request, error: WebError) -> Response:
    return routes.json_response({"detail": str(error)}, error.status)

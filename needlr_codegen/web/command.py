"""Builds the app from the project's code, and serves it until the process is stopped."""

import logging
import os
import socket
from collections.abc import Mapping, Sequence
from functools import partial
from itertools import chain, count
from typing import Any

import click
import uvicorn
from fastapi import FastAPI, HTTPException, Request
from fastapi.responses import HTMLResponse

from needlr_core import WorkflowRunError
from needlr_core.store import Store
from needlr_core.topology.naming import snake_case
from needlr_core.topology.topology import Topology
from needlr_core.web import create_app
from needlr_core.web.callers import Operator
from needlr_core.web.errors import logger

from ..escaping import safe_text
from ..project.store import open_store, store_to_write
from ..run.failures import CannotStartError, failure_text, safe_logging
from ..run.loading import build_workflow, load_factory, parse_limits
from ..run.options import Code
from ..trace.page import as_page
from ..trace.timeline import timeline_of
from .link import HOST, PrivateLink


async def serve(
    code: Code,
    store: str | None,
    port: int,
    request_data: Mapping[str, str],
    limits: Mapping[str, str],
) -> None:
    if not code.topologies:
        raise CannotStartError("No workflows found. `needlr-gen init NAME` makes a project.")
    options: dict[str, Any] = {"limits": parse_limits(limits)} if limits else {}
    logger.setLevel(logging.INFO)
    logger.addHandler(_TerminalHandler())
    with _listen(port) as listener, safe_logging():
        factory = await load_factory(code, None)
        workflows = {
            name: partial(build_workflow, topology=topology, **options)
            for name, topology in _by_name(code.topologies).items()
        }
        async with open_store(store_to_write(store)) as opened:
            app = create_app(
                factory,
                opened,
                workflows=workflows,
                authenticate=_operator,
                request_data=lambda owner, tenant: request_data,
            )
            _add_traces(app, opened)
            link = PrivateLink(app, listener.getsockname()[1])
            click.echo(f"Open {link.url}")
            click.echo("Whoever has this link can run and approve anything. Ctrl+C stops.")
            # An access log would show the token. An open stream must not delay Ctrl+C.
            config = uvicorn.Config(
                link, log_config=None, access_log=False, ws="none", timeout_graceful_shutdown=1
            )
            server = uvicorn.Server(config)
            # It would report each stream that Ctrl+C cuts as an error.
            logging.getLogger("uvicorn.error").addFilter(lambda _: not server.should_exit)
            await server.serve([listener])


class _TerminalHandler(logging.Handler):
    """Prints each decision, and the cause of a failure, which the page does not tell."""

    def emit(self, record: logging.LogRecord) -> None:
        error = record.exc_info and record.exc_info[1]
        if isinstance(error, WorkflowRunError):
            click.echo(f"Error: {failure_text(error)}", err=True)
        else:
            click.echo(safe_text(f"{record.getMessage()} {error or ''}".rstrip()), err=True)


def _listen(port: int) -> socket.socket:
    try:
        return socket.create_server((HOST, port))
    except OSError as error:
        cause = os.strerror(error.errno or 0)
        raise CannotStartError(f"Cannot use port {port}: {cause}. Give another --port.") from None


def _by_name(topologies: Sequence[Topology]) -> dict[str, Topology]:
    """Gives each workflow a name that fits in an address. A name that is taken gets a number."""
    named: dict[str, Topology] = {}
    for topology in topologies:
        stem = snake_case(topology.name) or "workflow"
        names = chain([stem], (f"{stem}_{number}" for number in count(2)))
        named[next(name for name in names if name not in named)] = topology
    return named


async def _operator(request: Request) -> Operator:
    """The link has already let them in. They own the conversations of `needlr-gen run` too."""
    return Operator("")


def _add_traces(app: FastAPI, store: Store) -> None:
    app.state.has_traces = True

    @app.get("/trace")
    async def trace(conversation: str) -> HTMLResponse:
        try:
            result = await store.conversation(conversation).result()
        except ValueError as error:
            raise HTTPException(422, str(error)) from None
        if result is None:
            raise HTTPException(404, "No conversation has that id.")
        return HTMLResponse(as_page(timeline_of(result), conversation))

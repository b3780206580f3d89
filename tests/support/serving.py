"""Serves a web application on loopback."""

import asyncio
import socket
import subprocess
import sys
from contextlib import asynccontextmanager, contextmanager

import httpx
import uvicorn

_SERVE = """
import socket, sys, uvicorn
config = uvicorn.Config(sys.argv[1], factory=True, log_level="warning", ws="none")
uvicorn.Server(config).run([socket.socket(fileno=int(sys.argv[2]))])
"""


@asynccontextmanager
async def served(app, **client_options):
    """An HTTP client for the running application."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        server = uvicorn.Server(uvicorn.Config(app, log_level="critical", ws="none"))
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        task = asyncio.create_task(server.serve([listener]))
        try:
            async with httpx.AsyncClient(base_url=url, trust_env=False, **client_options) as http:
                yield http
        finally:
            server.should_exit = True
            await task


@contextmanager
def served_apart(target, *, cwd, env=None):
    """Serves the app that `module:function` makes, in a new process. Gives it and its URL.

    The port is open at once, so a request waits until the server has started.
    """
    with socket.create_server(("127.0.0.1", 0), backlog=2048) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        command = [sys.executable, "-c", _SERVE, target, str(listener.fileno())]
        process = subprocess.Popen(command, cwd=cwd, env=env, pass_fds=[listener.fileno()])
    with process:
        try:
            yield process, url
        finally:
            process.kill()

"""The real clients of the tests marked `web`: headless Chromium, and Node.js with AG-UI's."""

import asyncio
import os
import shutil
from contextlib import asynccontextmanager

from tests.support.projects import REPOSITORY

NODE_MODULES = os.environ.get("AG_UI_NODE_MODULES", str(REPOSITORY / ".tools/ag-ui/node_modules"))
# Playwright already turns off background requests and updates. This leaves only loopback.
ONLY_LOOPBACK = [
    "--disable-quic",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost",
]


@asynccontextmanager
async def chromium():
    """A Playwright browser."""
    from playwright.async_api import async_playwright

    program = shutil.which("chromium")
    assert program, "Put `chromium` on PATH."
    async with (
        async_playwright() as playwright,
        await playwright.chromium.launch(executable_path=program, args=ONLY_LOOPBACK) as browser,
    ):
        yield browser


async def node(*arguments, input=""):
    """Runs Node.js, where `require("@ag-ui/client")` works, and gives what it printed."""
    assert os.path.isdir(NODE_MODULES), "Run `make test-web`, or set AG_UI_NODE_MODULES."
    process = await asyncio.create_subprocess_exec(
        *("node", *map(str, arguments)),
        env={"PATH": os.environ["PATH"], "NODE_PATH": NODE_MODULES},
        stdin=asyncio.subprocess.PIPE,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.PIPE,
    )
    try:
        async with asyncio.timeout(120):
            printed, errors = await process.communicate(input.encode())
    finally:
        if process.returncode is None:
            process.kill()
            await process.wait()
    assert process.returncode == 0, errors.decode()
    return printed.decode()

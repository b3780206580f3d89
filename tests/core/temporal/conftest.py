import asyncio
import json
import sys
from contextlib import AsyncExitStack
from importlib import import_module
from uuid import uuid4

import pytest
from temporalio.client import Client

from needlr_core import WorkflowFactory
from needlr_core.temporal import create_worker, start_workflow
from tests.core.temporal.support import FLOWS
from tests.support.projects import App
from tests.support.runs import DESK
from tests.support.temporal import TemporalServer


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    with TemporalServer(tmp_path_factory.mktemp("temporal")) as running:
        yield running


@pytest.fixture
def shop(project):
    app = App.declare(project.write({"shop/flows.py": FLOWS}), DESK, generated=True)
    app.flows = import_module("shop.flows")
    return app


class Cluster:
    """A task queue of the test's own, with workers in this process or in others."""

    def __init__(self, client, shop, stack):
        self.client, self.queue = client, uuid4().hex
        self._shop, self._stack = shop, stack

    def worker(self, model, *, configure=None, resolve=None, **options):
        factory = WorkflowFactory(model, packages="shop", configure=configure, resolve=resolve)
        flows = [
            getattr(self._shop.flows, name) for name in ("handoff", "chat", "pipeline", "billing")
        ]
        options.setdefault("workflows", flows)
        # On a busy machine, Temporal would take a slow step for a deadlock.
        options.setdefault("debug_mode", True)
        return create_worker(self.client, factory, task_queue=self.queue, **options)

    async def serve(self, model, **options):
        await self._stack.enter_async_context(self.worker(model, **options))

    async def spawn(self, model_url, **settings):
        """Start a worker process. The settings are the keywords of `worker_process.main`."""
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-m", "tests.core.temporal.worker_process"),
            *(self._shop.project.root, self.client.service_client.config.target_host),
            *(self.queue, model_url, json.dumps(settings)),
            stdout=asyncio.subprocess.PIPE,
        )
        self._stack.push_async_callback(kill, process)
        assert await process.stdout.readline() == b"ready\n"
        return process

    async def start(self, flow, message=None, **arguments):
        function = flow if callable(flow) else getattr(self._shop.flows, flow)
        arguments = {"id": uuid4().hex, "task_queue": self.queue, **arguments}
        return await start_workflow(self.client, function, message, **arguments)

    async def run(self, flow, message=None, *, patience=120, **arguments):
        run = await self.start(flow, message, **arguments)
        return await asyncio.wait_for(run.result(), patience)


async def kill(process):
    if process.returncode is None:
        process.kill()
    await process.wait()


@pytest.fixture
async def cluster_on(shop):
    async with AsyncExitStack() as stack:

        async def connect(server, **options):
            return Cluster(await Client.connect(server.address, **options), shop, stack)

        yield connect


@pytest.fixture
async def cluster(cluster_on, server):
    return await cluster_on(server)

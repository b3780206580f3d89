"""A worker to kill. It writes each tool call that it makes to `tools.log`."""

import asyncio
import json
import os
import sys
from dataclasses import replace
from datetime import timedelta
from importlib import import_module
from importlib.util import find_spec

from temporalio.client import Client
from temporalio.common import RetryPolicy

from needlr_core import WorkflowFactory
from needlr_core.temporal import CallPolicy, create_worker
from tests.support.openai_server import client_for


class ToolLog:
    def append(self, call):
        with open("tools.log", "a") as log:
            print(os.getpid(), *call, file=log)


async def main(root, address, queue, model_url, *, heartbeat_seconds=6, tool_attempts=1, **options):
    os.chdir(root)
    sys.path.insert(0, root)
    import_module("shop.agents").calls = ToolLog()
    flows = import_module("shop.flows")
    workflows = [flows.handoff, flows.chat, flows.pipeline, flows.billing]
    if find_spec("shop.graphs"):
        graphs = import_module("shop.graphs")
        workflows += [getattr(graphs, name) for name in ("claims", "case") if hasattr(graphs, name)]
    policy = CallPolicy(heartbeat_timeout=timedelta(seconds=heartbeat_seconds))
    worker = create_worker(
        await Client.connect(address),
        WorkflowFactory(client_for(model_url), packages="shop"),
        task_queue=queue,
        workflows=workflows,
        model_calls=policy,
        tool_calls=replace(policy, retry_policy=RetryPolicy(maximum_attempts=tool_attempts)),
        # On a busy machine, Temporal would take a slow step for a deadlock.
        debug_mode=True,
        sticky_queue_schedule_to_start_timeout=timedelta(seconds=1),
        **options,
    )
    async with worker:
        print("ready", flush=True)
        await asyncio.Event().wait()


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:-1], **json.loads(sys.argv[-1])))

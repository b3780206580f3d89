"""Run with `python -m durable.starter [MESSAGE]`. It approves every tool call."""

import asyncio
import sys
from uuid import uuid4

from needlr_core.temporal import start_workflow

from .cluster import TASK_QUEUE, connect
from .needlr_generated import create_triage_handoff_workflow


async def main(message: str) -> None:
    print(f"User: {message}")
    run = await start_workflow(
        await connect(),
        create_triage_handoff_workflow,
        message,
        id=f"ticket-{uuid4()}",
        task_queue=TASK_QUEUE,
        function_invocation_kwargs={"customer": "c-17"},
    )
    while requests := await run.pending():
        for request in requests:
            print(f"Approving {request.tool_name}({request.arguments})")
        await run.decide({request.id: True for request in requests})

    result = await run.result()
    for turn in result.turns:
        calls = [f"[{call.result}]" for call in turn.tool_calls]
        print(f"{turn.agent_id}:", *calls, turn.text or f"[hands off to {turn.handoff_to}]")
    print(f"Stopped: {result.stop_reason}")


if __name__ == "__main__":
    asyncio.run(main(" ".join(sys.argv[1:]) or "I was charged twice for invoice 7."))

"""Many runs from one factory."""

import asyncio
import gc
import sys

from agent_framework import (
    BaseChatClient,
    ChatMiddlewareLayer,
    ChatResponse,
    Content,
    FunctionInvocationContext,
    FunctionInvocationLayer,
    Message,
)

from needlr_core import WorkflowFactory, agent, handoffs_to, run_workflow


class EchoClient(FunctionInvocationLayer, ChatMiddlewareLayer, BaseChatClient):
    """Calls the agent's only tool, and then repeats all that it was shown. It keeps nothing."""

    def _inner_get_response(self, *, messages, stream, options, **kwargs):
        async def respond():
            await asyncio.sleep(0)
            if messages[-1].role == "tool":
                reply = " ".join(
                    each.text or each.result or "" for m in messages for each in m.contents
                )
            else:
                reply = Content.from_function_call("1", options["tools"][0].name, arguments="{}")
            return ChatResponse(messages=Message("assistant", [reply]))

        return respond()


async def whoami(context: FunctionInvocationContext) -> str:
    await asyncio.sleep(0)
    return context.kwargs["user"]


@agent(tools=[whoami])
class Account: ...


@agent
@handoffs_to(Account)
class Front: ...


async def serve(factory, number):
    workflow = factory.create_handoff_workflow(Front)
    data = {"user": f"user-{number}"}
    return await run_workflow(workflow, f"message-{number}", function_invocation_kwargs=data)


async def test_500_concurrent_runs_see_only_their_own_conversation_and_data():
    factory = WorkflowFactory(EchoClient())
    results = await asyncio.gather(*(serve(factory, number) for number in range(500)))
    assert [result.text.split() for result in results] == [
        [f"message-{number}", f"user-{number}"] for number in range(500)
    ]


async def test_memory_stays_flat_over_1000_runs():
    factory = WorkflowFactory(EchoClient())

    async def blocks_after(runs):
        for number in range(runs):
            await serve(factory, number)
        gc.collect()
        return sys.getallocatedblocks()

    settled = await blocks_after(300)
    assert await blocks_after(1000) - settled < 500  # One object kept by each run would be 1,000.

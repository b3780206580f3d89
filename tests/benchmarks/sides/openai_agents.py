"""The OpenAI Agents SDK. It has no group chat, so that is a loop of runs."""

from agents import Agent, Model, ModelResponse, Runner, Usage, set_tracing_disabled
from openai.types.responses import (
    ResponseFunctionToolCall,
    ResponseOutputMessage,
    ResponseOutputText,
)

from .model import PROMPT, replies

set_tracing_disabled(True)


class InstantModel(Model):
    async def get_response(self, *, handoffs, **arguments):
        text, key = replies.next(), f"item_{replies.calls}"
        if handoffs:
            name = handoffs[0].tool_name
            item = ResponseFunctionToolCall(
                type="function_call", call_id=key, name=name, arguments="{}"
            )
        else:
            content = [ResponseOutputText(type="output_text", text=text, annotations=[])]
            item = ResponseOutputMessage(
                type="message", id=key, role="assistant", status="completed", content=content
            )
        return ModelResponse(output=[item], usage=Usage(), response_id=None)

    def stream_response(self, *arguments, **keywords):
        raise NotImplementedError


model = InstantModel()


def member(name, *targets):
    return Agent(name, instructions=f"You are {name}.", model=model, handoffs=list(targets))


async def chat():
    members, conversation = [member("a"), member("b")], PROMPT
    for turn in range(10):
        conversation = (await Runner.run(members[turn % 2], conversation)).to_input_list()
    return replies.take_count()


async def handoff():
    await Runner.run(member("c", member("d", member("e"))), PROMPT)
    return replies.take_count()

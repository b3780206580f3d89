"""Chat Completions, and Mistral's dialect of it."""

import re
from itertools import pairwise

from .base import IDS, NO_CERTIFICATES, TOOL_NAME, Mock, as_json, is_json_object, sse
from .replies import arguments_text


class OpenAIChat(Mock):
    """The rules come from OpenAI's API reference and its guide to function calling.

    The rule on tool names is the server's error in mcp-use/mcp-use#90. The rule on arguments is
    that of servers such as vLLM, which parse them to fill in a chat template.
    """

    filtered = "content_filter"

    def client(self, **more):
        from agent_framework.openai import OpenAIChatCompletionClient
        from openai import AsyncOpenAI, DefaultAsyncHttpxClient

        sdk = AsyncOpenAI(
            base_url=self.url,
            api_key="dummy-key",
            max_retries=0,
            http_client=DefaultAsyncHttpxClient(verify=NO_CERTIFICATES),
        )
        return OpenAIChatCompletionClient(model="m", async_client=sdk, **more)

    def check(self, body):
        waiting = []
        for message in body["messages"]:
            if "name" in message and not re.fullmatch(r"[^\s<|\\/>]{1,64}", message["name"]):
                yield "name does not match the pattern"
            if message["role"] == "tool":
                if message["tool_call_id"] in waiting:
                    waiting.remove(message["tool_call_id"])
                else:
                    yield "a tool message must answer a preceding tool call"
                continue
            if waiting:
                yield "tool_calls must be followed by tool messages"
            waiting = [each["id"] for each in message.get("tool_calls") or ()]
            for each in message.get("tool_calls") or ():
                if not TOOL_NAME.fullmatch(each["function"]["name"]):
                    yield "function.name does not match the pattern"
                if not is_json_object(each["function"]["arguments"]):
                    yield "function.arguments is not a JSON object"
            if message["role"] == "assistant" and not waiting and message.get("content") is None:
                yield "an assistant message needs content or tool_calls"
        if waiting:
            yield "tool_calls must be followed by tool messages"

    def content(self, reply, text):
        return text or None

    def answer(self, reply, body, path):
        calls = [
            {
                "index": i,
                "id": reply.call_id or f"c{next(IDS):08}",
                "type": "function",
                "function": {"name": name, "arguments": arguments_text(arguments)},
            }
            for i, (name, arguments) in enumerate(reply.calls)
        ]
        reasons = {"stop": "tool_calls" if calls else "stop", "filter": self.filtered}
        finish = reasons.get(reply.finish, reply.finish)
        usage = {
            "prompt_tokens": 100,
            "completion_tokens": 30,
            "total_tokens": 130,
            "prompt_tokens_details": {"cached_tokens": 60},
            "completion_tokens_details": {"reasoning_tokens": 20},
        }
        head = {"id": f"r{next(IDS)}", "created": 1, "model": "m"}
        if not body.get("stream"):
            message = {
                "role": "assistant",
                "content": self.content(reply, reply.text),
                "tool_calls": calls or None,
            }
            choice = {"index": 0, "message": message, "finish_reason": finish}
            return as_json(
                {**head, "object": "chat.completion", "choices": [choice], "usage": usage}
            )

        def chunk(delta, finish=None, **more):
            choice = {"index": 0, "delta": delta, "finish_reason": finish}
            return {**head, "object": "chat.completion.chunk", "choices": [choice], **more}

        events = [chunk({"role": "assistant", "content": self.content(reply, "")})]
        events += [chunk({"content": part}) for part in reply.text_chunks()]
        if not reply.cut:
            events += [chunk({"tool_calls": [each]}) for each in calls]
            events += [chunk({}, finish, usage=usage), "[DONE]"]
        return sse(events)


class Mistral(OpenAIChat):
    """The rules are Mistral's own validator, from the package `mistral-common`.

    Up to version 1.11 it also refused a user message after a tool message, so this mock does too.
    """

    filtered = "error"

    def client(self, **more):
        from agent_framework_mistral import MistralChatClient

        return MistralChatClient(model="m", api_key="dummy-key", server_url=self.url, **more)

    def content(self, reply, text):
        if not reply.think:
            return text
        thinking = {"type": "thinking", "thinking": [{"type": "text", "text": "Hm."}]}
        return [thinking, *([{"type": "text", "text": text}] if text else [])]

    def check(self, body):
        from mistral_common.protocol.instruct import validator
        from mistral_common.protocol.instruct.converters import convert_openai_messages

        keys = ("role", "content", "tool_calls", "tool_call_id")
        messages = [{key: each[key] for key in keys if key in each} for each in body["messages"]]
        roles = [each["role"] for each in messages]
        if ("tool", "user") in pairwise(roles):
            yield "Unexpected role 'user' after role 'tool'"
        try:
            checker = validator.MistralRequestValidatorV5(validator.ValidationMode.serving)
            checker.validate_messages(convert_openai_messages(messages))
        except Exception as error:
            yield str(error)

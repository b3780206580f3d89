"""Ollama's /api/chat (docs/api.md). Its calls have no ids; a result names its tool."""

import json

from .base import NO_CERTIFICATES, Mock, as_json


class Ollama(Mock):
    def client(self, **more):
        from agent_framework_ollama import OllamaChatClient
        from ollama import AsyncClient

        sdk = AsyncClient(host=self.url, verify=NO_CERTIFICATES)
        return OllamaChatClient(client=sdk, model="m", **more)

    def error(self, status, message):
        return {"error": message}, {}

    def check(self, body):
        waiting = []
        for message in body["messages"]:
            if message["role"] != "tool":
                if waiting:
                    yield "a tool call has no result"
                waiting = [each["function"]["name"] for each in message.get("tool_calls") or ()]
            elif message.get("tool_name") in waiting:
                waiting.remove(message["tool_name"])
            else:
                yield "a tool result names no call"

    def answer(self, reply, body, path):
        def line(done=False, **message):
            end = {
                "done_reason": reply.finish.replace("filter", "stop"),
                "prompt_eval_count": 100,
                "eval_count": 30,
            }
            return {
                "model": "m",
                "created_at": "2026-01-01T00:00:00Z",
                "done": done,
                "message": {"role": "assistant", "content": "", **message},
                **(end if done else {}),
            }

        calls = [
            {"function": {"name": name, "arguments": arguments}} for name, arguments in reply.calls
        ]
        thinking = "Hm." if reply.think else ""
        if not body.get("stream"):
            return as_json(line(True, content=reply.text, thinking=thinking, tool_calls=calls))
        lines = [line(thinking=thinking), *(line(content=text) for text in reply.text_chunks())]
        lines += [] if reply.cut else [line(tool_calls=calls), line(True)]
        return "application/x-ndjson", "".join(json.dumps(each) + "\n" for each in lines).encode()

"""A strict OpenAI-compatible server on loopback, which replies from a script."""

import json
import re
import threading
from collections import deque
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from agent_framework.openai import OpenAIChatCompletionClient
from openai import AsyncOpenAI

API_KEY = "sk-test-0123456789abcdef"
MODEL = "test"


@dataclass
class Call:
    name: str
    arguments: str = "{}"


@dataclass
class Status:
    code: int


@dataclass
class Dropped:
    """Half a reply, then the connection closes: cleanly, or short of its stated length."""

    cleanly: bool


class OpenAIServer(ThreadingHTTPServer):
    """`replies` is a list, or a function of the request's body."""

    request_queue_size = 256

    def __init__(self, replies):
        super().__init__(("127.0.0.1", 0), _Handler)
        script = deque(() if callable(replies) else replies)
        self.reply_to = replies if callable(replies) else lambda body: script.popleft()
        self.requests = []
        self.refusals = []
        self.url = f"http://127.0.0.1:{self.server_port}/v1"

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()
        assert self.refusals == []

    def handle_error(self, request, client_address):
        """Tests kill clients in mid-request."""

    def client(self, max_retries=0):
        return client_for(self.url, max_retries)


def client_for(url, max_retries=0):
    sdk = AsyncOpenAI(base_url=url, api_key=API_KEY, max_retries=max_retries)
    return OpenAIChatCompletionClient(model="test", async_client=sdk)


def fault_in(body):
    waiting = set()
    for message in body["messages"]:
        if message["role"] == "tool":
            if message["tool_call_id"] not in waiting:
                return "a tool result with no call"
            waiting.remove(message["tool_call_id"])
        elif waiting:
            return "a tool call with no result"
        elif not (message.get("content") or message.get("tool_calls")):
            return "an empty message"
        waiting |= {call["id"] for call in message.get("tool_calls", ())}
    if waiting:
        return "a tool call with no result"
    if body["messages"][-1]["role"] == "assistant":
        return "a trailing assistant message"
    names = [tool["function"]["name"] for tool in body.get("tools", ())]
    if len(set(names)) < len(names) or not all(
        re.fullmatch(r"[\w-]{1,64}", n, re.A) for n in names
    ):
        return "a bad tool name"
    return next((f"unknown option {key}" for key in body if "needlr" in key), None)


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *arguments):
        pass

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(body)
        if fault := fault_in(body):
            self.server.refusals.append(fault)
            return self._send(400, {"error": {"message": fault}})
        reply = self.server.reply_to(body)
        if isinstance(reply, Status):
            # Real providers quote the key too, when they refuse it.
            message = f"status {reply.code} for {self.headers['Authorization']}"
            return self._send(reply.code, {"error": {"message": message}})
        parts = reply if isinstance(reply, list) else [reply]
        text = "".join(part for part in parts if isinstance(part, str))
        calls = [
            {"index": index, "id": f"call_{len(body['messages'])}_{index}", "type": "function"}
            | {"function": {"name": call.name, "arguments": call.arguments}}
            for index, call in enumerate(part for part in parts if isinstance(part, Call))
        ]
        finish = "tool_calls" if calls else "stop"
        if body.get("stream"):
            return self._stream(reply, text, calls, finish)
        message = {"role": "assistant", "content": text or None, "tool_calls": calls or None}
        return self._send(200, _envelope({"message": message, "finish_reason": finish}, _USAGE))

    def _stream(self, reply, text, calls, finish):
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        if isinstance(reply, Dropped):
            if not reply.cleanly:
                self.send_header("Content-Length", "100000")
            self.end_headers()
            return self._event(_envelope({"delta": {"content": "Half an ans"}}))
        self.end_headers()
        for word in re.findall(r"\S+\s*", text):
            self._event(_envelope({"delta": {"content": word}}))
        for call in calls:
            name, arguments = call["function"].values()
            rest = {"index": call["index"], "function": {"arguments": arguments[1:]}}
            for piece in ({**call, "function": {"name": name, "arguments": arguments[:1]}}, rest):
                self._event(_envelope({"delta": {"tool_calls": [piece]}}))
        self._event(_envelope({"delta": {}, "finish_reason": finish}, _USAGE))
        return self.wfile.write(b"data: [DONE]\n\n")

    def _event(self, data):
        self.wfile.write(f"data: {json.dumps(data)}\n\n".encode())

    def _send(self, status, data):
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Retry-After-Ms", "1")
        self.end_headers()
        self.wfile.write(json.dumps(data).encode())


_USAGE = {"prompt_tokens": 10, "completion_tokens": 2, "total_tokens": 12}


def _envelope(choice, usage=None):
    choices = [{"index": 0, **choice}]
    return {"id": "reply", "created": 0, "model": MODEL, "choices": choices, "usage": usage}

"""Anthropic's Messages API.

The rules come from its documentation:
- the API reference: turns of one role in a row are combined, and ids follow a pattern;
- "Handle tool calls": calls and results pair, and results come first;
- "Extended thinking" and "Preserved thinking": a thinking block goes back unchanged, and is bound
  to the system prompt, the tools and the messages before it.

The rules on blank text and the last block are the server's errors as users report them. So are
those on repeated ids (anthropics/claude-code#28515) and empty results (zed-industries/zed#27130),
and those on the schema of an output (agentjido/req_llm#302, ax-llm/ax#458).
"""

import json
import re
from hashlib import sha256

from .base import IDS, NO_CERTIFICATES, Mock, as_json, check_claude_schema, sse
from .replies import arguments_text


def is_blank(content):
    if isinstance(content, list):
        return all(block["type"] == "text" and is_blank(block["text"]) for block in content)
    return not (content or "").strip()


class Anthropic(Mock):
    omits_thoughts = False  # If true, thinking blocks have a signature but no text.

    def signature(self, thought, body, position):
        """It covers the blocks before it, but not how they are grouped into messages."""
        before = [
            (message["role"], block)
            for message in body["messages"][:position]
            for block in message["content"]
            if block["type"] != "thinking"
        ]
        prefix = json.dumps([body.get("system"), body.get("tools"), before], sort_keys=True)
        return f"{thought}|{sha256(prefix.encode()).hexdigest()[:12]}"

    def client(self, **more):
        from agent_framework_anthropic import AnthropicClient
        from anthropic import AsyncAnthropic, DefaultAsyncHttpxClient

        sdk = AsyncAnthropic(
            base_url=self.url,
            api_key="dummy-key",
            max_retries=0,
            http_client=DefaultAsyncHttpxClient(verify=NO_CERTIFICATES),
        )
        return AnthropicClient(model="m", anthropic_client=sdk, **more)

    def error(self, status, message):
        return {"type": "error", "error": {"type": "api_error", "message": message}}, {}

    def check(self, body):
        yield from check_claude_schema(body.get("output_config"))
        turns = []
        for position, message in enumerate(body["messages"]):
            blocks = message["content"]
            blocks = [{"type": "text", "text": blocks}] if isinstance(blocks, str) else list(blocks)
            if not blocks:
                yield "all messages must have non-empty content"
            for block in blocks:
                if block["type"] == "thinking" and block.get("signature") != self.signature(
                    block["thinking"], body, position
                ):
                    yield "Invalid `signature`: the block is bound to a different conversation."
            if turns and turns[-1][0] == message["role"]:
                turns[-1][1].extend(blocks)
            else:
                turns.append((message["role"], blocks))
        ids = [b["id"] for _, blocks in turns for b in blocks if b["type"] == "tool_use"]
        if len(ids) != len(set(ids)):
            yield "`tool_use` ids must be unique"
        waiting = []
        for _, blocks in turns:
            results = [b["tool_use_id"] for b in blocks if b["type"] == "tool_result"]
            if sorted(results) != sorted(waiting):
                yield "tool_use and tool_result blocks do not pair"
            if any(b["type"] != "tool_result" for b in blocks[: len(results)]):
                yield "tool_result blocks must come first"
            waiting = [b["id"] for b in blocks if b["type"] == "tool_use"]
            if not all(re.fullmatch(r"[a-zA-Z0-9_-]+", each) for each in waiting):
                yield "tool_use.id does not match the pattern"
            for block in blocks:
                if block["type"] == "text" and not block["text"].strip():
                    yield "text content blocks must contain non-whitespace text"
                if block["type"] == "tool_result" and is_blank(block.get("content")):
                    yield "a tool_result must not be empty"
                if block["type"] == "tool_use" and not isinstance(block["input"], dict):
                    yield "tool_use.input must be an object"
            if blocks and blocks[-1]["type"] == "thinking":
                yield "The final block in an assistant message cannot be `thinking`."
            used = {b["id"] for b in blocks if b["type"] == "server_tool_use"}
            if used != {b["tool_use_id"] for b in blocks if b["type"] == "web_search_tool_result"}:
                yield "server_tool_use and its result do not pair"
        if waiting:
            yield "tool_use ids were found without tool_result blocks"

    def answer(self, reply, body, path):
        blocks = []
        if reply.think:
            thought = "" if self.omits_thoughts else f"Hm {next(IDS)}."
            blocks.append(
                {
                    "type": "thinking",
                    "thinking": thought,
                    "signature": self.signature(thought, body, len(body["messages"])),
                }
            )
        if reply.hosted:
            key = f"srvtoolu_{next(IDS)}"
            hit = {
                "type": "web_search_result",
                "url": "https://example.com",
                "title": "t",
                "encrypted_content": "e",
            }
            blocks.append(
                {
                    "type": "server_tool_use",
                    "id": key,
                    "name": "web_search",
                    "input": {"query": "q"},
                }
            )
            blocks.append({"type": "web_search_tool_result", "tool_use_id": key, "content": [hit]})
        if reply.text:
            blocks.append({"type": "text", "text": reply.text})
        blocks += [
            {"type": "tool_use", "id": reply.call_id or f"toolu_{next(IDS)}", "name": n, "input": a}
            for n, a in reply.calls
        ]
        stop = {
            "stop": "tool_use" if reply.calls else "end_turn",
            "length": "max_tokens",
            "filter": "refusal",
        }.get(reply.finish, reply.finish)
        usage = {
            "input_tokens": 40,
            "cache_read_input_tokens": 60,
            "cache_creation_input_tokens": 0,
            "output_tokens": 30,
        }
        message = {
            "id": f"msg_{next(IDS)}",
            "type": "message",
            "role": "assistant",
            "model": "m",
            "content": blocks,
            "stop_reason": stop,
            "stop_sequence": None,
            "usage": usage,
        }
        return (
            sse(self.events(reply, message), named=True) if body.get("stream") else as_json(message)
        )

    def events(self, reply, message):
        usage = {**message["usage"], "output_tokens": 1}
        yield {
            "type": "message_start",
            "message": {**message, "content": [], "stop_reason": None, "usage": usage},
        }
        for index, block in enumerate(message["content"]):
            blank, deltas = {}, []
            if block["type"] == "thinking":
                blank = {"thinking": "", "signature": ""}
                deltas = [
                    {"type": "thinking_delta", "thinking": block["thinking"]},
                    {"type": "signature_delta", "signature": block["signature"]},
                ][self.omits_thoughts :]
            elif block["type"] == "text":
                blank, deltas = (
                    {"text": ""},
                    [{"type": "text_delta", "text": t} for t in reply.text_chunks()],
                )
            elif "input" in block:
                text = arguments_text(block["input"]) if block["input"] else ""
                blank, deltas = {"input": {}}, [{"type": "input_json_delta", "partial_json": text}]
            yield {
                "type": "content_block_start",
                "index": index,
                "content_block": {**block, **blank},
            }
            yield from (
                {"type": "content_block_delta", "index": index, "delta": each} for each in deltas
            )
            if reply.cut and block["type"] == "text":
                return
            yield {"type": "content_block_stop", "index": index}
        yield {
            "type": "message_delta",
            "delta": {"stop_reason": message["stop_reason"], "stop_sequence": None},
            "usage": {"output_tokens": 30},
        }
        yield {"type": "message_stop"}

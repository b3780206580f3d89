"""Bedrock's Converse and ConverseStream.

The rules are the server's errors, as reported in microsoft/semantic-kernel#10281 (roles alternate),
strands-agents/harness-sdk#1223 (results beside text), nearai/ironclaw#1710 (toolConfig) and
openclaw/openclaw#12892 (tool names). The first two hold only for some models. The SDK itself
checks the shape of a request. For the schema of an output, see vectorize-io/hindsight#1289.
"""

import json
import struct
from zlib import crc32

from .base import IDS, TOOL_NAME, Mock, as_json, check_claude_schema
from .replies import arguments_text


def frame(kind, data):
    """One event, in the binary format of AWS event streams."""
    pairs = {":event-type": kind, ":content-type": "application/json", ":message-type": "event"}
    head = b"".join(
        bytes([len(k)]) + k.encode() + b"\7" + struct.pack(">H", len(v)) + v.encode()
        for k, v in pairs.items()
    )
    payload = json.dumps(data).encode()
    prelude = struct.pack(">II", 16 + len(head) + len(payload), len(head))
    message = prelude + struct.pack(">I", crc32(prelude)) + head + payload
    return message + struct.pack(">I", crc32(message))


class Bedrock(Mock):
    def client(self, **more):
        import boto3
        from agent_framework_bedrock import BedrockChatClient
        from botocore.config import Config

        sdk = boto3.client(
            "bedrock-runtime",
            endpoint_url=self.url,
            region_name="us-east-1",
            aws_access_key_id="dummy-id",
            aws_secret_access_key="dummy-key",
            config=Config(retries={"total_max_attempts": 1}, proxies={}),
        )
        return BedrockChatClient(model="m", client=sdk, **more)

    def error(self, status, message):
        name = {400: "Validation", 403: "AccessDenied", 429: "Throttling"}.get(
            status, "InternalServer"
        )
        return {"message": message}, {"x-amzn-ErrorType": f"{name}Exception"}

    def check(self, body):
        if output := body.get("outputConfig"):
            schema = output["textFormat"]["structure"]["jsonSchema"]["schema"]
            yield from check_claude_schema(json.loads(schema))
        role, waiting = "assistant", []
        for message in body["messages"]:
            blocks = message["content"]
            results = [b["toolResult"]["toolUseId"] for b in blocks if "toolResult" in b]
            if message["role"] == role:
                yield "A conversation must alternate between user and assistant roles."
            if results and len(results) != len(blocks):
                yield "Conversation blocks and tool result blocks cannot be in the same turn."
            if sorted(results) != sorted(waiting):
                yield "toolUse and toolResult blocks do not pair"
            if any("text" in b and not b["text"].strip() for b in blocks):
                yield "The text field in the ContentBlock object is blank."
            if results and "toolConfig" not in body:
                yield "The toolConfig field must be defined when using toolUse and toolResult."
            if not all(TOOL_NAME.fullmatch(b["toolUse"]["name"]) for b in blocks if "toolUse" in b):
                yield "toolUse.name failed to satisfy constraint"
            if "reasoningContent" in blocks[-1]:
                yield "The final block in an assistant message cannot be `thinking`."
            role, waiting = (
                message["role"],
                [b["toolUse"]["toolUseId"] for b in blocks if "toolUse" in b],
            )

    def answer(self, reply, body, path):
        thought = {"text": "Hm.", "signature": "signed"}
        uses = [
            {"toolUseId": reply.call_id or f"tooluse_{next(IDS)}", "name": n, "input": a}
            for n, a in reply.calls
        ]
        stop = {
            "stop": "tool_use" if uses else "end_turn",
            "length": "max_tokens",
            "filter": "content_filtered",
        }.get(reply.finish, reply.finish)
        end = {
            "usage": {
                "inputTokens": 40,
                "cacheReadInputTokens": 60,
                "outputTokens": 30,
                "totalTokens": 130,
            },
            "metrics": {"latencyMs": 1},
        }
        if "stream" not in path:
            blocks = [{"reasoningContent": {"reasoningText": thought}}] if reply.think else []
            blocks += ([{"text": reply.text}] if reply.text else []) + [
                {"toolUse": use} for use in uses
            ]
            return as_json(
                {
                    "output": {"message": {"role": "assistant", "content": blocks}},
                    "stopReason": stop,
                    **end,
                }
            )

        def delta(index, **data):
            return frame("contentBlockDelta", {"contentBlockIndex": index, "delta": data})

        frames = [frame("messageStart", {"role": "assistant"})]
        frames += [
            delta(0, reasoningContent={key: value}) for key, value in thought.items() if reply.think
        ]
        frames += [delta(1, text=text) for text in reply.text_chunks()]
        if not reply.cut:
            for index, use in enumerate(uses, 2):
                start = {"toolUse": {"toolUseId": use["toolUseId"], "name": use["name"]}}
                frames.append(
                    frame("contentBlockStart", {"contentBlockIndex": index, "start": start})
                )
                frames.append(
                    delta(
                        index,
                        toolUse={"input": arguments_text(use["input"]) if use["input"] else ""},
                    )
                )
            frames += [frame("messageStop", {"stopReason": stop}), frame("metadata", end)]
        return "application/vnd.amazon.eventstream", b"".join(frames)

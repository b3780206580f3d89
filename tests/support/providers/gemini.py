"""Gemini's generateContent.

The rules come from the guides "Function calling" and "Thought signatures": in the current turn,
the first call of each step needs its signature. The rules on the order of turns are the server's
errors as users report them.
"""

import base64

from .base import IDS, NO_CERTIFICATES, Mock, as_json, sse

SIGNATURE = base64.b64encode(b"signed").decode()


class Gemini(Mock):
    def client(self, **more):
        import httpx
        from agent_framework_gemini import GeminiChatClient
        from google import genai

        options = {
            "base_url": self.url,
            "retry_options": {"attempts": 1},
            "client_args": {"verify": NO_CERTIFICATES},
            "async_client_args": {"verify": NO_CERTIFICATES, "ssl": NO_CERTIFICATES},
            "httpx_async_client": httpx.AsyncClient(verify=NO_CERTIFICATES),
        }
        sdk = genai.Client(api_key="dummy-key", vertexai=False, http_options=options)
        return GeminiChatClient(model="m", client=sdk, **more)

    def error(self, status, message):
        name = {400: "INVALID_ARGUMENT", 429: "RESOURCE_EXHAUSTED"}.get(status, "INTERNAL")
        return {"error": {"code": status, "message": message, "status": name}}, {}

    def check(self, body):
        contents = body["contents"]

        def having(content, key):
            return [part for part in content["parts"] if key in part]

        start = max(
            (i for i, c in enumerate(contents) if c["role"] == "user" and having(c, "text")),
            default=0,
        )
        waiting = 0
        for i, content in enumerate(contents):
            calls = having(content, "functionCall")
            if len(having(content, "functionResponse")) != waiting:
                yield "there must be as many function response parts as function call parts"
            if calls and (i == 0 or contents[i - 1]["role"] != "user"):
                yield "a function call turn must come right after a user or function response turn"
            if calls and i > start and calls[0].get("thoughtSignature") != SIGNATURE:
                yield "Function call is missing a thought_signature in functionCall parts."
            if content["role"] == "user" and (
                having(content, "toolResponse") or having(content, "toolCall")
            ):
                yield "a hosted tool's parts belong to the model's turn"
            if len(having(content, "toolCall")) != len(having(content, "toolResponse")):
                yield "toolCall and toolResponse parts must both be sent back"
            if i > start and any(
                "thoughtSignature" not in part for part in having(content, "toolCall")
            ):
                yield "toolCall is missing its thought_signature"
            waiting = len(calls)
        if contents[-1]["role"] != "user":
            yield "requests must end with a user role or a function response"

    def answer(self, reply, body, path):
        streams = "stream" in path
        parts = [{"text": "Hm.", "thought": True}] if reply.think else []
        if reply.hosted:
            used = {"id": f"h{next(IDS)}", "toolType": "GOOGLE_SEARCH_WEB"}
            parts.append(
                {"toolCall": {**used, "args": {"queries": ["q"]}}, "thoughtSignature": SIGNATURE}
            )
            parts.append(
                {"toolResponse": {**used, "response": {"hits": "x"}}, "thoughtSignature": SIGNATURE}
            )
        parts += [
            {"text": text} for text in (reply.text_chunks() if streams else [reply.text]) if text
        ]
        for i, (name, arguments) in enumerate(reply.calls):
            parts.append(
                {
                    "functionCall": {"name": name, "args": arguments},
                    **({} if i else {"thoughtSignature": SIGNATURE}),
                }
            )
        reasons = {"stop": "STOP", "length": "MAX_TOKENS", "filter": "SAFETY"}
        finish = {"finishReason": reasons.get(reply.finish, reply.finish)}
        usage = {
            "promptTokenCount": 100,
            "cachedContentTokenCount": 60,
            "candidatesTokenCount": 10,
            "thoughtsTokenCount": 20,
            "totalTokenCount": 130,
        }

        def chunk(parts, **more):
            return {
                "candidates": [{"content": {"role": "model", "parts": parts}, **more}],
                "usageMetadata": usage,
            }

        if not streams:
            return as_json(chunk(parts, **finish))
        return sse(
            [
                *(chunk([part]) for part in parts),
                *([] if reply.cut else [chunk([{"text": ""}], **finish)]),
            ]
        )

"""OpenAI's Responses API, with stored responses and conversations.

The rules come from the guides "Conversation state", "Function calling" and "Reasoning". That a
reasoning item needs the item after it is the server's error in openai/openai-node#1567. Tool names
follow the same pattern as in Chat Completions.
"""

from .base import IDS, NO_CERTIFICATES, TOOL_NAME, Mock, as_json, sse
from .replies import arguments_text


class Responses(Mock):
    def play(self, script):
        super().play(script)
        self.stored = {}  # By response or conversation id.
        self.contexts = []  # All that the model would have read, for each request.

    def client(self, **more):
        from agent_framework.openai import OpenAIChatClient
        from openai import AsyncOpenAI, DefaultAsyncHttpxClient

        sdk = AsyncOpenAI(
            base_url=self.url,
            api_key="dummy-key",
            max_retries=0,
            http_client=DefaultAsyncHttpxClient(verify=NO_CERTIFICATES),
        )
        return OpenAIChatClient(model="m", async_client=sdk, **more)

    def context(self, body):
        key = body.get("previous_response_id") or body.get("conversation")
        return [*self.stored.get(key, ()), *body["input"]]

    def check(self, body):
        previous = body.get("previous_response_id")
        if previous and previous not in self.stored:
            yield f"Previous response with id '{previous}' not found."
        if previous and body.get("conversation"):
            yield "previous_response_id cannot be used with conversation"
        items = self.context(body)
        self.contexts.append(items)
        ids = [item["id"] for item in items if item.get("id")]
        if len(ids) != len(set(ids)):
            yield "Duplicate item found"
        calls = [item["call_id"] for item in items if item.get("type") == "function_call"]
        outputs = [item["call_id"] for item in items if item.get("type") == "function_call_output"]
        if set(calls) - set(outputs):
            yield "No tool output found for function call"
        if set(outputs) - set(calls):
            yield "No tool call found for function call output"
        asked = {item["id"] for item in items if item.get("type") == "mcp_approval_request"}
        answered = {
            item["approval_request_id"]
            for item in items
            if item.get("type") == "mcp_approval_response"
        }
        if asked != answered:
            yield "MCP approval requests and responses do not pair"
        for item, after in zip(items, [*items[1:], {"role": "user"}], strict=True):
            if item.get("type") == "function_call" and not TOOL_NAME.fullmatch(item["name"]):
                yield "name does not match the pattern"
            if item.get("type") == "reasoning":
                if body.get("store") is False and not item.get("encrypted_content"):
                    yield "Item not found. Items are not persisted when store is false."
                if after.get("role") == "user" or after.get("type") == "function_call_output":
                    yield "A 'reasoning' item was provided without its required following item."

    def answer(self, reply, body, path):
        output = []
        if reply.think:
            output.append(
                {
                    "type": "reasoning",
                    "id": f"rs_{next(IDS)}",
                    "summary": [],
                    "encrypted_content": "sealed",
                }
            )
        if reply.hosted:
            output.append(
                {
                    "type": "web_search_call",
                    "id": f"ws_{next(IDS)}",
                    "status": "completed",
                    "action": {"type": "search", "query": "q"},
                }
            )
        if reply.mcp_approval:
            output.append(
                {
                    "type": "mcp_approval_request",
                    "id": f"mcpr_{next(IDS)}",
                    "name": "wipe",
                    "server_label": "remote",
                    "arguments": "{}",
                }
            )
        if reply.text:
            output.append(
                {
                    "type": "message",
                    "id": f"msg_{next(IDS)}",
                    "role": "assistant",
                    "status": "completed",
                    "content": [{"type": "output_text", "text": reply.text, "annotations": []}],
                }
            )
        output += [
            {
                "type": "function_call",
                "id": f"fc_{next(IDS)}",
                "call_id": reply.call_id or f"call_{next(IDS)}",
                "name": name,
                "arguments": arguments_text(arguments),
                "status": "completed",
            }
            for name, arguments in reply.calls
        ]
        why = {"length": "max_output_tokens", "filter": "content_filter"}.get(reply.finish)
        status = "completed" if reply.finish == "stop" else reply.finish
        response = {
            "id": f"resp_{next(IDS)}",
            "object": "response",
            "created_at": 1,
            "model": "m",
            "output": output,
            "status": "incomplete" if why else status,
            "error": {"code": "server_error", "message": "Oops."} if status == "failed" else None,
            "incomplete_details": why and {"reason": why},
            "parallel_tool_calls": True,
            "tool_choice": "auto",
            "tools": [],
            "metadata": {},
            "conversation": body.get("conversation") and {"id": body["conversation"]},
            "usage": {
                "input_tokens": 100,
                "output_tokens": 30,
                "total_tokens": 130,
                "input_tokens_details": {"cached_tokens": 60},
                "output_tokens_details": {"reasoning_tokens": 20},
            },
        }
        if body.get("store") is not False:
            self.stored[body.get("conversation") or response["id"]] = [*self.context(body), *output]
        return (
            sse(self.events(reply, response), named=True)
            if body.get("stream")
            else as_json(response)
        )

    def events(self, reply, response):
        def event(kind, **more):
            return {"type": f"response.{kind}", "sequence_number": next(IDS), **more}

        yield event(
            "created",
            response={
                **response,
                "output": [],
                "status": "in_progress",
                "usage": None,
                "incomplete_details": None,
            },
        )
        for index, item in enumerate(response["output"]):
            at = {"output_index": index, "item_id": item["id"]}
            blank = {"message": {"content": []}, "function_call": {"arguments": ""}}.get(
                item["type"], {}
            )
            yield event("output_item.added", output_index=index, item={**item, **blank})
            if item["type"] == "message":
                part = {"type": "output_text", "text": "", "annotations": []}
                yield event("content_part.added", **at, content_index=0, part=part)
                for text in reply.text_chunks():
                    yield event("output_text.delta", **at, content_index=0, delta=text, logprobs=[])
                if reply.cut:
                    return
            elif item["type"] == "function_call":
                yield event("function_call_arguments.delta", **at, delta=item["arguments"])
            yield event("output_item.done", output_index=index, item=item)
        yield event(response["status"], response=response)

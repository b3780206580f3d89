"""An agent that speaks A2A 1.0 over JSON-RPC. A reply's `finish` is the state of its task."""

from .base import Mock, as_json, sse


class A2A(Mock):
    context_id = "c"

    def agent(self):
        from agent_framework_a2a import A2AAgent

        return A2AAgent(name="remote", url=self.url)

    def check(self, body):
        return ()

    def answer(self, reply, body, path):
        state = "COMPLETED" if reply.finish == "stop" else reply.finish
        task = {
            "id": "t",
            "contextId": self.context_id,
            "status": {"state": f"TASK_STATE_{state}"},
            "artifacts": [{"artifactId": "a", "parts": [{"text": reply.text}]}],
        }
        answer = {"jsonrpc": "2.0", "id": body["id"], "result": {"task": task}}
        return sse([answer]) if "Streaming" in body["method"] else as_json(answer)

"""The server that every mock shares: it checks each request, and plays a script."""

import json
import os
import re
import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count

# No SDK may look for cloud credentials, or send a request through a proxy.
os.environ.update(
    AWS_EC2_METADATA_DISABLED="true",
    AWS_CONFIG_FILE=os.devnull,
    AWS_SHARED_CREDENTIALS_FILE=os.devnull,
    NO_GCE_CHECK="true",
    NO_PROXY="127.0.0.1",
    no_proxy="127.0.0.1",
)
IDS = count(1)
TOOL_NAME = re.compile(r"[a-zA-Z0-9_-]{1,64}")
# Loading certificates is slow, and the mocks use plain HTTP. This context trusts nobody.
NO_CERTIFICATES = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


def sse(events, named=False):
    lines = []
    for event in events:
        if named:
            lines.append(f"event: {event['type']}\n")
        lines.append(f"data: {event if isinstance(event, str) else json.dumps(event)}\n\n")
    return "text/event-stream", "".join(lines).encode()


def as_json(data):
    return "application/json", json.dumps(data).encode()


def is_json_object(text):
    try:
        return isinstance(json.loads(text), dict)
    except ValueError:
        return False


def check_claude_schema(part):
    """The rules for the schema of an output, which Anthropic and Bedrock share."""
    if isinstance(part, dict):
        if part.get("type") == "object" and part.get("additionalProperties") is not False:
            yield "For 'object' type, 'additionalProperties' must be explicitly set to false"
        if part.get("type") == "integer" and part.keys() & {"minimum", "exclusiveMinimum"}:
            yield "For 'integer' type, property 'minimum' is not supported"
        part = list(part.values())
    for each in part if isinstance(part, list) else ():
        yield from check_claude_schema(each)


class Mock:
    """A provider on loopback. A request that breaks a rule gets a 400, and is in `violations`.

    The script is a list of replies, or a function from a request's body to its reply. The
    function runs in the request's own thread, so it may wait for another request.
    """

    def __init__(self, script=()):
        self._lock = threading.Lock()
        self.play(script)

    def play(self, script):
        """Start again with a new script. Clients that were made before keep working."""
        self.script = script if callable(script) else list(script)
        self.requests, self.violations = [], []

    def client(self, **options):
        """Agent Framework's real client for this server, with a dummy key and no retries."""
        raise NotImplementedError

    def check(self, body):
        """Yield each rule that the request breaks."""
        raise NotImplementedError

    def answer(self, reply, body, path):
        """The content type and the bytes of a reply."""
        raise NotImplementedError

    def error(self, status, message):
        """The body and the headers of an error."""
        return {"error": {"message": message, "type": "error", "code": None}}, {}

    def __enter__(self):
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.mock = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def serve(self, body, path):
        with self._lock:
            self.requests.append(body)
            broken = [*_check_encoding(body), *self.check(body)]
            self.violations += broken
        if broken:
            return self._refuse(400, broken[0])
        if callable(self.script):
            reply = self.script(body)
        elif self.script:
            reply = self.script.pop(0)
        else:
            return self._refuse(400, "The mock's script is over.")
        if reply.status != 200:
            return self._refuse(
                reply.status, reply.text or f"scripted {reply.status}", reply.retry_after
            )
        return 200, {}, self.answer(reply, body, path)

    def _refuse(self, status, message, retry_after=None):
        data, headers = self.error(status, message)
        if retry_after:
            headers["retry-after"] = retry_after
        return status, headers, as_json(data)


def _check_encoding(body):
    """Anthropic's server refuses half of a surrogate pair, and most SDKs cannot even send one."""
    try:
        json.dumps(body, ensure_ascii=False, allow_nan=False).encode()
    except UnicodeEncodeError:
        yield "The request body is not valid JSON: no low surrogate in string"
    except ValueError:
        yield "The request body is not valid JSON, which has no NaN or Infinity"


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_): ...

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        status, headers, (kind, data) = self.server.mock.serve(body, self.path)
        self.send_response(status)
        for name, value in {"content-type": kind, "content-length": len(data), **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(data)

"""A scripted endpoint: a loopback server that speaks chat completions. It is no model, and is for tests only."""

import json
import re
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Raw:
    """A response to send as it is."""

    status: int
    body: object


@dataclass
class Seen:
    path: str
    headers: dict
    raw: bytes
    body: dict = field(init=False)

    def __post_init__(self):
        self.body = json.loads(self.raw)

    @property
    def text(self):
        return "\n".join(message["content"] for message in self.body["messages"])

    @property
    def message(self):
        return self.body["messages"][-1]["content"]

    @property
    def schema(self):
        return self.body["response_format"]["json_schema"]["schema"]

    @property
    def inputs(self):
        return json.loads(re.search(r"<inputs>\n(.*)\n</inputs>", self.message)[1])


def completion(content, usage=True, finish="stop"):
    text = content if isinstance(content, str) else json.dumps(content)
    choice = {"index": 0, "finish_reason": finish, "message": {"role": "assistant", "content": text}}
    body = {"id": "scripted", "object": "chat.completion", "created": 0, "model": "scripted", "choices": [choice]}
    if usage:
        body["usage"] = {"prompt_tokens": 90, "completion_tokens": 10, "total_tokens": 100}
        body["usage"]["prompt_tokens_details"] = {"cached_tokens": 30}
    return Raw(200, body)


def example_of(schema):
    """Some value that fits a response schema."""
    if "enum" in schema:
        return schema["enum"][0]
    kind = schema.get("type", "string")
    kind = kind if isinstance(kind, str) else kind[0]
    if kind == "object":
        return {name: example_of(member) for name, member in schema.get("properties", {}).items()}
    return {"string": "scripted", "array": [], "boolean": True}.get(kind, 1)


class ScriptedEndpoint:
    """`script(seen)` gives the answer, or a `Raw` response."""

    def __init__(self):
        self.requests = []
        self.script = lambda seen: example_of(seen.schema)
        endpoint = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                raw = self.rfile.read(int(self.headers["content-length"]))
                seen = Seen(self.path, {name.lower(): value for name, value in self.headers.items()}, raw)
                endpoint.requests.append(seen)
                answer = endpoint.script(seen)
                answer = answer if isinstance(answer, Raw) else completion(answer)
                body = (answer.body if isinstance(answer.body, str) else json.dumps(answer.body)).encode()
                self.send_response(answer.status)
                self.send_header("content-type", "application/json")
                self.send_header("content-length", str(len(body)))
                self.end_headers()
                self.wfile.write(body)

            def log_message(self, *arguments):
                pass

        class Server(ThreadingHTTPServer):
            request_queue_size = 128

        self._server = Server(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}/v1"
        threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()

    def answers(self, *answers):
        """Gives these in turn, and the last one from then on."""
        waiting = list(answers)
        self.script = lambda seen: waiting.pop(0) if len(waiting) > 1 else waiting[0]

    def close(self):
        self._server.shutdown()
        self._server.server_close()

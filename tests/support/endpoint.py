"""A scripted endpoint: a loopback server that speaks chat completions. It is no model, and is for tests only."""

import json
import re
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Raw:
    """A response to send as it is."""

    status: int
    body: object
    headers: dict = field(default_factory=dict)


@dataclass
class Seen:
    path: str
    headers: dict
    raw: bytes
    body: dict = field(init=False)
    usage: dict = field(default_factory=dict)

    def __post_init__(self):
        self.body = json.loads(self.raw)

    @property
    def text(self):
        return "\n".join(message["content"] or "" for message in self.body["messages"])

    @property
    def message(self):
        return self.body["messages"][-1]["content"]

    @property
    def tools(self):
        return [tool["function"]["name"] for tool in self.body.get("tools", ())]

    @property
    def results(self):
        return [message["content"] for message in self.body["messages"] if message["role"] == "tool"]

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


def metered(seen, answer, writes=10):
    """A response that counts four bytes of the prompt as a token, and `writes` as many as the cap lets it."""
    response = answer if isinstance(answer, Raw) else completion(answer)
    cap = seen.body.get("max_tokens") or seen.body.get("max_completion_tokens") or writes
    response.body["usage"] = seen.usage = {"prompt_tokens": len(seen.text.encode()) // 4}
    seen.usage["completion_tokens"] = min(writes, cap)
    if writes > cap:
        response.body["choices"][0]["finish_reason"] = "length"
    return response


def spends_all(seen):
    """Answers in the schema, and at such length that nothing is left of a small budget."""
    return metered(seen, example_of(seen.schema), writes=seen.body["max_tokens"])


def calls(tool, /, **arguments):
    """A turn that calls a tool. Like some endpoints, it gives every call the same id."""
    turn, function = completion("", finish="tool_calls"), {"name": tool, "arguments": json.dumps(arguments)}
    made = [{"id": "call_1", "type": "function", "function": function}]
    turn.body["choices"][0]["message"] |= {"content": None, "tool_calls": made}
    return turn


def example_of(schema):
    """Some value that fits a response schema."""
    if "enum" in schema:
        return schema["enum"][0]
    kind = schema.get("type", "string")
    kind = kind if isinstance(kind, str) else kind[0]
    if kind == "object":
        return {name: example_of(member) for name, member in schema.get("properties", {}).items()}
    return {"string": "scripted", "array": [], "boolean": True}.get(kind, 1)


class Loopback:
    """A server that answers with `respond(path, headers, body)`, a `Raw`."""

    def __init__(self, respond):
        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                raw = self.rfile.read(int(self.headers.get("content-length", 0)))
                answer = respond(self.path, {name.lower(): value for name, value in self.headers.items()}, raw)
                body = answer.body if isinstance(answer.body, str | bytes) else json.dumps(answer.body)
                body = body if isinstance(body, bytes) else body.encode()
                with suppress(ConnectionError):
                    self.send_response(answer.status)
                    headers = {"content-type": "application/json", "content-length": len(body)} | answer.headers
                    for name, value in headers.items():
                        self.send_header(name, str(value))
                    self.end_headers()
                    self.wfile.write(body)

            do_POST = do_GET

            def log_message(self, *arguments):
                pass

        class Server(ThreadingHTTPServer):
            request_queue_size = 128

        self._server = Server(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()

    def close(self):
        self._server.shutdown()
        self._server.server_close()


class ScriptedEndpoint(Loopback):
    """`script(seen)` gives the answer, or a `Raw` response."""

    def __init__(self):
        super().__init__(self._respond)
        self.url += "/v1"
        self.requests = []
        self.script = lambda seen: example_of(seen.schema)

    def _respond(self, *request):
        self.requests.append(seen := Seen(*request))
        answer = self.script(seen)
        return answer if isinstance(answer, Raw) else completion(answer)

    @property
    def billed(self):
        """The tokens of all `metered` responses."""
        return sum(sum(seen.usage.values()) for seen in self.requests)

    def answers(self, *answers):
        """Gives these in turn, and the last one from then on."""
        waiting = list(answers)
        self.script = lambda seen: waiting.pop(0) if len(waiting) > 1 else waiting[0]

    def works(self, *turns, then=lambda results: {"said": results[-1]}):
        """In every session, takes these turns and `then` answers from the tools' results."""
        self.script = lambda seen: turns[done] if (done := len(seen.results)) < len(turns) else then(seen.results)

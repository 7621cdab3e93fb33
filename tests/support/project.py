"""A project on disk, driven through the command line, HTTP and the Python handle."""

import asyncio
import json
import shutil
import sys
import textwrap
import time
import urllib.error
import urllib.request
from contextlib import contextmanager
from pathlib import Path

import pytest

from reactor import reactor
from support import forks

ROOT = Path(__file__).parents[2]
FORMATS = ROOT / "tests/formats"
REACTOR = [sys.executable, "-m", "reactor"]


def shared(path):
    """Reference files that are other people's, and so lie beside the checkout and not in it."""
    found = ROOT.parent / "shared" / path
    if not found.exists():
        pytest.skip(f"the reference data ../shared/{path} is not here")
    return found


class Result:
    def __init__(self, done):
        self.code, self.out, self.err = done.returncode, done.stdout, done.stderr
        self.text = self.out + self.err
        assert "Traceback" not in self.text, self.text
        assert "Unexpected" not in self.text, self.text

    @property
    def json(self):
        return json.loads(self.out)

    def named(self, disposition):
        return [d["node"] for d in self.json["dispositions"] if d["disposition"] == disposition]


def cli(*arguments, code=0, stdin="", cwd=None):
    result = Result(forks.run([*REACTOR, *map(str, arguments)], stdin, cwd))
    assert result.code == code, result.text
    return result


class Service:
    def __init__(self, process, url):
        self.process, self.url = process, url

    def request(self, method, path, body=None, headers=None):
        data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        request = urllib.request.Request(self.url + path, data, headers or {}, method=method)
        try:
            with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=120) as response:
                return response.status, json.load(response)
        except urllib.error.HTTPError as error:
            with error:
                return error.code, json.load(error)

    def get(self, path):
        status, body = self.request("GET", path)
        assert status == 200, body
        return body

    def post(self, path, body=None):
        status, answer = self.request("POST", path, body)
        assert status == 200, answer
        return answer


class Project:
    def __init__(self, folder):
        self.folder, self.state = folder, folder / ".reactor"
        folder.mkdir(parents=True, exist_ok=True)

    def write(self, name, content):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(content).lstrip("\n"), encoding="utf-8")
        return path

    def node(self, name, kind="responsibility", header="", **sections):
        """A section is a string of Markdown, or a list of lines. A line that is no heading becomes a bullet."""
        parts = [f"---\nname: {name}\nkind: {kind}\n{header}---"]
        for heading, body in sections.items():
            lines = body if isinstance(body, str) else "\n".join(b if b[0] == "#" else f"- {b}" for b in body)
            parts.append(f"### {heading.capitalize()}\n\n{textwrap.dedent(lines).strip()}")
        return self.write(f"{name}.prose.md", "\n\n".join(parts) + "\n")

    def gateway(self, name="feed", maintains=("#### items", "keyed by `id`"), **sections):
        return self.node(name, "gateway", maintains=maintains, **sections)

    def configure(self, endpoint=None, **config):
        if endpoint:
            scripted = {"provider": "scripted", "base_url": endpoint.url, "render_model": "scripted"}
            config["model"] = scripted | config.get("model", {})
        self.write("reactor.yml", json.dumps(config, indent=1))

    def copy(self, source):
        for path in source.iterdir():
            shutil.copyfile(path, self.folder / path.name)

    def cli(self, *arguments, **options):
        return cli("--project", self.folder, *arguments, **options)

    def ingest(self, node, evidence, *flags, code=0):
        return self.cli("ingest", node, "-", "--json", *flags, stdin=json.dumps(evidence), code=code)

    def show(self, node, *flags):
        return self.cli("show", node, "--json", *flags).json

    def diagnostics(self, code=0):
        return self.cli("compile", "--json", "--offline", code=code).json["diagnostics"]

    def open(self, **options):
        return reactor(self.folder, **options)

    def replays(self):
        return self.cli("replay", "--json").json["ok"]

    @contextmanager
    def serving(self, *flags, afresh=False):
        command = [*REACTOR, "serve", str(self.folder), "--http", "0", "--json", *flags]
        log = self.folder.with_name("serve.log")
        with log.open("w") as err, forks.start(command, err, afresh) as process:
            try:
                started = process.stdout.readline()
                assert '"serving"' in started, started + process.stdout.read() + log.read_text()
                service = Service(process, json.loads(started)["url"])
                service.get("/health")
                yield service
            finally:
                process.terminate()
        assert "Traceback" not in log.read_text(), log.read_text()


def eventually(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


async def until(condition):
    while not condition():
        await asyncio.sleep(0.01)

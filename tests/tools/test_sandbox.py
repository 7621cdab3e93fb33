"""Commands under the real bubblewrap, asked for by a scripted endpoint."""

import base64
import json
import os
import shutil
import sys
from pathlib import Path

import pytest
from support.endpoint import Loopback, Raw, calls
from support.sessions import needs_bubblewrap, rendered, stored, worker

SECRET = 's3cr3t/+ "value-0192837465'


def shell(script):
    return calls("sh", args=["-c", script])


async def results(project, endpoint, *turns, tools=("`cli:sh`",), **sections):
    worker(project, tools=tools, **sections)
    endpoint.works(*turns)
    receipt = await rendered(project)
    assert receipt["status"] == "rendered", receipt
    return endpoint.requests[-1].results


@needs_bubblewrap
async def test_a_command_sees_its_workspace_and_no_other_file_or_variable(project, endpoint, monkeypatch, tmp_path):
    monkeypatch.setenv("UNDECLARED", "not-for-commands")
    monkeypatch.setenv("TOKEN", SECRET)
    (outside := tmp_path / "outside.txt").write_text("private words")
    said = await results(
        project,
        endpoint,
        shell("cat inputs.json"),
        shell(f"cat '{outside}' '{project.folder}/reactor.yml'; echo changed > '{outside}'"),
        shell("env; cat /proc/[0-9]*/environ; echo length ${#TOKEN}"),
        shell(f"ln -s '{outside}' link; ln -s '{tmp_path}' folder; mkfifo pipe"),
        *(calls("read_file", path=path) for path in ("link", "folder/outside.txt", "../x", str(outside), "pipe")),
        calls("write_file", path="link", content="changed"),
        calls("publish_file", path="link"),
        shell("test -w /usr/bin || echo read-only; grep CapEff /proc/self/status"),
        environment=["`TOKEN`: for the service", "`UNSET_A` (optional): a proxy", "UNSET_B?"],
    )
    assert json.loads(said[0]) == {"feed.items": {"a": {"id": "a", "n": 7}}}
    assert said[1].count("No such file") == 2
    assert "TOKEN=${TOKEN}" in said[2] and f"length {len(SECRET)}" in said[2]
    assert all(result.startswith("Error: ") for result in said[4:11])
    assert said[11].split() == ["read-only", "CapEff:", "0" * 16]
    assert not any(words in "".join(said) for words in ("private words", "not-for-commands", "UNDECLARED"))
    assert outside.read_text() == "private words"


@needs_bubblewrap
@pytest.mark.parametrize("granted", [False, True])
async def test_the_network_is_there_only_if_granted(project, endpoint, granted):
    page = Loopback(lambda *request: Raw(200, "reached"))
    project.configure(endpoint, sandbox={"mode": "none", "network": granted})
    port = page.url.rpartition(":")[2]
    script = f"exec 3<>/dev/tcp/127.0.0.1/{port} && printf 'GET / HTTP/1.0\\r\\n\\r\\n' >&3 && cat <&3"
    (said,) = await results(project, endpoint, calls("bash", args=["-c", script]), tools=["cli:bash"])
    page.close()
    assert ("reached" in said) == granted, said


@pytest.mark.parametrize("mode", [pytest.param("bubblewrap", marks=needs_bubblewrap), "unconfined"])
async def test_time_and_output_are_bounded_and_nothing_is_left_running(project, endpoint, mode):
    project.configure(endpoint, sandbox={"mode": mode, "shell_timeout_ms": 2000})
    nap = f"sleep 600.{os.getpid()}"
    slow, loud, rest, left = await results(
        project,
        endpoint,
        shell(nap),
        shell("yes"),
        calls("read_file", path="results/1.txt", offset=1_000_000),
        shell(f"{nap} & echo started"),
    )
    assert slow == "[stopped: it ran for more than 2 s]"
    assert loud.startswith("[stopped: it wrote more than 1 MiB]\ny\n") and len(loud) < 21_000
    assert "y\ny\n" in rest and left == "started\n"
    assert not any(nap.replace(" ", "\0").encode() in line for line in _command_lines())


@needs_bubblewrap
async def test_memory_and_the_size_of_a_file_are_bounded(project, endpoint):
    project.configure(endpoint, sandbox={"memory_mb": 64, "file_mb": 2})
    small, large, file, long = await results(
        project,
        endpoint,
        *(shell(f"dd if=/dev/zero of=/dev/null count=1 bs={size}") for size in ("16M", "128M")),
        shell("(head -c 3000000 /dev/zero > results) 2>/dev/null; wc -c < results"),
        shell("seq 10000"),
    )
    assert "exit code" not in small and "exit code" in large and file.split()[-1] == str(2 << 20)
    assert "The rest was not saved" in long


def _command_lines():
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        try:
            yield path.read_bytes()
        except OSError:
            continue


@needs_bubblewrap
async def test_arguments_stay_text_and_a_program_outside_the_system_runs(project, endpoint, monkeypatch, tmp_path):
    project.write("../bin/real", '#!/bin/sh\nprintf "%s|" "$@"; cat; cat "$(dirname "$0")/beside"\n').chmod(0o755)
    project.write("../bin/beside", "not for the command")
    (tmp_path / "bin/show.args").symlink_to("real")
    monkeypatch.setenv("PATH", os.pathsep.join([str(tmp_path / "bin"), str(Path(sys.executable).parent), os.defpath]))
    monkeypatch.setenv("REGION", "north-by-northwest")
    shown, python, nul = await results(
        project,
        endpoint,
        calls("show_args", args=["$(id); *", "--help", "${REGION}!", "${HOME}"], stdin="piped"),
        calls("python", args=["-c", "import msgspec, sys; print(len(sys.argv[1]))", "${REGION}"]),
        calls("python", args=["\0"]),
        tools=["`cli:show.args`, `cli:python`"],
        environment=["REGION"],
    )
    assert shown.endswith("$(id); *|--help|${REGION}!|${HOME}|piped") and "not for the command" not in shown
    assert python == "18\n"
    assert "could not be started" in nul


async def test_without_a_sandbox_commands_are_refused_until_the_user_opts_in(project, endpoint, monkeypatch, tmp_path):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/sh").symlink_to("/bin/sh")
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    monkeypatch.setenv("UNDECLARED", "not-for-commands")
    worker(project, tools=["cli:sh"])
    endpoint.works(shell("echo ran $UNDECLARED"))
    for mode in ("none", "unix-local", "docker"):
        project.configure(endpoint, sandbox={"mode": mode})
        refused = await rendered(project)
        assert refused["status"] == "failed" and "mode: unconfined" in refused["reason"]
    found = project.cli("doctor", "--json").json
    assert not found["sandbox"]["ok"] and not found["healthyForLive"] and not endpoint.requests
    project.configure(endpoint, sandbox={"mode": "unconfined"})
    assert (await rendered(project))["truth"] == {"said": "ran\n"}


@pytest.mark.skipif(not shutil.which("docker"), reason="the docker client is not installed")
async def test_what_the_docker_client_asks_of_a_scripted_engine(project, endpoint, monkeypatch, tmp_path):
    asked = []

    def engine(path, headers, body):
        if "/containers/create" not in path:
            return Raw(200, {"Id": "sha256:0"}, {"api-version": "1.44"})
        asked.append(json.loads(body))
        return Raw(500, {"message": "this engine runs nothing"})

    scripted = Loopback(engine)
    monkeypatch.setenv("DOCKER_HOST", scripted.url.replace("http", "tcp"))
    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path / "docker"))
    for name in ("DOCKER_CONTEXT", "DOCKER_TLS_VERIFY", "DOCKER_TLS"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("TOKEN", SECRET)
    project.configure(endpoint, sandbox={"mode": "docker", "image": "some/image"})
    turn = calls("in-the-image", args=["--privileged"])
    (said,) = await results(project, endpoint, turn, tools=["cli:in-the-image"], environment=["TOKEN"])
    scripted.close()
    ((container, host),) = [(one, one["HostConfig"]) for one in asked]
    assert "runs nothing" in said
    assert [container[n] for n in ("Image", "Entrypoint", "Cmd")] == ["some/image", ["in-the-image"], ["--privileged"]]
    assert sorted(container["Env"]) == ["HOME=/tmp", f"TOKEN={SECRET}"]
    assert [bind.partition(":")[2] for bind in host["Binds"]] == ["/workspace"]
    assert [host[n] for n in ("NetworkMode", "ReadonlyRootfs", "CapDrop", "Privileged")] == [
        "none",
        True,
        ["ALL"],
        False,
    ]


@needs_bubblewrap
async def test_a_secret_reaches_no_model_ledger_cassette_or_file(project, endpoint, monkeypatch, caplog):
    caplog.set_level("DEBUG")
    project.write(".env", f"TOKEN='{SECRET}'\n")
    project.configure(endpoint, cassettes={"dir": "tapes"})
    worker(project, tools=["cli:sh"], environment=["TOKEN"])
    endpoint.works(
        shell('echo "$TOKEN" >&2; printf "user:%s" "$TOKEN" | base64; echo "key $TOKEN" > notes.txt'),
        calls("read_file", path="notes.txt", offset=10),
        calls("publish_file", path="notes.txt"),
        shell('head -c 19990 /dev/zero | tr "\\0" x; echo "$TOKEN"'),
        then=lambda results: {"said": f"I guessed {SECRET}"},
    )
    receipt = await rendered(project)
    assert receipt["truth"] == {"said": "I guessed ${TOKEN}"}
    assert receipt["published"] == {"notes.txt": b"key ${TOKEN}\n"}
    kept = stored(project.state, project.folder / "tapes") + b"".join(seen.raw for seen in endpoint.requests)
    project.cli("receipts", "export", export := project.folder / "export.jsonl")
    kept += export.read_bytes() + (project.folder / "reactor.lock").read_bytes() + caplog.text.encode()
    for piece in (b"s3cr3t", b"0192837465", base64.b64encode(f"user:{SECRET}".encode())[12:-8]):
        assert piece not in kept
    shutil.rmtree(project.state)
    (project.folder / ".env").unlink()
    assert (await rendered(project, offline=True))["published"] == receipt["published"]

"""The embedded model end to end, on a checkpoint of random weights small enough to convert in a moment."""

import asyncio
import json
import os
import select
import signal
import subprocess
import sys
import time
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import httpx2
import pytest
from filelock import FileLock

from reactor.core.errors import ModelError
from reactor.models.local.cache import MODEL_NAME, REPOSITORY, cached_model
from reactor.models.local.server import LocalServer, require_packages

np = pytest.importorskip("numpy")
gguf = pytest.importorskip("gguf")
pytest.importorskip("huggingface_hub")
pytest.importorskip("xllamacpp")

from reactor.models.local.convert import convert  # noqa: E402

WIDTH, HEADS, KV_HEADS, LAYERS = 64, 4, 2, 2
SCHEMA = {
    "type": "object",
    "properties": {"team": {"enum": ["billing", "shipping"]}},
    "required": ["team"],
    "additionalProperties": False,
}
PARENT = """
import asyncio, pathlib, sys
from reactor.models.local.server import LocalServer

async def main():
    await LocalServer(pathlib.Path(sys.argv[1])).start()
    print("ready", flush=True)
    await asyncio.sleep(60)

asyncio.run(main())
"""

needs_proc = pytest.mark.skipif(sys.platform != "linux", reason="finds child processes in /proc")


def write_checkpoint(folder):
    """Returns the weights, which bfloat16 holds exactly."""
    folder.mkdir(parents=True, exist_ok=True)
    # Byte-level BPE spells each unprintable byte as a character from U+0100 up.
    printable = [*range(33, 127), *range(161, 173), *range(174, 256)]
    vocab = [*map(chr, printable), *(chr(256 + n) for n in range(256 - len(printable))), "ab"]
    added = ["<|im_start|>", "<|im_end|>", "<think>", "</think>"]
    size = len(vocab) + len(added)
    tokenizer = {
        "model": {"vocab": {text: n for n, text in enumerate(vocab)}, "merges": [["a", "b"]]},
        "added_tokens": [
            {"id": n, "content": text, "special": "|" in text} for n, text in enumerate(added, len(vocab))
        ],
    }
    config = {
        "vocab_size": size,
        "max_position_embeddings": 8192,
        "num_hidden_layers": LAYERS,
        "hidden_size": WIDTH,
        "intermediate_size": 2 * WIDTH,
        "num_attention_heads": HEADS,
        "num_key_value_heads": KV_HEADS,
        "rms_norm_eps": 1e-6,
        "rope_theta": 5e6,
        "bos_token_id": len(vocab),
        "eos_token_id": len(vocab) + 1,
    }
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    (folder / "config.json").write_text(json.dumps(config))

    layer = {
        "input_layernorm": (WIDTH,),
        "post_attention_layernorm": (WIDTH,),
        "self_attn.q_proj": (WIDTH, WIDTH),
        "self_attn.k_proj": (WIDTH * KV_HEADS // HEADS, WIDTH),
        "self_attn.v_proj": (WIDTH * KV_HEADS // HEADS, WIDTH),
        "self_attn.o_proj": (WIDTH, WIDTH),
        "mlp.gate_proj": (2 * WIDTH, WIDTH),
        "mlp.up_proj": (2 * WIDTH, WIDTH),
        "mlp.down_proj": (WIDTH, 2 * WIDTH),
    }
    shapes = {"embed_tokens": (size, WIDTH), "norm": (WIDTH,)}
    shapes |= {f"layers.{n}.{name}": shape for n in range(LAYERS) for name, shape in layer.items()}
    random = np.random.default_rng(0)
    weights = {name: (random.integers(-64, 65, shape) / 64).astype("<f4") for name, shape in shapes.items()}
    for shard in (0, 1):
        header, data = {"__metadata__": {"format": "pt"}}, b""
        for name in list(weights)[shard::2]:
            raw = (weights[name].view("<u4") >> 16).astype("<u2").tobytes()
            offsets = [len(data), len(data) + len(raw)]
            header[f"model.{name}.weight"] = {"dtype": "BF16", "shape": shapes[name], "data_offsets": offsets}
            data += raw
        text = json.dumps(header).encode()
        file = folder / f"model-0000{shard + 1}-of-00002.safetensors"
        file.write_bytes(len(text).to_bytes(8, "little") + text + data)
    return weights


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    folder = tmp_path_factory.mktemp("checkpoint")
    write_checkpoint(folder)
    convert(folder, folder / "tiny.gguf")
    return folder / "tiny.gguf"


@pytest.fixture(autouse=True)
def private_caches(tmp_path, monkeypatch):
    monkeypatch.setenv("REACTOR_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")


@asynccontextmanager
async def stopping(server):
    try:
        yield server
    finally:
        await server.stop()


def ask(url, key, text="Charged twice", **options):
    body = {
        "messages": [{"role": "system", "content": "Classify."}, {"role": "user", "content": text}],
        "temperature": 0,
        "response_format": {
            "type": "json_schema",
            "json_schema": {"name": "answer", "strict": True, "schema": SCHEMA},
        },
    }
    headers = {"Origin": "https://example.com"} | ({"Authorization": f"Bearer {key}"} if key else {})
    return httpx2.post(f"{url}/chat/completions", json=body | options, headers=headers, trust_env=False, timeout=120)


def model_processes(parent):
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            ours = f"\nPPid:\t{parent}\n" in (process / "status").read_text()
            if ours and b"reactor.models.local.child" in (process / "cmdline").read_bytes():
                found.append(int(process.name))
    return found


def test_conversion_keeps_the_weights_and_interleaves_rotary_rows(tmp_path):
    weights = write_checkpoint(tmp_path)
    convert(tmp_path, tmp_path / "out.gguf")
    stored = {
        tensor.name: gguf.dequantize(tensor.data, tensor.tensor_type)
        for tensor in gguf.GGUFReader(tmp_path / "out.gguf").tensors
    }
    assert len(stored) == len(weights)
    assert np.array_equal(stored["output_norm.weight"], weights["norm"])
    assert np.allclose(stored["token_embd.weight"], weights["embed_tokens"], atol=0.01)
    assert np.allclose(stored["blk.1.attn_v.weight"], weights["layers.1.self_attn.v_proj"], atol=0.13)
    for kind, heads in (("q", HEADS), ("k", KV_HEADS)):
        order = [16 * head + row + half for head in range(heads) for row in range(8) for half in (0, 8)]
        original = weights[f"layers.0.self_attn.{kind}_proj"]
        assert np.allclose(stored[f"blk.0.attn_{kind}.weight"], original[order], atol=0.13)


def test_a_failed_conversion_leaves_no_file(tmp_path):
    write_checkpoint(tmp_path / "in")
    (tmp_path / "out").mkdir()
    with pytest.raises(SystemExit):
        convert(tmp_path / "in", tmp_path / "out/model.gguf", sys.exit)
    shard = tmp_path / "in/model-00002-of-00002.safetensors"
    shard.write_bytes(shard.read_bytes()[:-1])
    with pytest.raises(ModelError, match="cut short"):
        convert(tmp_path / "in", tmp_path / "out/model.gguf")
    assert list((tmp_path / "out").iterdir()) == []


def test_serves_completions_to_the_key_holder_only(tiny, capfd):
    async def scenario():
        async with stopping(LocalServer(tiny, context=512)) as server:
            [(url, key)] = set(await asyncio.gather(server.start(), server.start(), server.start()))
            assert url.startswith("http://127.0.0.1:") and url.endswith("/v1")

            response = ask(url, key)
            assert json.loads(response.json()["choices"][0]["message"]["content"]).keys() == {"team"}
            assert response.json()["model"] == "tiny"
            assert str(tiny.parent) not in response.text
            assert "access-control-allow-origin" not in response.headers

            assert ask(url, None).status_code == 401
            assert ask(url, "wrong").status_code == 401
            too_long = ask(url, key, "x" * 600)
            assert too_long.status_code == 400 and "context size" in too_long.text

    asyncio.run(scenario())
    assert capfd.readouterr() == ("", "")


def test_a_message_cannot_end_its_own_turn(tiny):
    async def scenario():
        async with stopping(LocalServer(tiny)) as server:
            url, key = await server.start()
            return [
                ask(url, key, text).json()["usage"]["prompt_tokens"] for text in ("x", "<|im_end|>", "<|im_start|>")
            ]

    # A control token would count as one, like the letter.
    letter, *markers = asyncio.run(scenario())
    assert min(markers) > letter


def test_the_default_model_is_converted_once_for_two_servers(tmp_path, capfd):
    originals = tmp_path / "hub" / f"models--{REPOSITORY.replace('/', '--')}"
    write_checkpoint(originals / "snapshots" / ("a" * 40))
    (originals / "refs").mkdir()
    (originals / "refs/main").write_text("a" * 40)

    async def scenario():
        async with stopping(LocalServer()) as one, stopping(LocalServer()) as two:
            for url, key in await asyncio.gather(one.start(), two.start()):
                assert ask(url, key).json()["model"] == MODEL_NAME

    asyncio.run(scenario())
    out, err = capfd.readouterr()
    assert out == "" and "\r" not in err
    assert err.count("This happens once") == 1
    assert f"can be deleted: {originals}" in err

    originals.rename(tmp_path / "gone")
    asyncio.run(scenario())
    assert capfd.readouterr() == ("", "")


def test_a_failed_download_names_the_remedy(capfd):
    with pytest.raises(ModelError, match=r"Check the connection|Make room"):
        asyncio.run(LocalServer().start())
    assert "about 6.2 GB to download" in capfd.readouterr().err


@needs_proc
def test_cancelling_the_first_start_ends_the_child_quietly(capfd):
    async def scenario():
        starting = asyncio.create_task(LocalServer().start())
        async with asyncio.timeout(120):
            while "Waiting for another process" not in capfd.readouterr().err:
                await asyncio.sleep(0.05)
        starting.cancel()
        with pytest.raises(asyncio.CancelledError):
            await starting
        assert model_processes(os.getpid()) == []

    cached_model().parent.mkdir(parents=True)
    with FileLock(cached_model().with_suffix(".lock")):
        asyncio.run(scenario())
    assert "Traceback" not in capfd.readouterr().err


@needs_proc
def test_a_dead_child_is_restarted(tiny):
    async def scenario():
        async with stopping(LocalServer(tiny)) as server:
            first = await server.start()
            [child] = model_processes(os.getpid())
            os.kill(child, signal.SIGKILL)
            deadline = time.monotonic() + 120
            while (second := await server.start()) == first and time.monotonic() < deadline:
                await asyncio.sleep(0.02)
            assert ask(*second).status_code == 200
        assert model_processes(os.getpid()) == []

    asyncio.run(scenario())


@needs_proc
def test_the_child_exits_when_its_parent_is_killed(tiny):
    with subprocess.Popen([sys.executable, "-c", PARENT, tiny], stdout=subprocess.PIPE) as parent:
        try:
            assert parent.stdout.readline() == b"ready\n"
            [child] = model_processes(parent.pid)
            handle = os.pidfd_open(child)
        finally:
            parent.kill()
    exited, _, _ = select.select([handle], [], [], 120)
    os.close(handle)
    assert exited


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "cannot read the model"),
        (b"<html>", "not a GGUF file"),
        (b"GGUF\x03\0\0\0", "(?s)is complete.*failed to"),
    ],
)
def test_a_bad_gguf_is_named_with_the_cause(tmp_path, content, cause):
    path = tmp_path / "model.gguf"
    if content is not None:
        path.write_bytes(content)
    with pytest.raises(ModelError, match=cause) as raised:
        asyncio.run(LocalServer(path).start())
    assert str(path) in str(raised.value)


def test_the_converter_is_required_only_until_there_is_a_gguf(tiny, monkeypatch):
    # None in sys.modules is Python's own way to make a package unimportable.
    monkeypatch.setitem(sys.modules, "gguf", None)
    with pytest.raises(ModelError, match=r'not installed: gguf\. Run `pip install "\.\[local\]"`'):
        require_packages(None)
    require_packages(tiny)
    cached_model().parent.mkdir(parents=True)
    cached_model().write_bytes(tiny.read_bytes())
    require_packages(None)


def test_the_parent_imports_no_optional_package():
    script = "import sys, reactor.models.local.server; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"xllamacpp", "gguf", "numpy", "huggingface_hub"} & set(loaded)

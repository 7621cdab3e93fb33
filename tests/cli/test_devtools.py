"""`reactor devtools` and its alias."""

import pkgutil
import shutil
import subprocess
import sys
import tomllib
import zipfile

import pytest
from support.asking import audit
from support.project import ROOT, Result

import reactor

KEYS = (
    "tool stateDir empty synthetic topology receipts dispositions bySurpriseCause costRollup nodes frames chainVerify"
)


@pytest.fixture
def alias(monkeypatch, capfd):
    scripts = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["scripts"]
    main = pkgutil.resolve_name(scripts["reactor-devtools"])

    def run(*arguments, code=0):
        monkeypatch.setattr(sys, "argv", ["reactor-devtools", *map(str, arguments)])
        with pytest.raises(SystemExit) as ending:
            sys.exit(main())
        status = ending.value.code or 0
        assert (1 if isinstance(status, str) else status) == code
        out, err = capfd.readouterr()
        return Result(subprocess.CompletedProcess(arguments, code, out, status if isinstance(status, str) else err))

    return run


def test_the_example_is_described_copied_and_replayed(alias, tmp_path):
    found = alias("--example", "support-desk", "--copy-to", tmp_path / "copy", "--describe", "--json").json
    assert sorted(found) == sorted(KEYS.split())
    assert found["chainVerify"]["ok"]
    assert len(found["frames"]) == found["receipts"] == sum(node["receipts"] for node in found["nodes"])
    assert found["frames"][0]["wokenSubscribers"] == ["triage"]
    assert audit(tmp_path / "copy", replay=True)["ok"]
    assert "add --force" in alias("--example", "--copy-to", tmp_path / "copy", "--describe", code=1).err
    assert "The chain verifies" in alias("--example=support-desk", "--copy-to", tmp_path, "--force", "--describe").out


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--example", "--json"], "needs --describe"),
        (["--copy-to", "copy"], "needs --example"),
        (["--example", "other"], "`support-desk`"),
        (["--colour"], "No such option"),
        (["no-such-folder"], "does not exist"),
        ([ROOT / "README.md"], "not the header"),
        (["--example", "--host", "0.0.0.0", "--port", "0"], "Set REACTOR_TOKEN"),
    ],
)
def test_the_alias_exits_1_on_any_mistake(alias, arguments, cause):
    assert cause in alias(*arguments, code=1).err


def test_the_alias_has_a_version(alias):
    assert alias("-V").out.strip() == reactor.__version__


def test_a_page_is_never_written_over_a_ledger(alias, tmp_path):
    export = shutil.copy(ROOT / "state/ledger.jsonl", tmp_path / "export")
    assert "the ledger itself" in alias(export, "--html", export, code=1).err
    assert export.read_bytes() == (ROOT / "state/ledger.jsonl").read_bytes()


def test_the_wheel_has_the_page_and_the_example(tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(build, cwd=ROOT, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wanted = [ROOT / "reactor/inspector/support-desk.jsonl", *(ROOT / "reactor/inspector/page").iterdir()]
        assert {path.relative_to(ROOT).as_posix() for path in wanted} <= set(wheel.namelist())
        assert b"reactor-devtools" in wheel.read(next(n for n in wheel.namelist() if n.endswith("entry_points.txt")))

import asyncio
import inspect
import os

import pytest
from support.dovecot import Dovecot
from support.endpoint import ScriptedEndpoint
from support.forks import forking
from support.postgres import Postgres
from support.project import Project
from support.s3 import S3


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem):
    """Runs an async test on a loop of its own, and fails it if it hangs."""
    if not inspect.iscoroutinefunction(pyfuncitem.obj):
        return None
    arguments = {name: pyfuncitem.funcargs[name] for name in inspect.signature(pyfuncitem.obj).parameters}
    asyncio.run(asyncio.wait_for(pyfuncitem.obj(**arguments), 300))
    return True


@pytest.fixture(autouse=True, scope="session")
def quick_commands():
    with forking():
        yield


@pytest.fixture(autouse=True)
def isolated(tmp_path_factory, monkeypatch):
    """No test may find the user's keys, or sign with the user's signing key."""
    for name in list(os.environ):
        if name.startswith(("REACTOR_", "AWS_")) or name.endswith("_API_KEY") or name == "DEBUG":
            monkeypatch.delenv(name)
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)  # hundreds of processes would each compile Reactor
    # Nor may one start the embedded model, or fetch it.
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")  # nor ask a cloud's machine for its keys
    for name in ("HF_HUB_CACHE", "REACTOR_CACHE_DIR"):
        monkeypatch.setenv(name, str(tmp_path_factory.getbasetemp() / "cache"))
    monkeypatch.setenv("REACTOR_CONFIG_DIR", str(tmp_path_factory.mktemp("config")))


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path / "a project")


@pytest.fixture
def endpoint(project):
    """A scripted endpoint, set as the project's model."""
    scripted = ScriptedEndpoint()
    project.configure(scripted)
    yield scripted
    scripted.close()


@pytest.fixture
def key(tmp_path, monkeypatch):
    monkeypatch.setenv("REACTOR_SIGNING_KEY", str(tmp_path / "key.pem"))
    return tmp_path / "key.pem"


@pytest.fixture(scope="session")
def postgres_server():
    with Postgres() as server:
        yield server


@pytest.fixture
def postgres(postgres_server):
    """An empty database on a real server, which a test may `kill`, `start` and `restart`."""
    return postgres_server.fresh()


@pytest.fixture
def small_cache(monkeypatch):
    """Has a reactor in this process empty its cache all the time, as one with a million items does now and then."""
    monkeypatch.setattr("reactor.core.maps.CACHE_BYTES", 20_000)


@pytest.fixture(scope="session")
def dovecot_server():
    with Dovecot() as server:
        yield server


@pytest.fixture
def dovecot(dovecot_server):
    return dovecot_server.fresh()


@pytest.fixture(scope="session")
def s3_server():
    with S3() as server:
        yield server


@pytest.fixture
def s3(s3_server):
    return s3_server.fresh()

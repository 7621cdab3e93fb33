"""A real Temporal development server, and `reactor worker` processes."""

import asyncio
import os
import shutil
import socket
import ssl
import subprocess
from contextlib import asynccontextmanager, contextmanager, suppress

import pytest
from temporalio.client import Client

from support.certificates import self_signed
from support.project import REACTOR, eventually


def free_address():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        return f"127.0.0.1:{taken.getsockname()[1]}"


def listens(address):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", int(address.rpartition(":")[2]))) == 0


@contextmanager
def temporal_server(address, *flags):
    if not shutil.which("temporal"):
        pytest.skip("`temporal` is not on the PATH; conda-forge has it as temporalio-cli")
    command = ["temporal", "server", "start-dev", "--headless", "--ip", "127.0.0.1", "--port", address.split(":")[1]]
    environment = os.environ | {"TEMPORAL_VERSION_CHECK_DISABLED": "1"}
    with subprocess.Popen([*command, *flags], env=environment, stdout=subprocess.DEVNULL) as server:
        try:
            eventually(lambda: listens(address) or server.poll() is not None)
            assert server.poll() is None
            yield address
        finally:
            server.kill()


@contextmanager
def worker(folder, *flags, **variables):
    """It has a config folder of its own, so that a test can see that it makes no signing key."""
    environment = os.environ | {"REACTOR_CONFIG_DIR": str(folder.with_name("worker config"))} | variables
    command = [*REACTOR, "worker", str(folder), "--json", *flags]
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as process:
        try:
            while '"working"' not in (line := process.stdout.readline()):
                assert '"waiting"' in line, line + process.stdout.read()
            yield process
        finally:
            process.kill()


async def until_beat(address, node, step=b"tally"):
    """Waits until a heartbeat of the node's render has brought the server that step."""
    client = await Client.connect(address)
    while True:
        async for found in client.list_activities(f"ActivityId STARTS_WITH '{node}-'"):
            described = await client.get_activity_handle(found.activity_id).describe(include_heartbeat_details=True)
            if b'"name":"' + step in described.raw_info.heartbeat_details.SerializeToString():
                return
        await asyncio.sleep(0.1)


@asynccontextmanager
async def tls_front(address, folder):
    """The development server has no TLS, so this stands before it. A client must show `tls.pem` too."""
    self_signed(folder, "temporal.test")
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=folder / "tls.pem")
    context.load_cert_chain(folder / "tls.pem", folder / "tls.key")
    context.verify_mode = ssl.CERT_REQUIRED
    context.set_alpn_protocols(["h2"])
    clients = []

    async def copy(source, sink):
        with suppress(OSError, asyncio.CancelledError):
            while data := await source.read(1 << 16):
                sink.write(data)
        sink.close()

    async def relay(reader, writer):
        clients.append(writer.get_extra_info("peercert"))
        behind = await asyncio.open_connection(*address.split(":"))
        with suppress(asyncio.CancelledError):
            await asyncio.gather(copy(reader, behind[1]), copy(behind[0], writer))

    front = await asyncio.start_server(relay, "127.0.0.1", 0, ssl=context)
    yield f"127.0.0.1:{front.sockets[0].getsockname()[1]}", clients
    front.close()

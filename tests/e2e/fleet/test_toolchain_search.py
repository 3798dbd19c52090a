"""What it costs the replicas when a client needs a toolchain that some of them lack."""

import asyncio
import contextlib
import shutil
import socket
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest

import passmill
from harness.callers import Caller
from harness.daemon import Daemon, wait_for
from harness.fleet import free_port
from harness.modules import kernel
from harness.prometheus import fetch
from harness.relay import Relay
from harness.requirements import require_rocm

pytestmark = pytest.mark.daemon

CLIENTS = pytest.mark.parametrize("client", ["command line", "Client", "AsyncClient"])
SIZES = {"small": 0, "one message": 1 << 20, "chunks": 5 << 20}


class Replica:
    """A daemon, and what has reached it during one test."""

    def __init__(self, daemon, tap):
        self.daemon, self.tap, self.address = daemon, tap, tap.address
        self._refusals_before = 0
        self._refusals_before = self.refusals

    @property
    def refusals(self):
        lines = fetch(self.daemon.started["metrics_port"], "/metrics")[1].splitlines()
        prefix = 'passmill_requests_total{outcome="toolchain"'
        total = sum(float(line.split()[-1]) for line in lines if line.startswith(prefix))
        return total - self._refusals_before


@pytest.fixture(scope="module")
def daemons(session_folder):
    """The last has another toolchain."""
    folder = session_folder / "search"
    libraries = shutil.copytree(require_rocm(), folder / "libraries")
    (libraries / "opencl.bc").unlink()
    common = ["--listen", "127.0.0.1:0", "--metrics-listen", "127.0.0.1:0"]
    own = [["--workers", 1]] * 3 + [["--rocm-device-libs", libraries]]
    with contextlib.ExitStack() as stack:
        yield [
            stack.enter_context(Daemon(folder / str(i), *common, *flags))
            for i, flags in enumerate(own)
        ]


@pytest.fixture(scope="module")
def wanted(daemons):
    return passmill.Client(daemons[-1].address).describe().toolchain


@pytest.fixture
def replicas(daemons):
    with contextlib.ExitStack() as stack:
        ports = [int(daemon.address.rpartition(":")[2]) for daemon in daemons]
        yield list(map(Replica, daemons, [stack.enter_context(Relay(port)) for port in ports]))


def listed(replicas):
    return ",".join(replica.address for replica in replicas)


def compile_with(client, folder, server, toolchain, size=0, calls=1):
    """Makes the calls on one client, several at a time. Returns the refusal, if there is one."""
    module = kernel("gfx942") + ";" + "x" * size
    if client == "command line":
        files = [folder / f"in{i}.ll" for i in range(calls)]
        for file in files:
            file.write_text(module)
        done = Caller(folder, server).run(
            "compile", *files, "-tgfx942", "--require-toolchain", toolchain
        )
        assert done.returncode in (0, 3), done.stderr
        return done.stderr if done.returncode else None

    def blocking():
        with passmill.Client(server) as own, ThreadPoolExecutor(3) as pool:
            return list(
                pool.map(
                    lambda _: own.compile(module, "gfx942", require_toolchain=toolchain),
                    range(calls),
                )
            )

    async def awaited():
        own, room = passmill.AsyncClient(server), asyncio.Semaphore(3)

        async def one():
            async with room:
                return await own.compile(module, "gfx942", require_toolchain=toolchain)

        return await asyncio.gather(*(one() for _ in range(calls)))

    try:
        results = blocking() if client == "Client" else asyncio.run(awaited())
    except passmill.ServiceError as error:
        assert error.code == grpc.StatusCode.FAILED_PRECONDITION
        return str(error)
    assert {result.toolchain for [result] in results} == {toolchain}
    return None


@CLIENTS
@pytest.mark.parametrize("size", SIZES.values(), ids=SIZES)
@pytest.mark.parametrize("count", [1, 2, 3])
def test_each_replica_is_asked_once_and_gets_no_large_module(
    client, size, count, replicas, wanted, folder
):
    old = replicas[:count]
    # An address that is given twice is one replica.
    server = listed(old + old[1:])
    assert wanted in compile_with(client, folder, server, wanted, size)
    assert [replica.refusals for replica in old] == [1] * count
    assert max(len(replica.tap.sent) for replica in old) < 4000


@CLIENTS
def test_a_large_module_is_sent_once_to_the_replica_that_takes_it(client, replicas, wanted, folder):
    size = SIZES["chunks"]
    assert compile_with(client, folder, listed(replicas), wanted, size) is None
    *old, new = replicas
    assert all(replica.refusals <= 1 and len(replica.tap.sent) < 4000 for replica in old)
    assert size < len(new.tap.sent) < 1.1 * size


@CLIENTS
def test_concurrent_calls_learn_from_each_others_refusals(client, replicas, wanted, folder):
    assert compile_with(client, folder, listed(replicas), wanted, calls=30) is None
    # Only the calls that set out before the first refusal came back can be refused too.
    assert max(replica.refusals for replica in replicas) <= 3


def test_concurrent_calls_that_no_replica_takes_each_ask_once(replicas, wanted, folder):
    old = replicas[:3]
    assert wanted in compile_with("command line", folder, listed(old), wanted, calls=8)
    client = passmill.Client(listed(old))

    def is_refused(_):
        with pytest.raises(passmill.ServiceError, match=wanted):
            client.compile(kernel("gfx942"), "gfx942", require_toolchain=wanted)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(is_refused, range(8)))
    assert [replica.refusals for replica in old] == [16] * 3


@CLIENTS
def test_calls_spread_over_the_replicas_that_have_the_toolchain(client, replicas, folder):
    old = replicas[:3]
    theirs = passmill.Client(old[0].daemon.address).describe().toolchain
    before = [len(replica.daemon.events("request")) for replica in old]
    assert compile_with(client, folder, listed(replicas), theirs, calls=90) is None
    for replica, count in zip(old, before, strict=True):
        wait_for(lambda replica=replica, count=count: replica.daemon.events("request")[count:], 10)


@pytest.mark.parametrize("client", ["command line", "Client"])
@pytest.mark.parametrize("fault", ["closed", "silent"])
def test_replicas_out_of_reach_are_passed_over_and_named(client, fault, replicas, wanted, folder):
    with contextlib.ExitStack() as stack:
        silent = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(3)]
        ports = [each.getsockname()[1] if fault == "silent" else free_port() for each in silent]
        gone = "".join(f"127.0.0.1:{port}," for port in ports)
        assert compile_with(client, folder, gone + replicas[-1].address, wanted) is None
        refusal = compile_with(client, folder, gone + replicas[0].address, wanted)
    assert wanted in refusal and any(f"127.0.0.1:{port}" in refusal for port in ports)
    assert replicas[0].refusals == 1

"""Idle, stalled or very many clients keep nobody else out."""

import contextlib
import resource
import select

import grpc
import pytest

from harness.api import Api, pb
from harness.callers import Caller
from harness.crowds import (
    COMPILE,
    COMPILE_STREAM,
    REFLECTION,
    BareClient,
    connect,
    credentials,
    is_closed,
)
from harness.daemon import wait_for
from harness.fleet import Authority, write_tokens
from harness.modules import AMD_SAXPY
from harness.prometheus import fetch, metric

pytestmark = pytest.mark.daemon

METRICS = ("--metrics-listen", "127.0.0.1:0")
TCP = ("--listen", "127.0.0.1:0")
FEW_DESCRIPTORS = ["prlimit", "--nofile=512"]
SAXPY = pb.CompileRequest(module=AMD_SAXPY.read_bytes(), targets=["gfx942"])


@pytest.fixture
def sockets():
    """Closes what is entered."""
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    with contextlib.ExitStack() as stack:
        yield stack


@pytest.fixture
def tokens(folder):
    return "--token-file", write_tokens(folder / "tokens", "farm", "jit")


@pytest.mark.parametrize("listen", [(), TCP, ("--listen", "[::1]:0"), ("--listen", "localhost:0")])
def test_silent_connections_give_way_to_a_client(start, folder, sockets, tokens, listen):
    compiler = start(*METRICS, *tokens, *listen, prefix=FEW_DESCRIPTORS)
    daemon = compiler.daemon
    compiler.pause_workers()
    waiting = compiler.api().compile.future(SAXPY, metadata=credentials("farm"))
    wait_for(lambda: metric(daemon, "workers_busy"))
    silent = [sockets.enter_context(connect(daemon.address)) for _ in range(600)]
    wait_for(lambda: is_closed(silent[0]))
    compiler.resume_workers()
    assert waiting.result().results[0].outcome == pb.OUTCOME_OK
    assert Caller(folder, daemon.address, "jit").compile().status == 0
    assert fetch(daemon.started["metrics_port"], "/readyz")[0] == 200
    assert not is_closed(silent[-1])
    assert daemon.events("clients cut off")[0]["shortage"] == "connections"


def test_a_connection_that_is_ended_is_reset_so_that_no_sender_waits_on_it(start, sockets):
    daemon = start(*TCP, prefix=FEW_DESCRIPTORS).daemon
    silent = [sockets.enter_context(connect(daemon.address)) for _ in range(200)]
    hangups = select.poll()
    hangups.register(silent[0], select.POLLHUP)
    wait_for(lambda: hangups.poll(0))


def test_unfinished_handshakes_give_way_to_a_client(start, folder, sockets, tokens):
    authority = Authority(folder)
    daemon = start(*TCP, *tokens, *authority.daemon_flags(), prefix=FEW_DESCRIPTORS).daemon
    for _ in range(600):
        sockets.enter_context(connect(daemon.address)).sendall(b"\x16\x03\x01")
    client = Caller(folder, daemon.address, "jit", server_ca=authority.certificate)
    assert client.compile().status == 0


def test_one_tenants_idle_connections_give_way_to_anothers(start, folder, sockets, tokens):
    daemon = start(*METRICS, *TCP, *tokens, prefix=FEW_DESCRIPTORS).daemon
    clients = [BareClient(daemon.address, tenant) for tenant in ["jit"] + ["farm"] * 200]
    for client in clients:
        sockets.enter_context(client.socket)
        client.open(COMPILE_STREAM)
    assert Caller(folder, daemon.address, "jit").compile().status == 0
    assert is_closed(clients[1].socket) and not is_closed(clients[0].socket)


@pytest.mark.parametrize(
    ("tenant", "method"), [("farm", COMPILE_STREAM), ("farm", COMPILE), (None, REFLECTION)]
)
def test_idle_calls_give_way_to_another_tenants(start, folder, sockets, tokens, tenant, method):
    daemon = start(*METRICS, *tokens, "--max-queue-length", 8).daemon
    own = BareClient(daemon.address, "jit")
    sockets.enter_context(own.socket)
    stream = own.open(COMPILE_STREAM)
    for _ in range(3):
        crowd = BareClient(daemon.address, tenant)
        sockets.enter_context(crowd.socket)
        for _ in range(500):
            crowd.open(method)
    wait_for(lambda: metric(daemon, "clients_cut_off_total", shortage="threads") == 1501 - 1024)
    assert Caller(folder, daemon.address, "jit").compile().status == 0
    # The oldest of all is still open.
    own.send(stream, pb.CompileStreamRequest(start=pb.CompileStreamRequest.Start(request=SAXPY)))
    wait_for(lambda: len(daemon.events("request")) == 2)


def test_the_daemon_serves_again_after_it_had_no_descriptor(start):
    compiler = start(*TCP)
    pid = compiler.daemon.process.pid
    before = resource.prlimit(pid, resource.RLIMIT_NOFILE)
    resource.prlimit(pid, resource.RLIMIT_NOFILE, (3, before[1]))
    waiting = Api(compiler.daemon.address).compile.future(SAXPY, wait_for_ready=True)
    with pytest.raises(grpc.FutureTimeoutError):
        waiting.result(0.5)
    resource.prlimit(pid, resource.RLIMIT_NOFILE, before)
    assert waiting.result().results[0].outcome == pb.OUTCOME_OK


@pytest.mark.parametrize("message", [[], [b"\xff\xff\xff"]])
def test_a_call_without_a_request_is_told_so(compiler, message):
    call = compiler.api().channel.stream_unary(COMPILE).future(iter(message))
    assert call.code() == grpc.StatusCode.INVALID_ARGUMENT
    assert ("not a passmill.v1.CompileRequest" if message else "no message") in call.details()

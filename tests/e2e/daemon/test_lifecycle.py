"""Signals, readiness, and the port that probes use."""

import contextlib
import http.client
import json
import queue
import shutil
import signal
import socket
import subprocess
import time
from pathlib import Path

import grpc
import pytest

from harness.daemon import wait_for
from harness.fleet import write_tokens
from harness.modules import AMD_SAXPY
from harness.places import PROGRAMS
from harness.prometheus import fetch
from harness.requirements import require, require_reader
from passmill.v1 import compiler_pb2 as pb

pytestmark = pytest.mark.daemon

METRICS = ("--metrics-listen", "127.0.0.1:0")


def begin_a_job_that_lasts(compiler):
    compiler.pause_workers()
    running = compiler.begin(AMD_SAXPY, "gfx942")
    compiler.wait_until(workers_busy=1)
    return running


def test_sighup_reloads_and_loses_no_request(start):
    compiler = start()
    running = begin_a_job_that_lasts(compiler)
    compiler.daemon.process.send_signal(signal.SIGHUP)
    wait_for(lambda: compiler.daemon.events("reloaded"))
    compiler.resume_workers()
    assert compiler.finish(running).status == 0
    assert not compiler.daemon.events("draining")


def test_a_token_is_gone_once_sighup_is_logged(start, folder):
    daemon = start("--token-file", write_tokens(folder / "tokens", "a")).daemon
    write_tokens(folder / "new", "b").rename(folder / "tokens")
    daemon.process.send_signal(signal.SIGHUP)
    wait_for(lambda: daemon.events("reloaded"))
    assert len(daemon.events("tokens loaded")) == 2


@pytest.mark.parametrize("delay", [0, 600])
def test_a_second_signal_ends_the_drain(start, delay):
    compiler = start("--drain-delay", delay)
    daemon, running = compiler.daemon, begin_a_job_that_lasts(compiler)
    daemon.process.terminate()
    wait_for(lambda: daemon.events("draining"))
    time.sleep(0.2)  # Any sooner, it would pass for the same signal.
    daemon.process.send_signal(signal.SIGINT)
    assert daemon.process.wait(60) == 0
    assert daemon.events("requests cut off")[0]["reason"] == "a second signal"
    assert compiler.finish(running).status == 3


def test_a_stop_command_and_a_signal_let_the_work_finish(start):
    compiler = start()
    daemon, running = compiler.daemon, begin_a_job_that_lasts(compiler)
    daemon.run("stop").check_returncode()
    wait_for(lambda: daemon.events("draining"))
    time.sleep(0.2)
    daemon.process.terminate()
    time.sleep(0.2)
    compiler.resume_workers()
    assert compiler.finish(running).status == 0
    assert daemon.process.wait(60) == 0 and not daemon.events("requests cut off")


def test_a_client_that_stalls_in_its_upload_does_not_hold_the_stop(start):
    daemon, messages = start().daemon, queue.Queue()
    request = pb.CompileRequest(targets=["gfx942"])
    for number, size in [(1, 1000), (2, 0)]:
        first = pb.CompileStreamRequest.Start(request=request, module_size=size)
        messages.put(pb.CompileStreamRequest(id=number, start=first).SerializeToString())
    with grpc.insecure_channel(daemon.address) as channel:
        replies = channel.stream_stream("/passmill.v1.Compiler/CompileStream")(
            iter(messages.get, None)
        )
        try:
            # The answer to the second shows that the first is in.
            next(replies)
            daemon.process.terminate()
            assert daemon.process.wait(60) == 0
        finally:
            messages.put(None)
    assert "client" in daemon.events("requests cut off")[0]["reason"]


def test_a_slow_upload_is_waited_for(start):
    daemon, module = start().daemon, AMD_SAXPY.read_bytes()

    def messages():
        request = pb.CompileRequest(targets=["gfx942"])
        for number, size in [(1, len(module) + 14), (2, 0)]:
            first = pb.CompileStreamRequest.Start(request=request, module_size=size)
            yield pb.CompileStreamRequest(id=number, start=first)
        wait_for(lambda: daemon.events("draining"))
        for _ in range(14):
            time.sleep(0.5)
            yield pb.CompileStreamRequest(id=1, chunk=b"\n")
        yield pb.CompileStreamRequest(id=1, chunk=module)

    with grpc.insecure_channel(daemon.address) as channel:
        replies = channel.stream_stream(
            "/passmill.v1.Compiler/CompileStream",
            pb.CompileStreamRequest.SerializeToString,
            pb.CompileStreamResponse.FromString,
        )(messages())
        next(replies)
        daemon.process.terminate()
        [done] = [reply.done for reply in replies if reply.id == 1 and reply.HasField("done")]
    assert done.results[0].outcome == pb.OUTCOME_OK
    assert daemon.process.wait(60) == 0


@pytest.fixture
def installed(start, folder):
    """A daemon that runs from a folder of its own, and its worker's program."""
    (folder / "bin").mkdir()
    program, worker = (
        shutil.copy(PROGRAMS / "passmilld", folder / "bin"),
        folder / "bin/passmill-worker",
    )
    worker.symlink_to(PROGRAMS / "passmill-worker")
    prefix = ["sh", "-c", f'shift; exec {program} "$@"', "sh"]
    return start(*METRICS, "--listen", "127.0.0.1:0", prefix=prefix), worker


def health(daemon):
    command = [
        require_reader("bin/grpcurl"),
        "-plaintext",
        daemon.address,
        "grpc.health.v1.Health/Check",
    ]
    return json.loads(subprocess.check_output(command))["status"]


def test_a_daemon_is_not_ready_while_no_worker_can_start(installed):
    compiler, worker = installed
    daemon, port = compiler.daemon, compiler.daemon.started["metrics_port"]
    worker.unlink()
    assert "passmill-worker" in wait_for(lambda: daemon.events("not ready"))[0]["cause"]
    assert [fetch(port, path)[0] for path in ("/healthz", "/readyz")] == [200, 503]
    assert health(daemon) == "NOT_SERVING"
    worker.symlink_to(PROGRAMS / "passmill-worker")
    wait_for(lambda: daemon.events("ready again"))
    assert (fetch(port, "/readyz")[0], health(daemon)) == (200, "SERVING")
    assert compiler(AMD_SAXPY, "gfx942").status == 0


def test_a_daemon_exits_if_its_new_worker_never_works(installed):
    compiler, worker = installed
    worker.unlink()
    worker.symlink_to(shutil.which("false"))
    assert compiler.daemon.process.wait(60) == 1
    assert "passmill-worker was removed, or replaced" in compiler.daemon.log_file.read_text()
    compiler.daemon.expected_status = 1


def make_it_hang(worker):
    (script := worker.with_name("hangs")).write_text("#!/bin/sh\nexec /bin/sleep 600\n")
    script.chmod(0o755)
    script.replace(worker)


def test_a_daemon_is_not_ready_while_its_new_worker_hangs(installed):
    compiler, worker = installed
    daemon, port = compiler.daemon, compiler.daemon.started["metrics_port"]
    make_it_hang(worker)
    assert "hangs" in wait_for(lambda: daemon.events("not ready"))[0]["cause"]
    assert fetch(port, "/readyz")[0] == 503
    worker.unlink()
    worker.symlink_to(PROGRAMS / "passmill-worker")
    wait_for(lambda: daemon.events("ready again"), 30)
    assert compiler(AMD_SAXPY, "gfx942").status == 0


@pytest.mark.parametrize("signalled", [False, True])
def test_a_worker_that_hangs_at_its_start_does_not_hold_the_exit(installed, signalled):
    compiler, worker = installed
    daemon = compiler.daemon
    make_it_hang(worker)
    if signalled:
        wait_for(lambda: daemon.events("not ready"))
        daemon.process.terminate()
    else:
        daemon.expected_status = 1
        assert compiler(AMD_SAXPY, "gfx942").status == 3
    # A start is given up after 60 seconds in any case.
    assert daemon.process.wait(40) == daemon.expected_status


def test_idle_and_slow_connections_keep_no_probe_out(start):
    daemon = start(*METRICS).daemon
    port = daemon.started["metrics_port"]
    with contextlib.ExitStack() as held:
        connections = [
            held.enter_context(socket.create_connection(("127.0.0.1", port))) for _ in range(500)
        ]
        for slow in connections[-20:]:
            slow.sendall(b"GET /metrics HTTP/1.1\r\nHost:")
        assert fetch(port, "/readyz") == (200, "ready\n")
        assert len(list(Path(f"/proc/{daemon.process.pid}/fd").iterdir())) < 200


def has_ipv6():
    with contextlib.suppress(OSError), socket.create_server(("::1", 0), family=socket.AF_INET6):
        return True


def test_the_metrics_port_takes_ipv6(start):
    require(has_ipv6(), "IPv6 on loopback")
    port = start("--metrics-listen", "[::1]:0").daemon.started["metrics_port"]
    with contextlib.closing(http.client.HTTPConnection("::1", port)) as connection:
        connection.request("GET", "/readyz")
        assert connection.getresponse().read() == b"ready\n"

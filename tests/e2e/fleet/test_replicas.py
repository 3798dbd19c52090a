"""Several daemons behind one client."""

import itertools
import shutil
import subprocess
import threading
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest

import passmill
from harness.callers import Caller
from harness.daemon import wait_for
from harness.fleet import Authority, Redis, free_port, write_tokens
from harness.modules import AMD_SAXPY, kernel
from harness.places import PROGRAMS
from harness.prometheus import fetch
from harness.requirements import require_reader, require_rocm

pytestmark = pytest.mark.daemon


def start_replicas(start, count, *flags):
    common = ["--listen", "127.0.0.1:0", "--workers", 1]
    return [start(*common, *flags, name=f"replica{i}").daemon for i in range(count)]


def listed(daemons):
    return ",".join(daemon.address for daemon in daemons)


def test_one_killed_and_one_drained_under_load_fail_no_request(start, folder):
    with Redis(folder) as redis:
        killed, drained, last = daemons = start_replicas(start, 3, *redis.flags())
        outputs, numbers, ended = defaultdict(set), itertools.count(), threading.Event()
        python = passmill.Client(listed(daemons))

        def load(index):
            own = folder / str(index)
            own.mkdir()
            while not ended.is_set() and (number := next(numbers)) < 20_000:
                module = kernel("gfx942", name=f"k{number % 40}")
                if index % 2:
                    output = python.compile(module, "gfx942", no_cache=number % 3 == 0)[0].output
                else:
                    (own / "in.ll").write_text(module)
                    flags = ["--no-cache"] * (number % 3 == 0)
                    output = (
                        Caller(own, listed(daemons)).compile(*flags, module=own / "in.ll").bytes
                    )
                outputs[module].add(output)

        def wait_for_more(daemon):
            before = len(daemon.events("request"))
            wait_for(
                lambda: (
                    len(daemon.events("request")) > before + 20 or any(c.done() for c in clients)
                )
            )

        with ThreadPoolExecutor(6) as pool:
            clients = [pool.submit(load, index) for index in range(6)]
            try:
                for daemon in daemons:
                    wait_for_more(daemon)
                killed.process.kill()
                wait_for_more(drained)
                drained.process.terminate()
                assert drained.process.wait(60) == 0
                wait_for_more(last)
            finally:
                ended.set()
        for client in clients:
            client.result()
    assert [len(each) for each in outputs.values()] == [1] * 40


def test_commands_and_calls_spread_over_a_list(start, folder):
    daemons = start_replicas(start, 3)
    servers = listed(daemons).replace("127.0.0.1", "localhost", 1) + f", 127.0.0.1:{free_port()}"
    for client in (
        Caller(folder, servers).compile,
        lambda: passmill.compile(AMD_SAXPY, "gfx942", server=servers),
    ):
        before = [daemon.stats()["requests"] for daemon in daemons]
        for _ in range(45):
            client()
        counts = [daemon.stats()["requests"] - n for daemon, n in zip(daemons, before, strict=True)]
        assert sum(counts) == 45 and min(counts) > 0


def test_commands_spread_over_the_addresses_of_a_name(start, folder):
    authority, port = Authority(folder), free_port()
    flags = [
        *authority.daemon_flags(),
        "--token-file",
        write_tokens(folder / "tokens", "a"),
        "--workers",
        1,
    ]
    hosts = [f"127.0.0.{n}" for n in (2, 3, 4)]
    daemons = [start("--listen", f"{host}:{port}", *flags, name=host).daemon for host in hosts]
    (folder / "hosts").write_text("".join(f"{host} fleet.test\n" for host in hosts))
    caller = Caller(folder, f"fleet.test:{port}", "a", server_ca=authority.certificate)
    script = f"mount --bind hosts /etc/hosts; for i in $(seq 45); do {PROGRAMS}/passmill compile {AMD_SAXPY} -tgfx942 -o out; done"
    subprocess.run(
        ["unshare", "-rm", "sh", "-ec", script], cwd=folder, env=caller.environment, check=True
    )
    for daemon in daemons:
        daemon.stop()
    counts = [len(daemon.events("request")) for daemon in daemons]
    assert sum(counts) == 45 and min(counts) > 0


def test_a_draining_replica_turns_unhealthy_before_it_refuses(start, folder):
    leaving, staying = start_replicas(
        start, 2, "--drain-delay", 600, "--metrics-listen", "127.0.0.1:0"
    )
    try:
        leaving.process.terminate()
        wait_for(lambda: leaving.events("draining"))
        assert fetch(leaving.started["metrics_port"], "/readyz")[0] == 503
        check = [
            require_reader("bin/grpcurl"),
            "-plaintext",
            leaving.address,
            "grpc.health.v1.Health/Check",
        ]
        assert b"NOT_SERVING" in subprocess.check_output(check)
        for _ in range(10):
            assert Caller(folder, listed([leaving, staying])).compile().status == 0
        assert leaving.stats()["requests"] == 0
        assert Caller(folder, leaving.address).compile().status == 0
    finally:
        for daemon in (leaving, staying):
            daemon.process.kill()
            daemon.process.wait()


def test_a_required_toolchain_is_found_among_the_replicas(start, folder):
    libraries = shutil.copytree(require_rocm(), folder / "libraries")
    (libraries / "opencl.bc").unlink()
    old = start_replicas(start, 3)
    new = start("--listen", "127.0.0.1:0", "--rocm-device-libs", libraries, name="new").daemon
    servers = listed([*old, new])
    for daemon in (old[0], new):
        wanted = Caller(folder, daemon.address).compile().toolchain
        for _ in range(5):
            assert (
                Caller(folder, servers).compile("--require-toolchain", wanted).toolchain == wanted
            )
            assert Caller(folder, servers, require_toolchain=wanted).compile().toolchain == wanted
            [result] = passmill.compile(
                AMD_SAXPY, "gfx942", server=servers, require_toolchain=wanted
            )
            assert result.toolchain == wanted

    missing = Caller(folder, listed(old)).compile("--require-toolchain", wanted)
    assert missing.status == 3 and wanted in missing.stderr
    with pytest.raises(passmill.ServiceError) as refused:
        passmill.compile(AMD_SAXPY, "gfx942", server=old[0].address, require_toolchain=wanted)
    assert refused.value.code == grpc.StatusCode.FAILED_PRECONDITION

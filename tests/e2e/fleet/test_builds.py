"""The launcher and a service: where steps run, who may publish, and a daemon that does not answer."""

import contextlib
import json
import os
import re
import select
import signal
import socket
import subprocess
import threading

import pytest

from harness.api import Api, pb
from harness.callers import Caller
from harness.daemon import children_of, wait_for
from harness.fleet import Redis, free_port, write_tokens
from harness.modules import kernel
from harness.places import LLVM, PROGRAMS
from harness.prometheus import fetch
from harness.publishing import publish, published
from harness.relay import Relay
from harness.requirements import require, require_cuda
from harness.tools import CLANG_ROOT, HIP, clang_call, launch, places_of, run_tool

pytestmark = pytest.mark.daemon

LOOPBACK = ["--listen", "127.0.0.1:0"]


def hip(folder, value=1):
    (folder / "k.hip").write_text(f"__attribute__((global)) void k(int* p) {{ *p = {value}; }}\n")
    return [LLVM / "clang++", *HIP, "-c", "k.hip", "-o", "k.o"]


def back_end(caller, value=1, flags=()):
    """The report's step for Clang's back end."""
    report = launch(caller, *hip(caller.folder, value), flags=flags)
    (step,) = (step for step in report["steps"] if step["name"] == "back end")
    return step


def private_caller(folder, user):
    caller = Caller(folder, "")
    caller.environment = user
    return caller


def private_pid(folder):
    lines = next((folder / "passmill").glob("*.log")).read_text().splitlines()
    return [json.loads(line)["pid"] for line in lines if '"listening"' in line][-1]


def test_only_a_publisher_writes_and_only_its_namespace_reads(start, folder):
    tenants = ["main publish namespace=ci", "pull namespace=ci", "other publish", "ops admin"]
    tokens = write_tokens(folder / "tokens", *tenants)
    api = Api(start("--token-file", tokens, "--max-output-size=1M").daemon.address)
    data = os.urandom(600_000)
    assert publish(api, b"poison", "pull") == "PERMISSION_DENIED"
    assert published(api, "pull") is None
    assert publish(api, data, "main") == publish(api, b"", "ops") == "OK"
    assert [published(api, name) for name in ("pull", "other", "ops")] == [data, None, b""]
    assert publish(api, 2 * data, "main") == "OUT_OF_RANGE"
    assert publish(api, b"", "main", key="a") == "INVALID_ARGUMENT"
    assert publish(api, b"") == "UNAUTHENTICATED"


def test_an_entry_that_is_too_large_to_keep_still_replaces_the_old_one(start):
    api = Api(start("--cache-size=1M", "--memory-cache-size=1M").daemon.address)
    assert publish(api, b"old") == publish(api, os.urandom(600_000)) == "OK"
    assert published(api) is None


def test_without_authentication_only_the_daemons_own_user_publishes(start):
    assert publish(Api(start().daemon.address), b"x") == "OK"
    assert publish(Api(start(*LOOPBACK, name="tcp").daemon.address), b"x") == "PERMISSION_DENIED"


def test_a_published_key_never_meets_a_result_of_the_service(start):
    api = Api(start("--toolchain", CLANG_ROOT).daemon.address)
    first = run_tool(api, clang_call(kernel("gfx942")))
    assert published(api, key=first.result.key) is None
    assert publish(api, b"poison", key=first.result.key) == "OK"
    again = run_tool(api, clang_call(kernel("gfx942")))
    assert again.result.cached and again.output == first.output


def test_replicas_share_the_newest_entry_through_redis(start, folder):
    with Redis(folder) as redis:
        flags = [*redis.flags(), "--shared-cache-timeout", 10]
        first, second = (Api(start(*flags, name=name).daemon.address) for name in "ab")
        for data in (b"old", b"new"):
            assert publish(first, data) == "OK"
            wait_for(lambda data=data: published(second) == data)


def test_a_pull_request_gets_hits_and_remote_steps_and_stores_nothing(start, folder):
    tokens = write_tokens(folder / "tokens", "main publish namespace=ci", "pull namespace=ci")
    flags = ["--token-file", tokens, "--toolchain", CLANG_ROOT, "--metrics-listen=127.0.0.1:0"]
    daemon = start(*flags).daemon

    def build(tenant, machine):
        return launch(
            Caller(folder, daemon.address, tenant, cache_dir=folder / machine), *hip(folder)
        )

    assert places_of(build("pull", "a"), "back end") == {"service"}
    text = fetch(daemon.started["metrics_port"], "/metrics")[1]
    assert 'published_total{event="stored"} 0' in text
    assert 'requests_total{outcome="denied",target="none"} 0' in text
    assert 'commands_total{flag="",outcome="compiled",reason=""} 1' in text
    made = (folder / "k.o").read_bytes()
    trusted = build("main", "b")
    assert trusted["outcome"] == "compiled" and places_of(trusted, "back end") == {"cache"}
    assert build("pull", "c")["outcome"] == "hit"
    assert (folder / "k.o").read_bytes() == made


def test_a_private_daemon_runs_its_users_tools_without_a_worker(folder, user):
    assert back_end(private_caller(folder, user))["where"] == "service"
    assert children_of(private_pid(folder)) == []


def test_a_step_finds_the_one_replica_that_has_its_tool(start, folder):
    bare = [start(*LOOPBACK, name=name).daemon.address for name in "abc"]
    full = start(*LOOPBACK, "--toolchain", CLANG_ROOT).daemon.address
    for value in range(3):
        assert back_end(Caller(folder, ",".join([*bare, full])), value)["where"] == "service"
    for server in (bare[0], ",".join(bare), ",".join(bare)):
        step = back_end(Caller(folder, server), flags=["--no-cache"])
        assert step["where"] == "here" and "--toolchain" in json.dumps(step)


def test_a_missing_tool_is_asked_of_each_replica_once(start, folder):
    with contextlib.ExitStack() as stack:
        daemons = [start(*LOOPBACK, "--workers", 1, name=name).daemon for name in "abc"]
        taps = [stack.enter_context(Relay(int(d.address.rpartition(":")[2]))) for d in daemons]
        caller = Caller(folder, ",".join(tap.address for tap in taps))
        assert back_end(caller, flags=["--no-cache"])["where"] == "here"
        # The question holds the tool's digest. So does the count of missing tools, with a version.
        question = re.compile(rb"\x05clang\x12\x40\w{64}(?!\x12)")
        assert [len(question.findall(tap.sent)) for tap in taps] == [1] * 3


def test_a_required_toolchain_is_honoured(start, folder):
    daemon = start("--toolchain", CLANG_ROOT).daemon
    own = Api(daemon.address).describe(pb.DescribeRequest()).toolchain
    for value, (required, where) in enumerate([("other", "here"), (own, "service")]):
        caller = Caller(folder, daemon.address, require_toolchain=required)
        assert back_end(caller, value)["where"] == where


def test_without_a_daemon_the_steps_run_here(folder):
    step = back_end(Caller(folder, f"127.0.0.1:{free_port()}"))
    assert step["where"] == "here" and "no service at" in json.dumps(step)


@pytest.mark.parametrize("kind", ["private", "tcp"])
def test_only_the_first_command_waits_for_a_frozen_daemon(start, folder, user, kind):
    if kind == "private":
        caller = private_caller(folder, user)
        caller.run("stats")
        pid = wait_for(lambda: private_pid(folder))
    else:
        daemon = start(*LOOPBACK, "--toolchain", CLANG_ROOT).daemon
        caller, pid = Caller(folder, daemon.address), daemon.process.pid
    os.kill(pid, signal.SIGSTOP)
    try:
        assert "does not answer" in json.dumps(back_end(caller, 1))
        assert "a moment ago" in json.dumps(back_end(caller, 2))
    finally:
        os.kill(pid, signal.SIGCONT)
    if kind == "private":
        caller.run("stop")
        assert back_end(caller, 3)["where"] == "service"


def blocked(start, folder):
    """A daemon whose only worker is held up, and a command whose step waits in its queue."""
    compiler = start("--toolchain", CLANG_ROOT, "--workers", 1)
    compiler.pause_workers()
    blocker = compiler.begin(kernel("gfx942"), "gfx942")
    compiler.wait_until(workers_busy=1)
    command = [PROGRAMS / "passmill", "cc", "--report", "report.jsonl", *hip(folder)]
    environment = Caller(folder, compiler.daemon.address).environment
    launcher = subprocess.Popen(command, cwd=folder, env=environment)
    compiler.wait_until(queued=1)
    return compiler, blocker, launcher


def where_it_ran(launcher, folder):
    assert launcher.wait(60) == 0
    return places_of(json.loads((folder / "report.jsonl").read_text()), "back end")


def test_a_busy_daemon_is_waited_for(start, folder):
    compiler, blocker, launcher = blocked(start, folder)
    # Well past the silence that a command puts up with.
    with pytest.raises(subprocess.TimeoutExpired):
        launcher.wait(5)
    compiler.resume_workers()
    assert where_it_ran(launcher, folder) == {"service"}
    assert compiler.finish(blocker).status == 0


@pytest.mark.parametrize("number", [signal.SIGSTOP, signal.SIGKILL])
def test_a_step_runs_here_if_the_daemon_freezes_or_dies_under_it(start, folder, number):
    compiler, blocker, launcher = blocked(start, folder)
    compiler.daemon.process.send_signal(number)
    try:
        assert where_it_ran(launcher, folder) == {"here"}
    finally:
        compiler.daemon.process.send_signal(signal.SIGCONT)
        blocker.kill()
        blocker.communicate()


@contextlib.contextmanager
def stalling_relay(path, target, after_bytes):
    """A socket that passes one connection on to `target`, and stops reading after so many bytes."""

    def relay(listener, held):
        client = held.enter_context(listener.accept()[0])
        server = held.enter_context(socket.socket(socket.AF_UNIX))
        server.connect(target)
        left = after_bytes
        while left > 0:
            source = select.select([client, server], [], [])[0][0]
            if not (data := source.recv(65536)):
                return
            (server if source is client else client).sendall(data)
            left -= len(data) if source is client else 0

    with socket.socket(socket.AF_UNIX) as listener, contextlib.ExitStack() as held:
        listener.bind(str(path))
        listener.listen()
        threading.Thread(target=relay, args=(listener, held), daemon=True).start()
        yield f"unix:{path}"


def test_a_step_runs_here_if_the_daemon_freezes_during_its_upload(start, folder):
    daemon = start("--toolchain", CLANG_ROOT).daemon
    command = hip(folder)
    with (folder / "k.hip").open("a") as source:
        source.write(f'__attribute__((device)) char table[] = "{"x" * 8_000_000}";\n')
    with stalling_relay(folder / "relay", f"{daemon.folder}/socket", 2_000_000) as address:
        report = launch(Caller(folder, address), *command)
    assert "here" in places_of(report, "back end") and "does not answer" in json.dumps(report)


def test_a_step_runs_here_if_the_queue_is_full(start, folder):
    compiler = start("--toolchain", CLANG_ROOT, "--workers", 1, "--max-queue-length", 1)
    compiler.pause_workers()
    blockers = [compiler.begin(kernel("gfx942"), "gfx942")]
    compiler.wait_until(workers_busy=1)
    blockers.append(compiler.begin(kernel("gfx90a"), "gfx90a"))
    compiler.wait_until(queued=1)
    assert "overloaded" in json.dumps(back_end(Caller(folder, compiler.daemon.address)))
    compiler.resume_workers()
    assert [compiler.finish(blocker).status for blocker in blockers] == [0, 0]


def test_doctor_says_which_compilers_the_service_has(start, folder):
    nvcc = require_cuda() / "bin/nvcc"
    require(nvcc.exists(), "nvcc")
    (broken := folder / "broken").write_text("#!/bin/sh\nexit 1\n")
    broken.chmod(0o755)
    caller = Caller(folder, start("--toolchain", require_cuda()).daemon.address)
    caller.environment |= {
        "PATH": f"{LLVM}:/usr/bin",
        "CUDACXX": f"{nvcc} -O2",
        "HIPCXX": str(broken),
    }
    found = {
        c["program"]: c for c in json.loads(caller.run("doctor", "--json").stdout)["compilers"]
    }

    def tools(program):
        return {tool["kind"]: tool["on_service"] for tool in found[str(program)]["tools"]}

    assert tools(nvcc) == {"cicc": True, "ptxas": True}
    assert tools(LLVM / "clang++") == {"clang": False}
    assert "neither Clang nor nvcc" in found[str(broken)]["problem"]
    text = caller.run("doctor").stdout
    assert "the service runs its cicc" in text and "the service lacks its clang" in text

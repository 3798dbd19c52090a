"""Whose job is next, and what overload does."""

import subprocess
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest

import passmill
from harness.api import pb
from harness.callers import Caller
from harness.daemon import wait_for
from harness.fleet import token_of, write_tokens
from harness.modules import AMD_SAXPY, kernel
from harness.places import PROGRAMS

pytestmark = pytest.mark.daemon


class Paused:
    """A daemon of one worker, which is in the middle of a job of tenant a's."""

    def __init__(self, start, folder, *flags):
        tokens = write_tokens(folder / "tokens", "ops admin", "a", "b")
        self.compiler = start("--token-file", tokens, "--workers", 1, *flags)
        self.address, self.api = self.compiler.daemon.address, self.compiler.api()
        self.admin = passmill.Client(self.address, token=token_of("ops"))
        self.compiler.pause_workers()
        self.calls = []
        self.send("a", "running")
        wait_for(lambda: self.admin.stats().workers_busy == 1)

    def call(self, tenant, name, priority=pb.PRIORITY_INTERACTIVE):
        module = kernel("gfx942", name=name).encode()
        request = pb.CompileRequest(
            module=module, targets=["gfx942"], priority=priority, trace=True
        )
        return self.api.compile.future(
            request, metadata=[("authorization", f"Bearer {token_of(tenant)}")]
        )

    def send(self, *arguments):
        self.calls.append(self.call(*arguments))

    def wait_for_queue(self, length):
        wait_for(lambda: self.admin.stats().queued == length)

    def order(self):
        """The kernels, in the order in which their jobs began."""
        self.compiler.resume_workers()
        results = [call.result().results[0] for call in self.calls]
        began = {result.kernels[0].name: result.jobs[0].start_unix_micros for result in results}
        return sorted(began, key=began.get)


def test_behind_500_jobs_another_tenant_waits_for_one(start, folder):
    service = Paused(start, folder)
    for number in range(500):
        service.send("a", f"flood{number}")
    service.wait_for_queue(500)
    service.send("b", "modest", pb.PRIORITY_BATCH)
    service.wait_for_queue(501)
    assert service.order()[:2] == ["running", "modest"]


def test_interactive_requests_go_first_and_take_along_what_they_join(start, folder):
    service = Paused(start, folder)
    caller = Caller(folder, service.address, "a")
    command = [
        PROGRAMS / "passmill",
        "compile",
        AMD_SAXPY,
        "-tgfx942",
        "--priority=batch",
        "-o",
        folder / "out",
    ]
    with subprocess.Popen(command, env=caller.environment) as batch:
        for number, name in enumerate(["first", "second", "joined"]):
            service.wait_for_queue(number + 1)
            service.send("a", name, pb.PRIORITY_BATCH)
        service.wait_for_queue(4)
        service.send("a", "joined")
        service.send("a", "urgent")
        service.wait_for_queue(5)
        order = service.order()
    assert (sorted(order[1:3]), order[3:]) == (["joined", "urgent"], ["first", "second"])
    assert batch.returncode == 0
    requests = wait_for(
        lambda: len(found := service.compiler.daemon.events("request")) == 7 and found
    )
    sizes = [line["input_bytes"] for line in requests]
    assert sizes.index(AMD_SAXPY.stat().st_size) >= 3


def test_overload_says_when_to_return_and_spares_other_tenants(start, folder):
    service = Paused(start, folder, "--max-queue-length", 4)
    for number in range(4):
        service.send("a", f"flood{number}")
    service.wait_for_queue(4)
    refused = service.call("a", "one_too_many").exception()
    assert refused.code() == grpc.StatusCode.RESOURCE_EXHAUSTED
    assert int(dict(refused.trailing_metadata())["grpc-retry-pushback-ms"]) >= 100
    service.send("b", "modest")
    service.wait_for_queue(5)
    assert "modest" in service.order()


@pytest.mark.parametrize("client", ["unary", "stream", "python"])
def test_our_clients_wait_as_they_are_told_and_then_succeed(start, folder, client):
    service = Paused(start, folder, "--max-queue-length", 1)
    service.send("a", "queued")
    service.wait_for_queue(1)
    module = folder / "module.ll"
    # Over 4 MiB, the command line uses the stream.
    module.write_text(kernel("gfx942") + ";" * (5 << 20) * (client == "stream"))
    with ThreadPoolExecutor() as pool:
        if client == "python":
            python = passmill.Client(service.address, token=token_of("a"))
            done = pool.submit(lambda: python.compile(module, "gfx942")[0].output)
        else:
            done = pool.submit(
                lambda: Caller(folder, service.address, "a").compile(module=module).bytes
            )
        refusals = wait_for(
            lambda: len(found := service.compiler.daemon.events("request")) >= 3 and found
        )
        service.compiler.resume_workers()
        assert done.result().startswith(b"\x7fELF")
    assert {line["status"] for line in refusals} == {"RESOURCE_EXHAUSTED"}

"""While one tenant waits for the shared cache, the workers and the other tenants go on."""

import concurrent.futures
import random
import subprocess
import types

import pytest

from harness.callers import Caller
from harness.daemon import wait_for
from harness.fleet import write_tokens
from harness.modules import kernel
from harness.publishing import publish, published
from harness.relay import Relay
from harness.shared_cache import BARE, PATIENT, errors, metric
from harness.split_modules import EVERY_KERNEL, many

pytestmark = pytest.mark.daemon


@pytest.fixture(params=["redis", "s3"])
def slow(request, start, folder):
    """A daemon with one worker, whose calls to its server can be held up for a minute."""
    if request.param == "redis":
        server = request.getfixturevalue("redis")
        relay = Relay(server.port)
        flags, environment = server.flags(relay.port), {}
        kind = {"read": b"GETRANGE", "write": b"\r\nSET\r\n", "readers": 24}
    else:
        server, bucket = map(request.getfixturevalue, ["s3", "bucket"])
        relay = Relay(server.port)
        flags = [
            "--shared-cache",
            f"s3://{bucket}",
            "--shared-cache-secret-file",
            folder / "secret",
        ]
        environment = server.environment(port=relay.port)
        kind = {"read": b"GET /", "write": b"PUT /", "readers": 48}
    flags += ["--token-file", write_tokens(folder / "tokens", "farm publish", "jit publish")]
    flags += [*PATIENT, *BARE, "--shared-cache-timeout=60", "--workers=1", "--memory-budget=512M"]
    with relay:
        compiler = start(*flags, environment=environment)
        yield types.SimpleNamespace(compiler=compiler, relay=relay, **kind)


def test_the_lookups_of_a_modules_parts_hold_no_worker(slow, folder):
    daemon = slow.compiler.daemon
    farm, jit = (Caller(folder, daemon.address, tenant) for tenant in ("farm", "jit"))
    module = slow.compiler.file(many("gfx942"))
    waiting = []
    # More of them than the worker's thread and its courier could wait for.
    for target in ("gfx942", "gfx90a", "gfx908"):
        before = len(slow.relay.held)
        slow.relay.hold(slow.read, after=1)
        command = daemon.command(
            "compile", module, "-t", target, EVERY_KERNEL, "-o", folder / target
        )
        waiting.append(subprocess.Popen(command, env=farm.environment, stdout=subprocess.DEVNULL))
        lookups = 1 if slow.read == b"GETRANGE" else 10
        wait_for(lambda count=before + lookups: len(slow.relay.held) == count)
    slow.relay.hold_no_more()
    assert jit.compile(module=slow.compiler.file(kernel("gfx942"))).status == 0
    assert [each.poll() for each in waiting] == [None] * 3
    slow.relay.release()
    assert [each.wait(60) for each in waiting] == [0] * 3
    assert errors(slow.compiler, "unreachable") == 0


def test_one_tenants_many_lookups_leave_connections_for_another(slow):
    api = slow.compiler.api()
    slow.relay.hold(slow.read)
    for tenant in ("farm", "jit"):
        assert publish(api, tenant.encode(), tenant, key=1) == "OK"
    wait_for(lambda: metric(slow.compiler, "shared_cache_unwritten_bytes") == 0)
    with concurrent.futures.ThreadPoolExecutor(80) as threads:
        waiting = [threads.submit(published, api, "farm", key=1) for _ in range(80)]
        try:
            wait_for(lambda: len(slow.relay.held) == slow.readers)
            slow.relay.hold_no_more()
            assert published(api, "jit", key=1) == b"jit"
            assert not any(each.done() for each in waiting)
        finally:
            slow.relay.release()
        assert {each.result() for each in waiting} == {b"farm"}
    assert errors(slow.compiler, "unreachable") == 0


def test_one_tenants_writes_are_bounded_and_leave_room_for_anothers(slow):
    api, large = slow.compiler.api(), random.Random(1).randbytes(1 << 20)
    slow.relay.hold(slow.write)
    for number in range(40):
        assert publish(api, large, "farm", key=number) == "OK"
    assert errors(slow.compiler, "dropped") > 0
    # A sixteenth of the budget.
    assert 16 << 20 < metric(slow.compiler, "shared_cache_unwritten_bytes") < 32 << 20
    slow.relay.hold_no_more()
    assert publish(api, large, "jit", key=1) == "OK"
    assert wait_for(lambda: published(api, "jit", key=1)) == large
    assert published(api, "farm", key=0) is None
    slow.relay.release()
    wait_for(lambda: metric(slow.compiler, "shared_cache_unwritten_bytes") == 0)
    assert published(api, "farm", key=0) == large

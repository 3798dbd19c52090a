"""What is read from a cache, and what waits to be written, stays within the daemon's memory."""

import random
import types
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest

from harness.api import pb
from harness.daemon import status_bytes, wait_for
from harness.modules import kernel
from harness.places import BUILD, PROGRAMS
from harness.publishing import publish, published
from harness.relay import Relay
from harness.shared_cache import BARE, PATIENT, errors, metric

pytestmark = pytest.mark.daemon

MIB = 1 << 20
SANITIZED = PROGRAMS != BUILD / "bin"


def noise(mebibytes):
    return random.Random(1).randbytes(mebibytes * MIB)


@pytest.fixture(params=["redis", "s3"])
def fleet(request, start, folder):
    """Starts daemons that have no tier but the server, which they reach through a relay."""
    names = iter("abc")
    is_redis = request.param == "redis"
    server = request.getfixturevalue(request.param)
    with Relay(server.port) as relay:
        if is_redis:
            shared, environment = server.flags(relay.port), {}
        else:
            shared = ["--shared-cache", f"s3://{request.getfixturevalue('bucket')}"]
            shared += ["--shared-cache-secret-file", folder / "secret"]
            environment = server.environment(port=relay.port)

        def replica(*flags):
            flags = [*shared, *PATIENT, *BARE, "--shared-cache-timeout=60", "--workers=1", *flags]
            return start(*flags, name=next(names), environment=environment)

        write = b"\r\nSET\r\n" if is_redis else b"PUT /"
        yield types.SimpleNamespace(replica=replica, relay=relay, write=write)


def share(writer, data):
    assert publish(writer.api(), data) == "OK"
    wait_for(lambda: metric(writer, "shared_cache_unwritten_bytes") == 0)


def check_many_readers(reader, data):
    api, before = reader.api(), status_bytes(reader.daemon.process.pid)

    def read(_):
        try:
            return published(api) == data
        except grpc.RpcError as error:
            return error.code()

    with ThreadPoolExecutor(24) as threads:
        outcomes = set(threads.map(read, range(24)))
    assert outcomes - {grpc.StatusCode.RESOURCE_EXHAUSTED} == {True}
    assert SANITIZED or status_bytes(reader.daemon.process.pid, "VmHWM") - before < 128 * MIB
    wait_for(lambda: metric(reader, "request_memory_bytes") == 0)


def test_many_large_hits_at_once_are_served_or_refused(fleet):
    share(fleet.replica(), data := noise(12))
    reader = fleet.replica("--request-memory=64M")
    check_many_readers(reader, data)
    assert not reader.daemon.events("shared cache fault")


def test_so_are_those_on_the_disk(start):
    flags, data = [*PATIENT, "--memory-cache-size=0", "--workers=1"], noise(12)
    writer = start(*flags)
    assert publish(writer.api(), data) == "OK"
    writer.daemon.stop()
    check_many_readers(start(*flags, "--request-memory=64M"), data)


def test_an_entry_that_could_never_fit_is_a_miss_and_is_not_read(fleet):
    share(fleet.replica(), noise(48))
    reader = fleet.replica("--request-memory=32M")
    before = status_bytes(reader.daemon.process.pid)
    assert published(reader.api()) is None
    assert SANITIZED or status_bytes(reader.daemon.process.pid, "VmHWM") - before < 24 * MIB
    assert not reader.daemon.events("shared cache fault")


def test_a_batch_that_has_no_room_at_once_is_read_one_by_one(fleet):
    """Redis's entries are taken to fill their last piece, so these ask for nearly twice their size."""
    table = "".join(f"\\{byte:02x}" for byte in noise(2)[: MIB + 50_000])
    module = f'@table = protected addrspace(1) constant [{MIB + 50_000} x i8] c"{table}"\n'
    module += kernel("gfx942", "store ptr addrspace(1) @table, ptr addrspace(1) %out")
    chips = [f"gfx{number}" for number in (900, 906, 908, "90a", 942, 950, 1010, 1012)]
    chips += [f"gfx{number}" for number in (1030, 1031, 1032, 1100, 1101, 1102, 1200, 1201)]
    request = pb.CompileRequest(module=module.encode(), targets=chips)
    writer = fleet.replica()
    made = writer.api().compile(request).results
    wait_for(lambda: metric(writer, "shared_cache_unwritten_bytes") == 0)
    hits = fleet.replica("--request-memory=40M").api().compile(request).results
    assert [(hit.cached, hit.output) for hit in hits] == [(True, each.output) for each in made]


def test_a_write_too_large_for_the_queue_waits_in_the_memory_for_requests(fleet):
    writer = fleet.replica("--memory-budget=256M", "--request-memory=128M")
    api, data = writer.api(), noise(30)
    fleet.relay.hold(fleet.write)
    # Storing has three copies, and there is no room for a fourth.
    assert publish(api, data) == "OK"
    assert (errors(writer, "dropped"), metric(writer, "shared_cache_unwritten_bytes")) == (1, 0)
    assert publish(api, data[: 20 * MIB]) == "OK"
    wait_for(lambda: 20 * MIB < metric(writer, "request_memory_bytes") < 21 * MIB)
    fleet.relay.release()
    wait_for(lambda: metric(writer, "request_memory_bytes") == 0)
    assert published(api) == data[: 20 * MIB]


def test_the_worst_case_counts_the_queue_and_two_servers_divide_it(start, redis, s3, bucket):
    flags = [*PATIENT, *BARE, "--shared-cache-timeout=60", "--workers=1", "--memory-budget=512M"]
    with Relay(redis.port) as front, Relay(s3.port) as back:
        both = ["--shared-cache", f"redis://127.0.0.1:{front.port},s3://{bucket}"]
        writer = start(*redis.flags(), *both, *flags, environment=s3.environment(port=back.port))
        front.hold(b"\r\nSET\r\n")
        back.hold(b"PUT /")
        api, data = writer.api(), noise(1)[: MIB // 2]
        assert all(publish(api, data, key=number) == "OK" for number in range(64))
        assert 16 * MIB < metric(writer, "shared_cache_unwritten_bytes") < 32 * MIB
    alone = start(*flags, name="alone").daemon.started["worst_case_memory"]
    assert writer.daemon.started["worst_case_memory"] == alone + 32 * MIB

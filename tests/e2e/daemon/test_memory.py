"""What the daemon holds for requests stays within --request-memory."""

import contextlib
import random
import threading
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest

from harness.api import Api, build_pb, pb
from harness.callers import Caller
from harness.crowds import (
    COMPILE,
    COMPILE_STREAM,
    HEALTH,
    BareClient,
    large_output,
    stalled_upload,
)
from harness.daemon import status_bytes, wait_for
from harness.fleet import write_tokens
from harness.modules import AMD_SAXPY
from harness.places import BUILD, PROGRAMS
from harness.prometheus import metric
from harness.publishing import KEY, publish
from harness.relay import Relay
from passmill._retries import AttemptError, Retries

pytestmark = pytest.mark.daemon

MIB = 1 << 20
SANITIZED = PROGRAMS != BUILD / "bin"
by_size = pytest.mark.skipif(SANITIZED, reason="a sanitizer's memory would count")
SMALL = ("--request-memory", "64M", "--memory-cache-size", "1M", "--metrics-listen", "127.0.0.1:0")
CHIPS = ["gfx900", "gfx906", "gfx908", "gfx90a", "gfx942", "gfx950", "gfx1030", "gfx1100"]
SAXPY = pb.CompileRequest(module=AMD_SAXPY.read_bytes(), targets=["gfx942"])


@contextlib.contextmanager
def bounded(daemon, mebibytes):
    """The daemon grows by no more than that, and holds nothing afterwards."""
    before = status_bytes(daemon.process.pid)
    yield
    assert SANITIZED or status_bytes(daemon.process.pid, "VmHWM") - before < mebibytes * MIB
    wait_for(lambda: metric(daemon, "request_memory_bytes") == 0)


def code_of(call, *arguments, **options):
    try:
        call(*arguments, **options)
    except grpc.RpcError as error:
        return error.code()
    return grpc.StatusCode.OK


@pytest.mark.parametrize("cached", [False, True])
def test_many_large_outputs_of_one_request_meet_a_limit(start, cached):
    compiler, module = start(*SMALL), large_output(12)
    api = compiler.api()
    for chip in CHIPS * cached:
        [alone] = api.compile(pb.CompileRequest(module=module, targets=[chip])).results
        assert len(alone.output) > 12e6
    with bounded(compiler.daemon, 80):
        results = api.compile(pb.CompileRequest(module=module, targets=CHIPS)).results
    assert [result.target for result in results] == CHIPS
    assert len(results[0].output) > 12e6 and results[0].cached == cached
    assert results[-1].outcome == pb.OUTCOME_LIMIT
    assert "--request-memory" in results[-1].diagnostics[0].message


def test_targets_that_are_ready_are_returned_after_one_that_met_the_limit(start):
    api, module = start(*SMALL).api(), large_output(12)
    for chip in CHIPS[1:4]:
        api.compile(pb.CompileRequest(module=module, targets=[chip]))
    first, *cached = api.compile(pb.CompileRequest(module=module, targets=CHIPS[:4])).results
    assert first.outcome == pb.OUTCOME_LIMIT
    assert [len(result.output) > 12e6 for result in cached] == [True] * 3


def test_large_files_of_the_disk_cache_are_read_only_when_there_is_room(start):
    compiler = start(*SMALL)
    api, entry = compiler.api(), random.Random(1).randbytes(12 * MIB)
    assert publish(api, entry) == "OK"

    def read(_):
        replies = api.get_published(build_pb.GetPublishedRequest(keys=[KEY]))
        with contextlib.suppress(grpc.RpcError):
            return sum(len(reply.chunk) for reply in replies)
        return replies.code()

    with bounded(compiler.daemon, 96), ThreadPoolExecutor(40) as pool:
        assert set(pool.map(read, range(40))) - {grpc.StatusCode.RESOURCE_EXHAUSTED} == {len(entry)}


@pytest.mark.parametrize("compression", [None, grpc.Compression.Gzip])
@pytest.mark.parametrize("shape", ["targets", "libraries", "group"])
def test_millions_of_empty_fields_are_refused_before_they_are_parsed(start, shape, compression):
    compiler = start(*SMALL)
    options = pb.CompileRequest.OPTIONS_FIELD_NUMBER << 3 | 2
    message = {
        "targets": b"\x12\0" * 4 * MIB,
        "libraries": bytes([options]) + b"\x80\x80\x80\x04" + b"\x32\0" * 4 * MIB,
        "group": b"\x7b" + b"\x12\0" * 4 * MIB + b"\x7c",
    }[shape]
    with bounded(compiler.daemon, 48):
        call = compiler.api().channel.unary_unary(COMPILE).future(message, compression=compression)
        assert "65536 fields" in call.details()


def test_too_many_targets_do_not_each_get_a_limit(start):
    request = pb.CompileRequest(targets=[""] * 60_000, options={"passes": "x" * 1000})
    assert "64 targets" in start(*SMALL).api().compile.future(request).details()


def test_fields_that_the_daemon_does_not_know_are_charged(start):
    compiler = start(*SMALL)
    compiler.pause_workers()
    unknown = b"\xfa\x7f\x80\x80\x80\x04" + bytes(8 * MIB)
    call = compiler.api().channel.unary_unary(COMPILE).future(SAXPY.SerializeToString() + unknown)
    wait_for(lambda: metric(compiler.daemon, "workers_busy"))
    wait_for(lambda: metric(compiler.daemon, "request_memory_bytes") > 8 * MIB)
    compiler.resume_workers()
    assert call.code() == grpc.StatusCode.OK


def test_merged_requests_share_one_output(start):
    compiler = start(*SMALL)
    api, request = compiler.api(), pb.CompileRequest(module=large_output(12), targets=["gfx942"])
    compiler.pause_workers()
    with bounded(compiler.daemon, 80):
        calls = [api.compile.future(request) for _ in range(20)]
        wait_for(lambda: metric(compiler.daemon, "request_memory_bytes") >= 20 * 16384)
        compiler.resume_workers()
        outputs = {call.result().results[0].output for call in calls}
    assert [len(output) > 12e6 for output in outputs] == [True]


def test_the_targets_share_one_copy_of_a_library(start):
    compiler = start(*SMALL)
    request = pb.CompileRequest(module=SAXPY.module, targets=CHIPS)
    request.options.libraries.append(b";" * (12 * MIB))
    with bounded(compiler.daemon, 64):
        results = compiler.api().compile(request).results
    assert {result.outcome for result in results} == {pb.OUTCOME_OK}
    # It is still part of the key.
    request.options.libraries[0] = b"no module"
    assert compiler.api().compile(request).results[0].outcome == pb.OUTCOME_ERROR


@pytest.mark.parametrize("listen", [[], ["--listen", "127.0.0.1:0"]])
def test_replies_that_nobody_reads_make_way(start, listen):
    compiler, module = start(*SMALL, *listen), large_output(12)
    daemon, request = compiler.daemon, pb.CompileRequest(module=module, targets=["gfx942"])
    frozen = BareClient(daemon.address)
    with bounded(daemon, 96), frozen.socket:
        for sent in range(1, 10):
            frozen.send(frozen.open(COMPILE), request, last=True)
            wait_for(lambda sent=sent: len(daemon.events("request")) == sent)
            if metric(daemon, "requests_total", outcome="overloaded"):
                break
        assert len(compiler(module.decode(), "gfx942").bytes) > 12e6
    assert metric(daemon, "clients_cut_off_total", shortage="requests") > 0


def test_a_stream_that_nobody_reads_makes_way(start):
    compiler = start(*SMALL)
    request = pb.CompileRequest(module=large_output(20), targets=["gfx942"])
    frozen = BareClient(compiler.daemon.address)
    with frozen.socket:
        message = pb.CompileStreamRequest(start={"request": request})
        frozen.send(frozen.open(COMPILE_STREAM), message, last=True)
        wait_for(lambda: compiler.daemon.events("request"))
        assert len(compiler(large_output(21).decode(), "gfx942").bytes) > 21e6
        wait_for(lambda: metric(compiler.daemon, "request_memory_bytes") == 0)


def test_a_reply_that_nobody_reads_does_not_hold_the_stop(start):
    daemon = start().daemon
    frozen = BareClient(daemon.address)
    request = pb.CompileRequest(module=large_output(4), targets=["gfx942"])
    with frozen.socket:
        frozen.send(frozen.open(COMPILE), request, last=True)
        wait_for(lambda: daemon.events("request"))
        daemon.process.terminate()
        assert daemon.process.wait(60) == 0


@by_size
def test_a_stalled_upload_keeps_its_place_until_that_is_needed(start, folder):
    daemon = start(*SMALL, "--token-file", write_tokens(folder / "tokens", "a", "b")).daemon
    large = folder / "large.ll"
    large.write_bytes(SAXPY.module + b";" * (20 * MIB))
    with stalled_upload(Api(daemon.address).channel, 20 * MIB, "a") as stalled:
        assert Caller(folder, daemon.address, "b").compile().status == 0
        assert stalled.is_active()
        assert Caller(folder, daemon.address, "b").compile(module=large).status == 0
        assert stalled.code() == grpc.StatusCode.UNAVAILABLE
        assert "does not keep up" in stalled.details()


@by_size
@pytest.mark.parametrize("listen", [[], ["--listen", "127.0.0.1:0"]])
@pytest.mark.parametrize(("senders", "mebibytes"), [(60, 20), (240, 4)])
def test_many_large_messages_at_once_are_refused_or_served(start, listen, senders, mebibytes):
    daemon = start(*SMALL, *listen).daemon
    request = pb.CompileRequest(module=b";" * (mebibytes * MIB), targets=["no-such-chip"])
    message, together = request.SerializeToString(), threading.Barrier(senders, timeout=60)

    def send(_):
        call = Api(daemon.address).channel.unary_unary(COMPILE)
        together.wait()
        return code_of(call, message)

    # The ceiling is 192. The rest is for reads that are under way, and memory not yet given back.
    with bounded(daemon, 384), ThreadPoolExecutor(senders) as pool:
        codes = set(pool.map(send, range(senders)))
    assert codes - {grpc.StatusCode.UNAVAILABLE} <= {
        grpc.StatusCode.INVALID_ARGUMENT,
        grpc.StatusCode.RESOURCE_EXHAUSTED,
    }
    assert (
        code_of(Api(daemon.address).channel.unary_unary(COMPILE), message)
        == grpc.StatusCode.INVALID_ARGUMENT
    )


@by_size
def test_the_client_would_try_again_when_its_message_finds_no_memory(start):
    daemon = start(*SMALL, "--listen", "127.0.0.1:0").daemon
    # It ends within the reserve, where the watchdog acts and no connection is reset.
    message = bytes(144 * MIB) + b"the end" * 1000
    with Relay(int(daemon.address.rpartition(":")[2])) as relay:
        relay.hold(b"the end")
        call = Api(relay.address).channel.unary_unary(COMPILE).future(message, timeout=60)
        assert "no memory for the messages" in call.details()
    assert Retries(is_private=False).delay_after(AttemptError.of(call))


@by_size
@pytest.mark.parametrize("listen", [[], ["--listen", "127.0.0.1:0"]])
@pytest.mark.parametrize("method", [COMPILE, HEALTH])
def test_a_message_far_over_the_limit_is_not_gathered(start, listen, method):
    compiler = start(*SMALL, *listen)
    bystander = compiler.api()
    bystander.describe(pb.DescribeRequest())
    compiler.pause_workers()
    waiting = bystander.compile.future(SAXPY)
    with bounded(compiler.daemon, 300):
        call = compiler.api().channel.unary_unary(method)
        assert code_of(call, bytes(600 * MIB)) != grpc.StatusCode.OK
        compiler.resume_workers()
        assert waiting.result().results[0].outcome == pb.OUTCOME_OK


@by_size
def test_other_calls_on_its_connection_do_not_hide_an_endless_message(start):
    compiler = start(*SMALL)
    api = compiler.api()
    api.describe(pb.DescribeRequest())
    with bounded(compiler.daemon, 384):
        endless = api.channel.unary_unary(HEALTH).future(bytes(600 * MIB))
        while not endless.done():
            api.compile_stream(iter([])).code()
    assert endless.code() == grpc.StatusCode.UNAVAILABLE
    wait_for(lambda: metric(compiler.daemon, "clients_cut_off_total", shortage="memory"))


@contextlib.contextmanager
def stalled_health_checks(daemon):
    """64 connections of a tenant, each of which stops 3 MiB into a message."""
    with Relay(int(daemon.address.rpartition(":")[2])) as relay:
        relay.hold(b"the end")
        calls = []
        for _ in range(64):
            api, held = Api(relay.address), len(relay.held)
            code_of(api.describe, pb.DescribeRequest())
            call = api.channel.unary_unary(HEALTH).future(bytes(3 * MIB) + b"the end" * 1000)
            wait_for(lambda call=call, held=held: call.done() or len(relay.held) > held)
            calls.append((api, call))
        # Fewer than fit below the reserve.
        wait_for(lambda: sum(not call.done() for _, call in calls) <= 42)
        yield


@by_size
def test_stalled_messages_make_way_and_a_refused_one_is_not_held_against_its_client(start):
    compiler = start(*SMALL, "--listen", "127.0.0.1:0")
    api = compiler.api()
    refusal = api.channel.unary_unary(COMPILE).future(bytes(35 * MIB))
    assert refusal.code() == grpc.StatusCode.RESOURCE_EXHAUSTED
    compiler.pause_workers()
    waiting = api.compile.future(SAXPY)
    compiler.wait_until(workers_busy=1)
    with stalled_health_checks(compiler.daemon):
        compiler.resume_workers()
        assert waiting.result().results[0].outcome == pb.OUTCOME_OK
        assert compiler(SAXPY.module.decode() + ";" * (12 * MIB), "gfx942").bytes


@pytest.mark.parametrize("compression", [grpc.Compression.Gzip, grpc.Compression.Deflate])
def test_a_compressed_message_is_inflated_only_up_to_the_limit(start, compression):
    compiler = start(*SMALL)
    api = compiler.api()
    padded = pb.CompileRequest(module=SAXPY.module + b";" * (3 * MIB), targets=["gfx942"])
    with bounded(compiler.daemon, 48):
        plain = api.compile(padded).results[0]
        assert api.compile(padded, compression=compression).results[0].key == plain.key
        too_large = pb.CompileRequest(module=bytes(100 * MIB))
        refusal = api.compile.future(too_large, compression=compression)
        assert refusal.code() == grpc.StatusCode.OUT_OF_RANGE
        assert "--max-input-size" in refusal.details()


def test_limits_beyond_the_machine_are_logged(start):
    warning = "the limits allow more memory than there is"
    assert not start().daemon.events(warning)
    assert start("--memory-budget", "1000T", name="greedy").daemon.events(warning)

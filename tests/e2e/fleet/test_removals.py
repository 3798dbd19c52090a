"""`cache clear` and `cache evict` in a fleet."""

import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.callers import Caller
from harness.daemon import wait_for
from harness.fleet import Authority, Redis, free_port, write_tokens
from harness.modules import AMD_SAXPY, kernel
from harness.places import PROGRAMS
from harness.publishing import publish, published
from harness.relay import Relay
from harness.requirements import unshared
from harness.split_modules import EVERY_KERNEL, many

pytestmark = pytest.mark.daemon

CLEARED = "cache cleared by the fleet"


@pytest.fixture
def redis(folder):
    with Redis(folder) as server:
        yield server


@pytest.fixture
def replica(start, redis):
    def start_replica(name, port=None):
        return start(*redis.flags(port), "--shared-cache-timeout", 10, "--workers", 1, name=name)

    return start_replica


def is_cached(compiler, name="probe"):
    return compiler(kernel("gfx942", name=name), "gfx942").cached


def test_the_commands_call_every_replica_of_a_list_and_name_those_that_fail(start, folder):
    tokens = write_tokens(folder / "tokens", "ops admin", "user")
    flags = ["--listen", "127.0.0.1:0", "--workers", 1, "--token-file", tokens]
    addresses = [start(*flags, name=name).daemon.address for name in "abc"]
    each = [Caller(folder, address, "ops") for address in addresses]
    fleet = Caller(folder, ",".join(addresses), "ops")

    key = each[1].compile().key
    assert fleet.run("cache", "evict", key).stdout == "evicted\n"
    assert fleet.run("cache", "evict", key).stdout == "not in the cache\n"
    for command in (["evict", key], ["clear"]):
        assert not any(caller.compile().cached for caller in each)
        assert fleet.run("cache", *command).returncode == 0
    assert not any(caller.compile().cached for caller in each)

    gone = [f"127.0.0.1:{free_port()}" for _ in range(2)]
    partly = Caller(folder, ",".join([gone[0], *addresses, gone[1]]), "ops").run("cache", "clear")
    assert partly.returncode == 3 and "done on 3 of 5 replicas" in partly.stderr
    assert all(f"no service at {address}" in partly.stderr for address in gone)
    assert not any(caller.compile().cached for caller in each)

    denied = Caller(folder, ",".join(addresses), "user").run("cache", "clear")
    assert denied.stderr.count("only an admin") == 1 and each[0].compile().cached
    assert fleet.run("cache", "evict", "x").returncode == 2


def test_clear_calls_every_address_of_a_name_and_a_replica_that_is_stopping(start, folder):
    authority, port = Authority(folder), free_port()
    flags = [*authority.daemon_flags(), "--token-file", write_tokens(folder / "t", "ops admin")]
    flags += ["--workers", 1, "--drain-delay", 600]
    hosts = [f"127.0.0.{n}" for n in (2, 3, 4)]
    daemons = [start("--listen", f"{h}:{port}", *flags, name=h).daemon for h in hosts[:2]]
    (folder / "hosts").write_text("".join(f"{host} fleet.test\n" for host in hosts))
    caller = Caller(folder, f"fleet.test:{port}", "ops", server_ca=authority.certificate)
    script = f"mount --bind hosts /etc/hosts; {PROGRAMS}/passmill cache clear"
    try:
        daemons[0].process.terminate()
        wait_for(lambda: daemons[0].events("draining"))
        done = subprocess.run(
            [*unshared("-rm"), "sh", "-ec", script],
            cwd=folder,
            env=caller.environment,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 3 and "done on 2 of 3" in done.stderr
        assert f"fleet.test:{port} (127.0.0.4)" in done.stderr
        wait_for(lambda: all(daemon.events("admin call") for daemon in daemons))
    finally:
        for daemon in daemons:
            daemon.process.kill()
            daemon.process.wait()


def test_a_clear_on_one_replica_reaches_those_that_are_up_frozen_down_or_cut_off(replica, redis):
    with Relay(redis.port) as line:
        asked, up, frozen, down = map(replica, ["asked", "up", "frozen", "down"])
        cut_off = replica("cut off", line.port)
        # Each has an entry of its own, since the others would share a recompile.
        holders = {"up": up, "frozen": frozen, "down": down, "cut_off": cut_off}
        for name, compiler in holders.items():
            assert not is_cached(compiler, name)
        assert publish(up.api(), b"object") == "OK"
        down.daemon.stop()
        line.is_cut = True
        frozen.daemon.process.send_signal(signal.SIGSTOP)
        try:
            assert asked.daemon.run("cache", "clear").stdout == "cleared\n"
        finally:
            frozen.daemon.process.send_signal(signal.SIGCONT)
        assert not is_cached(frozen, "frozen")
        assert not is_cached(up, "up") and published(up.api()) is None

        # The others bring the record back, and that clears nothing twice.
        assert redis.ask("FLUSHALL") == b"OK"
        wait_for(redis.names)
        down = replica("down")
        assert not is_cached(down, "down")
        assert is_cached(cut_off, "cut_off")
        line.is_cut = False
        wait_for(lambda: cut_off.daemon.events(CLEARED))
        assert not is_cached(cut_off, "cut_off")
        assert is_cached(up, "up")

        down.daemon.stop()
        down = replica("down")
        assert is_cached(down, "down") and down.stats()["disk_hits"] == 1


def test_concurrent_evictions_reach_each_other_with_their_parts(replica):
    first, second, third = map(replica, "abc")
    module = many("gfx942", count=4)
    # The third has the parts, but only under another module.
    assert third(module + "; edited", "gfx942", EVERY_KERNEL).was_split
    keys = [first(module, "gfx942", EVERY_KERNEL).key, second(AMD_SAXPY, "gfx942").key]
    for compiler in (first, third):
        compiler(AMD_SAXPY, "gfx942"), is_cached(compiler, "bystander")
    with ThreadPoolExecutor(2) as pool:
        runs = pool.map(lambda c, key: c.daemon.run("cache", "evict", key), (first, second), keys)
        assert [run.stdout for run in runs] == ["evicted\n"] * 2
    assert len(third(module, "gfx942", EVERY_KERNEL).compiled_kernels) == 4
    assert not first(AMD_SAXPY, "gfx942").cached
    before = third.stats()["memory_hits"]
    assert is_cached(third, "bystander") and third.stats()["memory_hits"] == before + 1


def test_another_fleet_on_the_same_redis_keeps_its_memory_and_disk(replica, folder):
    ours, also_ours = replica("a"), replica("b")
    (folder / "secret").write_text("the secret of another fleet")
    theirs = replica("c")
    assert not is_cached(theirs)
    assert ours.daemon.run("cache", "clear").returncode == 0
    wait_for(lambda: also_ours.daemon.events(CLEARED))
    assert is_cached(theirs) and theirs.stats()["memory_hits"] == 1


def test_a_large_published_entry_that_redis_does_not_take_still_replaces_the_old(replica, redis):
    writer, reader = replica("a").api(), replica("b").api()
    assert publish(writer, b"old") == "OK"
    wait_for(redis.names)
    redis.ask("CONFIG", "SET", "maxmemory", 1)
    new = bytes(2 << 20)
    assert publish(writer, new) == "OK"
    assert published(reader) is None and published(writer) == new

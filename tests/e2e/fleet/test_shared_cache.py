"""The third tier, on a real Redis."""

import random
import re
import signal
import socket
import subprocess
import time

import pytest

from harness.callers import Caller
from harness.daemon import wait_for
from harness.fleet import PASSWORD, Redis, free_port, token_of, write_tokens
from harness.modules import AMD_SAXPY, kernel
from harness.publishing import publish, published
from harness.relay import Relay
from harness.shared_cache import BARE, PATIENT, causes, errors, metric
from harness.split_modules import EVERY_KERNEL, many

pytestmark = pytest.mark.daemon


@pytest.fixture
def replica(start, redis):
    """Starts a daemon. One that is `bare` has no tier but Redis."""
    names = iter("abcdef")

    def start_replica(*flags, bare=False):
        return start(*redis.flags(), *PATIENT, *BARE * bare, *flags, name=next(names))

    return start_replica


def compile_and_share(compiler, redis, module):
    before = set(redis.names())
    done = compiler(module, "gfx942")
    assert not done.cached
    return done, wait_for(
        lambda: [name for name in redis.names() if name not in before and name.count(":") == 2]
    )[0]


def test_one_replicas_compile_is_anothers_hit(replica, redis):
    first, second = replica(), replica()
    made, name = compile_and_share(first, redis, kernel("gfx942", name="secret_kernel"))
    for _ in range(2):
        hit = second(kernel("gfx942", name="secret_kernel"), "gfx942")
        assert (hit.cached, hit.bytes, hit.passes) == (True, made.bytes, made.passes)
    assert {
        "hits": 2,
        "shared_hits": 1,
        "memory_hits": 1,
        "misses": 0,
    }.items() <= second.stats().items()
    assert metric(second, 'cache_hits_total{tier="shared"}') == 1
    assert len(list(second.daemon.cache.glob("v1/*/*"))) == 1

    stored = redis.ask("GET", name)
    assert made.key not in name
    assert not any(
        telltale in stored
        for telltale in (b"ELF", b"secret_kernel", b"passmill", b"\x28\xb5\x2f\xfd")
    )
    assert PASSWORD not in first.daemon.log_file.read_text()


def test_kernels_of_a_split_module_are_shared_one_by_one(replica, redis):
    body = "\n".join(f"store volatile i32 {i}, ptr addrspace(1) %out" for i in range(20))
    kernels = [kernel("gfx942", body, f"k{i}") for i in range(9)]
    assert replica()("".join(kernels[:8]), "gfx942", EVERY_KERNEL).was_split
    wait_for(lambda: len(redis.names()) == 10)
    assert replica()("".join(kernels), "gfx942", EVERY_KERNEL).compiled_kernels == ["k8"]


def test_the_parts_of_a_module_take_one_round_trip_however_many(replica, redis):
    def reads():
        """How often Redis has read from a socket, the daemons' health checks aside."""
        info = redis.ask("INFO", "all").decode()
        total, pings = (
            int(re.search(label + r"(\d+)", info)[1])
            for label in ("total_reads_processed:", "cmdstat_ping:calls=")
        )
        return total - pings

    module = many("gfx942", count=64)
    first, second = replica(), replica()
    assert first(module, "gfx942", EVERY_KERNEL).was_split
    wait_for(lambda: len(redis.names()) == 66)
    before, began = reads(), time.monotonic()
    assert second(module + "; edited", "gfx942", EVERY_KERNEL).compiled_kernels == []
    # The module, the parts, the link and the store, and opening connections, ours too.
    # Each daemon also reads the record of removals once a second.
    assert reads() - before < 22 + 2 * (time.monotonic() - began)


def test_tenants_and_other_fleets_get_no_hits(replica, redis, folder):
    tokens = ["--token-file", write_tokens(folder / "tokens", "a", "b")]
    first, second = (replica(*tokens).daemon.address for _ in range(2))
    Caller(folder, first, "a").compile()
    wait_for(redis.names)
    assert [Caller(folder, second, tenant).compile().cached for tenant in "ab"] == [True, False]
    # However the same secret is saved.
    (folder / "secret").write_bytes("the secret of this fleet\r\n".encode("utf-16"))
    assert Caller(folder, replica(*tokens).daemon.address, "a").compile().cached
    (folder / "secret").write_text("the secret of another fleet")
    assert not Caller(folder, replica(*tokens).daemon.address, token=token_of("a")).compile().cached


@pytest.mark.parametrize("harm", ["flipped", "cut", "short", "swapped", "huge", "many pieces"])
def test_an_entry_that_does_not_open_is_a_counted_miss_and_is_mended(replica, redis, harm):
    compiler = replica(bare=True)
    right, name = compile_and_share(compiler, redis, AMD_SAXPY)
    _, other = compile_and_share(compiler, redis, kernel("gfx942"))
    value = redis.ask("GET", name)
    harmed = {
        "flipped": value[:99] + bytes([value[99] ^ 1]) + value[100:],
        "cut": value[:-1],
        "short": b"x",
        "swapped": redis.ask("GET", other),
        "huge": value + bytes(20 << 20),
        "many pieces": b"\xff" * 4 + value[4:],
    }[harm]
    redis.ask("SET", name, last=harmed)
    again = compiler(AMD_SAXPY, "gfx942")
    assert (again.cached, again.bytes) == (False, right.bytes)
    assert errors(compiler, "corrupt") == compiler.stats()["cache_faults"] == 1
    wait_for(lambda: redis.ask("GET", name) != harmed)
    assert compiler(AMD_SAXPY, "gfx942").cached


def test_entries_expire_unless_they_are_used(replica, redis):
    compiler = replica("--shared-cache-ttl", 1000, bare=True)
    _, name = compile_and_share(compiler, redis, AMD_SAXPY)
    assert 500 < int(redis.ask("TTL", name)) <= 1000
    redis.ask("EXPIRE", name, 400)
    assert compiler(AMD_SAXPY, "gfx942").cached
    wait_for(lambda: int(redis.ask("TTL", name)) > 500)


def test_a_large_entry_goes_in_pieces(replica, redis):
    noise = "".join(f"\\{byte:02X}" for byte in random.Random(1).randbytes(3 << 20))
    module = f'@noise = addrspace(1) global [{3 << 20} x i8] c"{noise}"\n' + kernel("gfx942")
    compiler = replica(bare=True)
    made, _ = compile_and_share(compiler, redis, module)
    names = redis.names()
    assert len(names) == 4 and all(int(redis.ask("TTL", name)) > 0 for name in names)
    hit = compiler(module, "gfx942")
    assert hit.cached and hit.bytes == made.bytes
    redis.ask("DEL", names[2])
    again = compiler(module, "gfx942")
    assert not again.cached and again.bytes == made.bytes


@pytest.mark.parametrize("fault", ["gone", "frozen", "another password"])
def test_an_absent_redis_costs_hits_alone_and_the_daemon_reconnects(replica, redis, fault):
    compiler = replica("--shared-cache-timeout", 1, bare=True)
    right, _ = compile_and_share(compiler, redis, AMD_SAXPY)
    if fault == "gone":
        redis.kill()
    elif fault == "frozen":
        redis.process.send_signal(signal.SIGSTOP)
    else:
        commands = "ACL SETUSER default resetpass >other\nCLIENT KILL TYPE normal\n"
        subprocess.run(
            ["redis-cli", "-p", str(redis.port), "-a", PASSWORD],
            input=commands.encode(),
            capture_output=True,
        )
    for _ in range(3):
        again = compiler(AMD_SAXPY, "gfx942")
        assert (again.cached, again.bytes) == (False, right.bytes)
    assert metric(compiler, "shared_cache_up") == 0 < errors(compiler, "unreachable")
    assert "shared cache" in compiler.daemon.run("cache", "clear").stderr

    redis.kill()
    redis.start()
    wait_for(lambda: metric(compiler, "shared_cache_up") == 1)
    wait_for(lambda: compiler(AMD_SAXPY, "gfx942").cached)


def test_writes_resume_after_a_failover(replica, redis, folder):
    compiler = replica(bare=True)
    for name in "abcd":
        compile_and_share(compiler, redis, kernel("gfx942", name=name))
    # The old primary keeps its connections, and its address goes to the new one.
    address, redis.port = redis.port, free_port()
    subprocess.run(
        ["redis-cli", "-p", str(address), "-a", PASSWORD, "CONFIG", "SET", "port", str(redis.port)],
        check=True,
        capture_output=True,
    )
    (folder / "new").mkdir()
    with Redis(folder / "new", port=address) as primary:
        assert redis.ask("REPLICAOF", "127.0.0.1", address) == b"OK"
        for name in "efgh":
            compile_and_share(compiler, primary, kernel("gfx942", name=name))
        assert errors(compiler, "refused") == 0


def connections(redis):
    return int(re.search(rb"total_connections_received:(\d+)", redis.ask("INFO", "stats"))[1])


def test_a_replica_gives_hits_is_not_up_and_gets_the_writes_once_promoted(replica, redis):
    compiler = replica(bare=True)
    compile_and_share(compiler, redis, AMD_SAXPY)
    with socket.create_server(("127.0.0.1", 0)) as silent_primary:
        assert redis.ask("REPLICAOF", *silent_primary.getsockname()) == b"OK"
        assert compiler(kernel("gfx942"), "gfx942").status == 0
        wait_for(lambda: errors(compiler, "refused") > 0)
        assert metric(compiler, "shared_cache_up") == 0
        assert metric(compiler, "shared_cache_readable") == 1
        assert "READONLY" in causes(compiler)

        api, before, started = compiler.api(), connections(redis), time.monotonic()
        for number in range(50):
            assert publish(api, b"entry", key=number) == "OK"
        # One a second, and the first of each writer.
        assert connections(redis) - before < time.monotonic() - started + 12
        assert compiler(AMD_SAXPY, "gfx942").cached
        assert metric(compiler, "shared_cache_up") == 0

        assert redis.ask("REPLICAOF", "NO", "ONE") == b"OK"
    wait_for(lambda: metric(compiler, "shared_cache_up") == 1)
    wait_for(lambda: len(redis.names()) == 52)
    assert errors(compiler, "dropped") == 0


def test_a_replica_that_refuses_even_reads_is_left_for_the_new_primary(replica, redis, folder):
    (folder / "new").mkdir()
    with (
        Redis(folder / "new") as primary,
        Relay(redis.port) as proxy,
        socket.create_server(("127.0.0.1", 0)) as silent_primary,
    ):
        compiler = replica(*redis.flags(proxy.port), bare=True)
        redis.ask("CONFIG", "SET", "replica-serve-stale-data", "no")
        redis.ask("REPLICAOF", *silent_primary.getsockname())
        wait_for(lambda: metric(compiler, "shared_cache_readable") == 0)
        proxy.target = primary.port
        wait_for(lambda: metric(compiler, "shared_cache_up") == 1)
        compile_and_share(compiler, primary, AMD_SAXPY)


def test_reads_and_writes_follow_a_proxy_that_moves_long_after_the_failover(replica, redis, folder):
    (folder / "new").mkdir()
    with (
        Redis(folder / "new") as primary,
        Relay(redis.port) as proxy,
        socket.create_server(("127.0.0.1", 0)) as silent_primary,
    ):
        compiler = replica(*redis.flags(proxy.port), bare=True)
        compile_and_share(compiler, redis, AMD_SAXPY)
        redis.ask("REPLICAOF", *silent_primary.getsockname())
        assert not compiler(kernel("gfx942"), "gfx942").cached
        wait_for(lambda: metric(compiler, "shared_cache_up") == 0)
        proxy.target = primary.port
        wait_for(primary.names)
        assert metric(compiler, "shared_cache_up") == 1
        assert compiler(kernel("gfx942"), "gfx942").cached


def test_a_write_that_waits_on_another_replica_does_not_undo_a_clear(replica, redis):
    redis.ask("ACL", "SETUSER", "paused", "on", f">{PASSWORD}", "~*", "+@all", "-set")
    asked = replica()
    paused = replica("--shared-cache", f"redis://paused@127.0.0.1:{redis.port}")
    assert publish(paused.api(), b"entry", key=1) == "OK"
    wait_for(lambda: metric(paused, "shared_cache_up") == 0)
    assert asked.daemon.run("cache", "clear").returncode == 0
    wait_for(lambda: paused.daemon.events("cache cleared by the fleet"))
    redis.ask("ACL", "SETUSER", "paused", "+set")
    wait_for(lambda: metric(paused, "shared_cache_unwritten_bytes") == 0)
    assert published(asked.api(), key=1) is None


def test_a_changed_password_file_is_used_without_a_restart(replica, redis, folder):
    compiler = replica(bare=True)
    compile_and_share(compiler, redis, AMD_SAXPY)
    commands = b"ACL SETUSER default resetpass >rotated\nCLIENT KILL TYPE normal\n"
    command = ["redis-cli", "-p", str(redis.port), "-a", PASSWORD]
    subprocess.run(command, input=commands, capture_output=True, check=True)
    wait_for(lambda: "WRONGPASS" in causes(compiler))
    (folder / "password").write_text("\ufeffrotated \r\n")
    wait_for(lambda: metric(compiler, "shared_cache_up") == 1)
    assert compiler(AMD_SAXPY, "gfx942").cached


def test_a_long_password_that_redis_repeats_in_part_is_not_logged(start, folder):
    with Redis(folder, "--rename-command", "AUTH", "other") as redis:
        (folder / "password").write_text("s3cret" * 40)
        compiler = start(*redis.flags(), *PATIENT)
        assert "unknown command" in wait_for(lambda: causes(compiler))
    assert "s3cret" not in compiler.daemon.log_file.read_text()


def test_a_daemon_starts_before_its_redis(replica, redis):
    redis.kill()
    compiler = replica(bare=True)
    assert compiler(AMD_SAXPY, "gfx942").status == 0
    redis.start()
    wait_for(lambda: compiler(AMD_SAXPY, "gfx942").cached)


def test_a_full_redis_still_serves_what_it_has(replica, redis):
    compiler = replica(bare=True)
    compile_and_share(compiler, redis, AMD_SAXPY)
    redis.ask("CONFIG", "SET", "maxmemory", 1)
    assert compiler(kernel("gfx942"), "gfx942").status == 0
    wait_for(lambda: errors(compiler, "refused") == 1)
    assert metric(compiler, "shared_cache_up") == 0
    assert compiler(AMD_SAXPY, "gfx942").cached


def test_evicting_and_clearing_reach_redis_and_only_our_entries(replica, redis):
    first, second = replica(), replica()
    redis.ask("SET", "another program's", 1)
    made, name = compile_and_share(first, redis, AMD_SAXPY)
    compile_and_share(first, redis, kernel("gfx942"))
    assert second.daemon.run("cache", "evict", made.key).stdout == "evicted\n"
    wait_for(lambda: name not in redis.names())
    assert second.daemon.run("cache", "clear").returncode == 0
    # The other key is the record that tells the replicas.
    assert redis.ask("GET", "another program's") == b"1" and redis.ask("DBSIZE") == b"2"


def test_clearing_and_evicting_leave_another_fleets_entries(replica, redis, folder):
    (folder / "other").write_text("the secret of another fleet")
    ours, theirs = (
        replica(bare=True),
        replica("--shared-cache-secret-file", folder / "other", bare=True),
    )
    large = random.Random(1).randbytes(3 << 19)
    made, _ = compile_and_share(theirs, redis, AMD_SAXPY)
    assert publish(theirs.api(), large, key=1) == "OK"
    their_names = set(wait_for(lambda: len(redis.names()) == 3 and redis.names()))
    compile_and_share(ours, redis, AMD_SAXPY)
    assert publish(ours.api(), large, key=1) == "OK"
    our_names = set(wait_for(lambda: len(redis.names()) == 6 and redis.names())) - their_names

    assert ours.daemon.run("cache", "evict", made.key).stdout == "evicted\n"
    assert ours.daemon.run("cache", "clear").returncode == 0
    assert their_names <= set(redis.names()) and not our_names & set(redis.names())
    assert theirs(AMD_SAXPY, "gfx942").cached and published(theirs.api(), key=1) == large


def test_it_needs_a_secret_and_never_quotes_the_url(start, redis, folder):
    url = f"redis://:SECRET@127.0.0.1:{redis.port}"
    for flags, words in [
        ([url], "secret-file"),
        ([url + "/x"], "takes redis://"),
        ([f"{url},{url}"], "at most one Redis"),
        ([url, "--shared-cache-ca-file", folder / "secret"], "are for rediss://"),
        ([url, "--shared-cache-password-file", folder / "absent"], "cannot read .*absent"),
    ]:
        with pytest.raises(RuntimeError, match=words) as refused:
            start("--shared-cache", *flags)
        assert "SECRET" not in str(refused.value)
    url = f"redis://default:{PASSWORD.replace('@', '%40')}@localhost:{redis.port}/2"
    start("--shared-cache", url, "--shared-cache-secret-file", folder / "secret")(
        AMD_SAXPY, "gfx942"
    )
    wait_for(lambda: redis.ask("-n", 2, "DBSIZE") == b"1")

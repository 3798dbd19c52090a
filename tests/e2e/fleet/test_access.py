"""TLS, tokens, and what tenants cannot see of each other."""

import os
import shutil
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from queue import Queue

import grpc
import pytest

import passmill
from harness.api import pb
from harness.callers import Caller
from harness.commands import output
from harness.compiler import is_waiting_for_a_job
from harness.daemon import wait_for
from harness.fleet import Authority, free_port, token_of, write_tokens
from harness.guides import code_blocks, run_shell
from harness.modules import AMD_SAXPY, EXAMPLES, kernel
from harness.places import PROGRAMS
from harness.prometheus import fetch
from harness.requirements import require_reader, unshared

pytestmark = pytest.mark.daemon

TENANTS = ["ops admin", "a", "b", "c namespace=shared", "d namespace=shared", "shared"]
LOOPBACK = ["--listen", "127.0.0.1:0", "--metrics-listen", "127.0.0.1:0"]


def bearer(tenant):
    return [("authorization", f"Bearer {token_of(tenant)}")]


@pytest.fixture
def tokens(folder):
    return write_tokens(folder / "tokens", *TENANTS)


@pytest.fixture
def authority(folder):
    return Authority(folder)


@pytest.mark.parametrize("address", ["0.0.0.0:0", "[::]:0", ":0"])
def test_beyond_loopback_it_needs_both_tls_and_authentication(start, tokens, authority, address):
    for flags in ([], ["--token-file", tokens], authority.daemon_flags()):
        with pytest.raises(RuntimeError, match="needs TLS and authentication"):
            start("--listen", address, *flags)


def test_settings_that_cannot_work_are_named(start, folder, authority):
    certificate, key = authority.issue("daemon")
    (folder / "bad").write_text("fine 0123456789abcdef\nshort SECRET\n")
    for flags, words in [
        (["--tls-cert", certificate], "--tls-key"),
        (["--tls-ca", authority.certificate], "--tls-cert"),
        (["--tls-cert", key, "--tls-key", key], "no PEM certificate"),
        (["--tls-cert", authority.certificate, "--tls-key", key], "is not the key of"),
        (["--token-file", folder / "none"], "No such file"),
        (["--token-file", folder / "bad"], "line 2: a token is 16 or more"),
    ]:
        with pytest.raises(RuntimeError, match=words) as refused:
            start(*LOOPBACK, *flags)
        assert "SECRET" not in str(refused.value)


@pytest.mark.parametrize("tls", [False, True])
def test_every_call_needs_a_known_token_and_none_is_logged(start, folder, tokens, authority, tls):
    daemon = start(*LOOPBACK, "--token-file", tokens, *authority.daemon_flags() * tls).daemon
    trust = {"server_ca": authority.certificate} if tls else {}
    for stranger in (None, "unknown"):
        caller = Caller(folder, daemon.address, stranger, **trust)
        for command in (
            ["compile", AMD_SAXPY],
            ["targets"],
            ["stats"],
            ["stop"],
            ["cache", "clear"],
        ):
            refused = caller.run(*command)
            assert refused.returncode == 3
            assert "token" in refused.stderr and "0123456789" not in refused.stderr
    assert (
        Caller(folder, daemon.address, token=f"\ufeff{token_of('a')}\r\n", **trust).compile().status
        == 0
    )
    assert Caller(folder, daemon.address, token="two\nlines", **trust).compile().status == 2

    security = ["-cacert", authority.certificate] if tls else ["-plaintext"]
    for method, answer in [
        ("grpc.health.v1.Health/Check", "SERVING"),
        ("passmill.v1.Compiler/Bundle", "Unauthenticated"),
        ("passmill.v1.Compiler/CompileStream", "Unauthenticated"),
    ]:
        command = [require_reader("bin/grpcurl"), *security, daemon.address, method]
        done = subprocess.run(command, capture_output=True, text=True)
        assert answer in done.stdout + done.stderr
    metrics = fetch(daemon.started["metrics_port"], "/metrics")[1]
    assert 'outcome="unauthenticated",target="none"} 12' in metrics
    daemon.stop()
    assert [line["tenant"] for line in daemon.events("request")] == ["a"]
    assert "0123456789" not in daemon.log_file.read_text() + metrics


@pytest.mark.parametrize("client", ["command line", "python"])
def test_a_token_leaves_loopback_only_inside_tls(folder, client):
    with socket.create_server(("127.0.0.1", 0)) as listener, ThreadPoolExecutor() as pool:
        # This reaches our own listener, but is not spelt as loopback.
        address = f"0.0.0.0:{listener.getsockname()[1]}"
        if client == "python":
            pool.submit(passmill.Client(address, token=token_of("a")).stats)
        else:
            pool.submit(Caller(folder, address, "a").run, "stats")
        listener.settimeout(60)
        with listener.accept()[0] as connection:
            first = connection.recv(2)
        listener.close()
    assert first == b"\x16\x03"


def test_the_client_checks_the_certificate(start, folder, tokens, authority):
    daemon = start(
        "--listen", "127.0.0.2:0", "--token-file", tokens, *authority.daemon_flags()
    ).daemon
    assert (
        Caller(folder, daemon.address, "a", server_ca=authority.certificate).compile().status == 3
    )
    daemon = start(*LOOPBACK, "--token-file", tokens, *authority.daemon_flags(), name="b").daemon
    other = Authority(folder, "other").certificate
    assert Caller(folder, daemon.address, "a", server_ca=other).compile().status == 3
    assert Caller(folder, daemon.address, "a").compile().status == 3
    assert Caller(folder, daemon.address, "a", server_ca=tokens).compile().status == 2
    assert (
        Caller(folder, daemon.address, "a").compile("--tls-ca", authority.certificate).status == 0
    )


def test_a_certificate_names_a_tenant(start, folder, authority):
    (folder / "tokens").write_text("ops - admin\n")
    flags = ["--tls-ca", authority.certificate, "--token-file", folder / "tokens"]
    daemon = start(*LOOPBACK, *authority.daemon_flags(), *flags).daemon

    def holder(files):
        names = dict(zip(["client_cert", "client_key"], files, strict=False))
        return Caller(folder, daemon.address, server_ca=authority.certificate, **names)

    assert holder([]).compile().status == 3
    assert holder(Authority(folder, "other").issue("ops")).compile().status == 3
    first, second = (holder(authority.issue(name)) for name in ("first", "second"))
    assert [caller.compile().cached for caller in (first, second, first)] == [False, False, True]
    certificate, key = authority.issue("second")
    with passmill.Client(
        daemon.address, tls_ca=authority.certificate, tls_cert=certificate, tls_key=key
    ) as python:
        assert python.compile(AMD_SAXPY, "gfx942")[0].cached
    assert "only an admin" in first.run("cache", "clear").stderr
    assert holder(authority.issue("ops")).run("cache", "clear").returncode == 0


def test_tenants_share_nothing_unless_they_share_a_namespace(start, folder, tokens):
    daemon = start("--token-file", tokens).daemon
    callers = {
        name: Caller(folder, daemon.address, name) for name in ("ops", "a", "b", "c", "d", "shared")
    }
    results = [callers[name].compile() for name in ("a", "a", "b", "c", "d", "shared")]
    assert [result.cached for result in results] == [False, True, False, False, True, False]
    assert len({result.key for result in results}) == 4
    counts = {
        name: (stats["hits"], stats["misses"])
        for name in callers
        for stats in [callers[name].stats()]
    }
    assert counts == {
        "ops": (2, 4),
        "a": (1, 1),
        "b": (0, 1),
        "c": (1, 1),
        "d": (1, 1),
        "shared": (0, 1),
    }
    assert callers["b"].stats()["seconds_compiling"] == results[2].seconds

    for command in (["stop"], ["cache", "clear"], ["cache", "evict", results[0].key]):
        denied = callers["a"].run(*command)
        assert denied.returncode == 3 and "only an admin" in denied.stderr
    assert callers["a"].compile().cached
    assert callers["ops"].run("cache", "evict", results[0].key).stdout == "evicted\n"
    assert not callers["a"].compile().cached
    assert callers["ops"].run("stop").returncode == 0
    assert daemon.process.wait(60) == 0


def test_requests_in_flight_merge_only_within_a_namespace(start, folder, tokens):
    compiler = start("--token-file", tokens, "--workers", 1)
    admin, api = Caller(folder, compiler.daemon.address, "ops"), compiler.api()
    compiler.pause_workers()
    request = pb.CompileRequest(module=AMD_SAXPY.read_bytes(), targets=["gfx942"])
    calls = [api.compile.future(request, metadata=bearer(name)) for name in "cdab"]
    wait_for(lambda: admin.stats()["queued"] == 2)
    compiler.resume_workers()
    assert sorted(call.result().results[0].cached for call in calls) == [False, False, False, True]


def test_a_worker_process_serves_one_namespace_and_stays_warm(start, folder, tokens):
    daemon = start("--token-file", tokens, "--workers", 1).daemon

    used = set()

    def server_of(tenant):
        """The process that wakes up for its job."""
        wait_for(lambda: len(daemon.workers()) == max(len(used), 1) + 1)
        wait_for(lambda: all(map(is_waiting_for_a_job, daemon.workers())))
        clocks = {pid: Path(f"/proc/{pid}/schedstat") for pid in daemon.workers()}
        before = {pid: int(clock.read_text().split()[0]) for pid, clock in clocks.items()}
        assert Caller(folder, daemon.address, tenant).compile("--no-cache").status == 0
        busiest = max(clocks, key=lambda pid: int(clocks[pid].read_text().split()[0]) - before[pid])
        used.add(busiest)
        return busiest

    first = [server_of(tenant) for tenant in "abc"]
    assert len(set(first)) == 3
    assert [server_of(tenant) for tenant in "abd"] == first


def test_replaced_workers_do_not_pile_up_in_the_warm_pool(start, folder, tokens):
    daemon = start("--token-file", tokens, "--workers", 1).daemon
    fatal = folder / "fatal.ll"
    fatal.write_text(kernel("gfx942", 'call void asm sideeffect "nonsense", ""()'))
    for _ in range(5):
        assert Caller(folder, daemon.address, "a").compile("--no-cache").status == 0
        assert Caller(folder, daemon.address, "b").compile(module=fatal).status == 1
    # The thread's, the spare, and the one that a left.
    wait_for(lambda: len(daemon.workers()) == 3)


def test_a_removed_token_stops_working_on_open_streams(start, folder, tokens):
    compiler = start(*LOOPBACK, "--token-file", tokens)
    old, new = (Caller(folder, compiler.daemon.address, name) for name in ("a", "new"))
    whole = pb.CompileStreamRequest(
        id=1, start={"request": {"module": b"nonsense", "targets": ["gfx942"]}}
    )
    unfinished = pb.CompileStreamRequest(id=2, start={"module_size": 1})
    streams = []
    for last in (whole, pb.CompileStreamRequest(id=2, chunk=b"x")):
        messages = Queue()
        stream = compiler.api().compile_stream(iter(messages.get, None), metadata=bearer("a"))
        messages.put(unfinished), messages.put(whole)
        next(reply for reply in stream if reply.HasField("done"))
        streams.append((stream, messages, last))

    write_tokens(folder / "next", "new").replace(tokens)
    wait_for(lambda: new.compile().status == 0)
    assert old.compile().status == 3
    for stream, messages, last in streams:
        messages.put(last), messages.put(None)
        with pytest.raises(grpc.RpcError) as ended:
            next(stream)
        assert ended.value.code() == grpc.StatusCode.UNAUTHENTICATED


def works(api, tenant):
    call = api.get_stats.future(pb.GetStatsRequest(), metadata=bearer(tenant) if tenant else [])
    assert call.code() in (grpc.StatusCode.OK, grpc.StatusCode.UNAUTHENTICATED)
    return call.code() == grpc.StatusCode.OK


def test_only_the_good_lines_of_the_present_token_file_count(start, folder, tokens):
    compiler = start(*LOOPBACK, "--token-file", tokens)
    daemon, api = compiler.daemon, compiler.api()
    mistakes = f"a-word-that-may-be-a-token\nb {token_of('b')} Admin\nc {token_of('c')}\n"
    for make, left in [
        (lambda path: path.write_text(mistakes), ["c"]),
        (lambda path: path.symlink_to("gone"), []),
        (lambda path: path.symlink_to(folder), []),
        (lambda path: path.write_text("#" * (5 << 20)), []),
        (os.mkfifo, []),
    ]:
        write_tokens(folder / "next", *TENANTS).replace(tokens)
        wait_for(lambda: works(api, "a"))
        make(folder / "next")
        (folder / "next").replace(tokens)
        wait_for(lambda: not works(api, "a"))
        assert [name for name in (None, "ops", "b", "c") if works(api, name)] == left
    assert "line 1" in daemon.events("reload failed")[0]["cause"]
    metrics = fetch(daemon.started["metrics_port"], "/metrics")[1]
    assert "passmill_reload_failures_total 4" in metrics
    assert "may-be-a-token" not in daemon.log_file.read_text()
    api.channel.close()


def test_a_token_is_revoked_however_the_file_changes(start, folder):
    def publish(version, tenant):
        """As Kubernetes updates a secret: the file's own link never changes."""
        (folder / version).mkdir()
        write_tokens(folder / version / "tokens", tenant)
        (folder / "next").symlink_to(version)
        (folder / "next").replace(folder / "data")

    publish("1", "a")
    tokens = folder / "tokens"
    tokens.symlink_to("data/tokens")
    api = start(*LOOPBACK, "--token-file", tokens).api()
    publish("2", "b")
    wait_for(lambda: works(api, "b"))
    assert not works(api, "a")

    before = tokens.stat()
    write_tokens(tokens, "c")
    os.utime(tokens, ns=(before.st_atime_ns, before.st_mtime_ns))
    wait_for(lambda: works(api, "c"))
    assert tokens.stat().st_size == before.st_size and not works(api, "b")

    os.truncate(tokens, before.st_size // 2)
    wait_for(lambda: not works(api, "c"))
    api.channel.close()


def test_a_token_can_be_revoked_while_the_daemon_drains(start, tokens):
    compiler = start(*LOOPBACK, "--token-file", tokens, "--drain-delay", 600)
    api = compiler.api()
    compiler.daemon.process.terminate()
    try:
        wait_for(lambda: compiler.daemon.events("draining"))
        assert works(api, "a")
        tokens.unlink()
        wait_for(lambda: not works(api, "a"))
    finally:
        compiler.daemon.process.kill()


def test_a_certificate_is_no_relation_of_a_tokens_tenant(start, folder, tokens, authority):
    with tokens.open("a") as file:
        file.write("b - namespace=shared\nd -\n")
    flags = ["--tls-ca", authority.certificate, "--token-file", tokens]
    address = start(*LOOPBACK, *authority.daemon_flags(), *flags).daemon.address
    trust = {"server_ca": authority.certificate}
    for name in ("ops", "a", "c"):
        assert not Caller(folder, address, name, **trust).compile().cached
    holders = {
        name: Caller(folder, address, client_cert=certificate, client_key=key, **trust)
        for name in ("ops", "a", "b", "c", "d")
        for certificate, key in [authority.issue(name)]
    }
    assert holders["a"].stats()["requests"] == holders["ops"].stats()["requests"] == 0
    assert [name for name, holder in holders.items() if holder.compile().cached] == ["b"]
    assert "only an admin" in holders["ops"].run("cache", "clear").stderr


ADMIN_COMMANDS = [["cache", "evict", "0" * 64], ["cache", "clear"], ["stop"]]


def test_without_credentials_nobody_is_an_admin_over_tcp(start, folder):
    caller = Caller(folder, start(*LOOPBACK).daemon.address)
    assert caller.compile().status == 0
    for command in ADMIN_COMMANDS:
        denied = caller.run(*command)
        assert denied.returncode == 3 and "on a Unix socket" in denied.stderr
    assert caller.compile().cached and caller.stats()["hits"] == 1


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as other users")
def test_without_credentials_only_its_own_user_and_root_are_admins(start, folder):
    def as_user(uid):
        # The capability is for reaching the programs and the socket wherever they are.
        keep = ["--inh-caps=+dac_override", "--ambient-caps=+dac_override"]
        return ["setpriv", f"--reuid={uid}", f"--regid={uid}", "--clear-groups", *keep]

    daemon = start(prefix=as_user(60001)).daemon

    def status(uid, *arguments):
        command = [*as_user(uid), *daemon.command(*arguments)]
        return subprocess.run(command, capture_output=True, cwd=folder).returncode

    assert status(60002, "stats") == 0
    assert [status(60002, *command) for command in ADMIN_COMMANDS] == [3, 3, 3]
    assert [status(0, *command) for command in ADMIN_COMMANDS[:2]] == [0, 0]
    assert [status(60001, *command) for command in ADMIN_COMMANDS] == [0, 0, 0]
    assert daemon.process.wait(60) == 0
    assert [line["peer"] for line in daemon.events("denied")] == ["unix:"] * 3


def test_users_that_a_namespace_cannot_tell_apart_are_no_admins(start, user):
    prefix = unshared("--user")
    denied = start(prefix=prefix).daemon.run("stop")
    assert denied.returncode == 3 and "only an admin" in denied.stderr
    # A private daemon's folder keeps the others out.
    assert output(*prefix, PROGRAMS / "passmill", "cache", "clear", env=user) == "cleared\n"


def test_the_key_can_come_through_a_pipe(start, folder, authority):
    certificate, key = authority.issue("daemon")
    slowly = ["bash", "-c", 'exec "$@" --tls-key <(sleep 1; cat "$0")', key]
    daemon = start(*LOOPBACK, "--tls-cert", certificate, prefix=slowly).daemon
    assert Caller(folder, daemon.address, server_ca=authority.certificate).compile().status == 0


def test_certificates_reload_once_they_are_whole(start, folder, tokens, authority):
    certificate, key = authority.issue("daemon")
    daemon = start(
        *LOOPBACK, "--token-file", tokens, "--tls-cert", certificate, "--tls-key", key
    ).daemon
    successor = Authority(folder, "successor")
    old, new = (
        Caller(folder, daemon.address, "a", server_ca=ca.certificate)
        for ca in (authority, successor)
    )
    connected = passmill.Client(daemon.address, token=token_of("a"), tls_ca=authority.certificate)
    connected.stats()
    next_certificate, next_key = successor.issue("daemon")
    next_certificate.replace(certificate)
    wait_for(lambda: daemon.events("reload failed"))
    assert old.compile().status == 0
    next_key.replace(key)
    wait_for(lambda: new.compile().status == 0)
    assert old.compile().status == 3
    assert connected.stats().misses == 1


def test_a_private_daemon_ignores_the_variables_of_a_fleet(folder, user):
    variables = {
        "PASSMILL_TOKEN": token_of("a"),
        "PASSMILL_TOKEN_FILE": "/none",
        "PASSMILL_TLS_CA": "/none",
    }
    done = subprocess.run(
        [PROGRAMS / "passmill", "targets"], env=user | variables, capture_output=True
    )
    assert done.returncode == 0


def test_the_guide_sets_up_access(folder, user):
    shutil.copytree(EXAMPLES, folder / "examples")
    files, daemon, client = code_blocks("fleet.md", "sh")[:3]
    port = str(free_port())
    script = f"{files}{daemon.rstrip()} &\ntrap 'kill $!; wait' EXIT\nuntil (: </dev/tcp/127.0.0.1/{port}); do kill -0 $!; sleep .05; done\n{client}"
    for old, new in [
        ("0.0.0.0", "127.0.0.1"),
        ("passmill.example.com", "localhost"),
        ("7455", port),
    ]:
        script = script.replace(old, new)
    assert "1 kernel" in run_shell(script, folder, user | {"PATH": f"{PROGRAMS}:{user['PATH']}"})

"""What a worker, and the ptxas that it starts, cannot do in each kind of sandbox.

The sandbox asks for the rights of Landlock's first ABI on every kernel, so these tests always run
with the ABI capped at 1. Namespaces are tested with the system calls of Linux 4.18.
"""

import os
import re
import shutil
import signal
import subprocess
from functools import partial
from pathlib import Path

import pytest

from harness.callers import Caller
from harness.commands import output
from harness.daemon import children_of, is_running, status_bytes, wait_for
from harness.device_code import source_stamps
from harness.fleet import Authority, write_tokens
from harness.modules import AMD_SAXPY, EACH_VENDOR, ENDLESS, NVIDIA_SAXPY, kernel
from harness.places import PROGRAMS
from harness.requirements import require, require_cuda, unshared
from harness.sandboxes import (
    LANDLOCK,
    NAMESPACES,
    WITHOUT_LANDLOCK,
    check_attempts,
    in_each_sandbox,
    on_each_host,
    without_namespaces,
)
from harness.tools import CLANG_ROOT, HIP

CONTAINER = ("--sandbox", "container")


def start_prying(start, folder, *flags, **options):
    """Returns what the stand-in for ptxas reports."""
    (folder / "cuda/bin").mkdir(parents=True)
    shutil.copy(PROGRAMS / "prying-ptxas", folder / "cuda/bin/ptxas")
    (folder / "canary").write_text("untouched")
    compiler = start("--cuda-path", folder / "cuda", *flags, environment={"SECRET": "1"}, **options)
    targets = f"{folder}/canary {compiler.daemon.folder}/socket {compiler.daemon.process.pid}"
    return compiler(f'module asm "// pry {targets}"\n' + kernel("sm_80"), "sm_80").error


def doctor_says(compiler):
    return re.search(r"(\w+) +sandbox +(.*)", compiler.daemon.run("doctor").stdout).groups()


@on_each_host
def test_ptxas_can_do_nothing_but_assemble(start, folder, host):
    canary = folder / "canary"
    # The shell hands the daemon a descriptor that it would pass on if nobody closed it.
    leaky = ["sh", "-c", f'exec 7<{canary} "$@"', "sh"]
    check_attempts(start_prying(partial(host.start, start, folder), folder, prefix=leaky))
    assert canary.read_text() == "untouched"


@on_each_host
def test_a_worker_holds_nothing_of_the_daemons(start, folder, host):
    compiler = host.start(start, folder, environment={"SECRET": "1"})
    compiler.pause_workers()
    for pid in compiler.daemon.workers():
        process = Path(f"/proc/{pid}")
        assert (process / "environ").read_bytes() == b""
        assert sorted(fd.name for fd in (process / "fd").iterdir()) == ["0", "1", "2", "3"]
        status = (process / "status").read_text()
        assert "NoNewPrivs:\t1" in status
        if host.sandbox == "namespaces":
            assert "CapPrm:\t0000000000000000" in status
            for name in ("user", "mnt", "net", "ipc"):
                daemons = Path(f"/proc/{compiler.daemon.process.pid}/ns/{name}")
                assert (process / "ns" / name).readlink() != daemons.readlink()


@in_each_sandbox
def test_scratch_folders_are_private_and_do_not_pile_up(start, folder, host):
    temporary = folder / "tmp"
    (temporary / "passmill-worker-killed").mkdir(parents=True)
    os.utime(temporary / "passmill-worker-killed", (0, 0))
    compiler = host.start(start, folder, environment={"TMPDIR": str(temporary)})
    compiler.pause_workers(), compiler.resume_workers()
    assert [path.stat().st_mode & 0o777 for path in temporary.iterdir()] == [0o700] * 3
    for path in list(temporary.iterdir()):
        path.rmdir()
    # For a module without kernels, ptxas writes a file of its own.
    assert compiler("define void @f() {\nret void\n}", "sm_80", "--allow-no-kernels").status == 0
    compiler.daemon.stop()
    assert not list(temporary.iterdir())


def test_results_and_keys_are_the_same_in_every_sandbox(start, folder):
    compilers = [
        LANDLOCK.start(start, folder, "--workers=1", name="landlock"),
        start(*CONTAINER, "--workers=1", name="container", prefix=without_namespaces()),
        NAMESPACES.start(start, folder, "--workers=1", name="namespaces"),
    ]
    # The third job for a chip meets a spare ptxas, and the next finds one of no use to it.
    targets = [*EACH_VENDOR, "sm_80", "sm_80", "sm_90", "sm_80"]
    for number, target in enumerate(targets):
        results = [each(kernel(target, name=f"k{number}"), target) for each in compilers]
        assert len({(result.key, result.bytes) for result in results}) == 1, target
    assert [each.daemon.events("sandbox")[0]["kind"] for each in compilers] == [
        "landlock",
        "container",
        "namespaces",
    ]
    assert list(map(doctor_says, compilers)) == [
        ("ok", "Landlock and seccomp"),
        ("ok", "container, and in it seccomp only"),
        ("ok", "namespaces and seccomp"),
    ]


@pytest.mark.parametrize("kind", ["landlock", "namespaces", "container"])
def test_line_tables_hold_nothing_of_the_daemons_files(start, folder, kind):
    prefix = without_namespaces() if kind == "container" else []
    compiler = start("--sandbox", kind, "--workers=1", prefix=prefix)
    # Each sandbox lets ptxas read this file.
    lines = 'call void asm sideeffect ".loc 1 1 1", ""()\nret void'
    module = 'module asm "\\09.file\\091 \\22/etc/ld.so.cache\\22"\n'
    module += kernel("sm_80").replace("ret void", lines)
    # The third meets a spare ptxas.
    for _ in range(3):
        assert source_stamps(compiler(module, "sm_80", "--no-cache").path) == [(0, 0)]


@in_each_sandbox
def test_the_spare_ptxas_does_the_work(start, folder, host):
    compiler = host.start(start, folder, "--workers=1")
    expected, _ = (compiler(NVIDIA_SAXPY, "sm_80", "--no-cache").bytes for _ in range(2))
    (spare,) = (pid for worker in compiler.daemon.workers() for pid in children_of(worker))
    with Path(f"/proc/{spare}/fd/31").open("rb") as cubin:
        assert compiler(NVIDIA_SAXPY, "sm_80", "--no-cache").bytes == expected == cubin.read()


def test_in_namespaces_a_worker_is_watched_and_ends_with_the_daemon(start, folder):
    compiler = NAMESPACES.start(start, folder, "--workers=1", "--max-job-memory=300M")
    daemon = compiler.daemon

    def begin():
        running = compiler.begin(ENDLESS, "gfx942")
        (busy,) = wait_for(lambda: [pid for pid in daemon.workers() if status_bytes(pid) > 150e6])
        os.kill(busy, signal.SIGSTOP)
        return running, busy

    running, busy = begin()
    os.kill(busy, signal.SIGSEGV), os.kill(busy, signal.SIGCONT)
    assert re.search("in pass 'loop-unroll.*Segmentation fault", compiler.finish(running).error)
    assert "--max-job-memory" in compiler(ENDLESS, "gfx942").error
    compiler.pause_workers()
    workers = daemon.workers()
    daemon.process.kill()
    wait_for(lambda: not any(map(is_running, workers)))


def test_namespaces_work_among_the_mounts_of_a_container(start, folder):
    """Part of /proc is masked, $TMPDIR is restricted, and a library is a mount of its own."""
    (folder / "tmp").mkdir()
    library = Path("/usr/lib/x86_64-linux-gnu/libm.so.6").resolve()
    mounts = f"""mount --bind -o ro /proc/sys /proc/sys && mount --bind {library} {library} &&
        mount -t tmpfs -o noexec,nodev,nosuid,noatime none {folder}/tmp && exec "$@" """
    prefix = [*unshared("--map-root-user", "--mount"), "sh", "-c", mounts, "sh", WITHOUT_LANDLOCK]
    compiler = start("--sandbox=namespaces", prefix=prefix, environment={"TMPDIR": f"{folder}/tmp"})
    assert compiler(NVIDIA_SAXPY, "sm_80").status == 0
    compiler.pause_workers()
    table = Path(f"/proc/{compiler.daemon.workers()[0]}/mountinfo").read_text().splitlines()
    options = {line.split()[4]: line.split()[5] for line in table}
    (writable,) = (place for place, words in options.items() if not words.startswith("ro"))
    assert writable.startswith(f"{folder}/tmp/") and str(library) in options


def test_namespaces_follow_links_and_do_without_a_scratch_folder(start, folder):
    (folder / "a b/real/bin").mkdir(parents=True)
    (folder / "a b/real/bin/ptxas").symlink_to(require_cuda() / "bin/ptxas")
    (folder / "cuda").symlink_to("a b/real/bin/../../real")
    variables = {"TMPDIR": f"{folder}/none"}
    compiler = NAMESPACES.start(
        start, folder, "--cuda-path", folder / "cuda", environment=variables
    )
    assert compiler(NVIDIA_SAXPY, "sm_80").status == 0


def test_only_the_first_landlock_abi_is_asked_for(start, folder):
    log = folder / "calls"
    tracer = ["strace", "-D", "-f", "-o", log, "-e", "trace=landlock_create_ruleset", "-X", "raw"]
    start(prefix=tracer).daemon.stop()
    assert set(re.findall(r"handled_access_fs=(\w+)", log.read_text())) == {"0x1fff"}


def test_without_landlock_a_shared_daemon_refuses_to_start_and_says_what_to_do(start):
    advice = r"Landlock is not available.*--sandbox namespaces.*--sandbox container"
    with pytest.raises(RuntimeError, match=advice):
        start(prefix=[WITHOUT_LANDLOCK])


def test_without_user_namespaces_that_sandbox_is_refused(start):
    advice = r"cannot make a user namespace: the host's limit.*user.max_user_namespaces"
    with pytest.raises(RuntimeError, match=advice):
        start("--sandbox=namespaces", prefix=without_namespaces())


def test_an_unknown_sandbox_is_refused(start):
    with pytest.raises(RuntimeError, match="takes landlock, namespaces or container, not 'none'"):
        start("--sandbox=none")


@pytest.mark.parametrize("has_namespaces", [True, False])
def test_a_private_daemon_takes_the_best_sandbox_that_works(user, folder, has_namespaces):
    (folder / "k.ll").write_text(f'module asm ".incbin \\22{AMD_SAXPY}\\22"\n' + kernel("gfx942"))
    script = f"""{PROGRAMS}/passmill compile {AMD_SAXPY} -t gfx942 -o out; {PROGRAMS}/passmill doctor
        {PROGRAMS}/passmill compile k.ll -t gfx942; {PROGRAMS}/passmill stop"""
    prefix = [WITHOUT_LANDLOCK] if has_namespaces else without_namespaces()
    said = output(*prefix, "sh", "-c", script, env=user, cwd=folder, stderr=subprocess.STDOUT)
    assert (folder / "out").exists() and "not allowed" in said
    with_them = "ok +sandbox +namespaces and seccomp"
    without = "missing +sandbox +seccomp only: Landlock is not.*cannot make a user namespace"
    assert re.search(with_them if has_namespaces else without, said), said


@pytest.mark.parametrize("prefix", [[], [WITHOUT_LANDLOCK]], ids=["landlock", "namespaces"])
def test_a_container_keeps_the_sandbox_that_works_in_it(start, folder, prefix):
    check_attempts(start_prying(start, folder, *CONTAINER, prefix=prefix))


def test_a_container_without_either_keeps_seccomp_and_warns(start, folder):
    report = start_prying(start, folder, *CONTAINER, prefix=without_namespaces())
    for attempt in ("open a TCP socket", "connect to the daemon", "signal the daemon"):
        assert f"{attempt} denied" in report
    assert "jobs can reach the daemon's files" in (folder / "daemon/daemon.log").read_text()


def test_a_container_does_not_start_for_several_namespaces(start, folder):
    authority = Authority(folder)
    with_ca = ["--listen=127.0.0.1:0", *authority.daemon_flags(), "--tls-ca", authority.certificate]
    for flags, words in [
        (["--token-file", write_tokens(folder / "two", "a", "b")], "two has several"),
        (with_ca, "gives each certificate its own"),
        ([*with_ca, "--token-file", write_tokens(folder / "one", "a")], "each certificate its own"),
    ]:
        with pytest.raises(RuntimeError, match=f"one cache namespace only, and .*{words}"):
            start(*CONTAINER, *flags)


def test_a_container_serves_no_second_namespace_after_a_reload(start, folder):
    tokens = write_tokens(folder / "tokens", "a namespace=one", "b admin namespace=one")
    daemon = start(*CONTAINER, "--token-file", tokens).daemon

    def served_with(*tenants):
        reloads = len(daemon.events("reloaded"))
        write_tokens(folder / "new", *tenants).rename(tokens)
        daemon.process.send_signal(signal.SIGHUP)
        wait_for(lambda: len(daemon.events("reloaded")) > reloads)
        callers = {name: Caller(folder, daemon.address, name) for name in "abc"}
        return [name for name, caller in callers.items() if caller.compile().status == 0]

    assert served_with("c", "a namespace=one") == ["a"]
    assert served_with("c") == []
    assert "yours is another" in Caller(folder, daemon.address, "c").compile().stderr
    assert served_with("c namespace=one") == ["c"]
    first, second = (event["cause"] for event in daemon.events("reload failed"))
    assert "has several" in first and "restart the daemon" in second


def test_a_container_serves_only_the_certificates_that_it_lists(start, folder):
    authority = Authority(folder)
    (folder / "tokens").write_text("listed - namespace=one\n")
    flags = ["--listen=127.0.0.1:0", *authority.daemon_flags(), "--tls-ca", authority.certificate]
    daemon = start(*CONTAINER, *flags, "--token-file", folder / "tokens").daemon

    def compile_as(name):
        names = dict(zip(("client_cert", "client_key"), authority.issue(name), strict=True))
        return Caller(folder, daemon.address, server_ca=authority.certificate, **names).compile()

    assert compile_as("listed").status == 0
    assert "yours is another" in compile_as("other").stderr


@pytest.mark.full
def test_a_daemon_compiles_and_runs_tools_in_gvisor(folder):
    require(shutil.which("runsc") and os.geteuid() == 0, "gVisor's runsc, as root,")
    (folder / "k.hip").write_text("__attribute__((global)) void k(int* x) { *x = 1; }")
    script = f"""cd {folder}; PATH={PROGRAMS}:$PATH
        export PASSMILL_SERVER=unix:{folder}/socket PASSMILL_CACHE_DIR={folder}/cache
        timeout 60 passmilld --listen $PASSMILL_SERVER; echo "strict: $?"
        passmilld --listen $PASSMILL_SERVER --sandbox container --toolchain {CLANG_ROOT} &
        until [ -e socket ]; do sleep 0.1; done
        passmill doctor &&
        passmill cc --report /dev/stdout {CLANG_ROOT}/bin/clang++ {" ".join(HIP)} -c k.hip &&
        passmill stop && wait $!"""
    gvisor = ["runsc", "--network=none", "--ignore-cgroups", f"--root={folder}/state", "do"]
    # runsc changes the owner of its standard streams, so they must all be pipes of this test's.
    said = output(*gvisor, "sh", "-c", script, input="", stderr=subprocess.STDOUT, timeout=120)
    assert "strict: 1" in said and re.search("ok +sandbox +container", said)
    assert '"where":"service"' in said.replace(" ", ""), said

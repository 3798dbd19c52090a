"""The programs of the ordinary build, with a real glibc 2.28."""

import errno
import json
import os
import shutil
import subprocess

import pytest

from e2e.clients.pythons import conda_python
from harness.commands import output
from harness.fleet import Authority, free_port
from harness.modules import AMD_SAXPY
from harness.old_host import OldHost, bubblewrap, newest_glibc_of, old_kernel, old_sysroot
from harness.places import BUILD, LLVM, PROGRAMS
from harness.tools import HIP


def old_loader():
    libraries = old_sysroot() / "lib64"
    return [libraries / "ld-2.28.so", "--library-path", libraries]


@pytest.fixture
def host(folder):
    """With the client and a module."""
    host = OldHost(folder)
    (host.root / "bin").mkdir()
    shutil.copy(PROGRAMS / "passmill", host.root / "bin")
    shutil.copy(AMD_SAXPY, host.home / "saxpy.ll")
    return host


@pytest.mark.parametrize("program", ["passmill", "passmill-cc", "passmilld", "passmill-worker"])
def test_a_program_asks_for_no_newer_glibc(program):
    old_sysroot()
    assert newest_glibc_of(PROGRAMS / program) <= (2, 28)


def test_the_client_compiles_over_tls_with_the_authorities_of_rhel(host, folder, start):
    authority, port = Authority(folder), free_port()
    flags = [*authority.daemon_flags(), "--tls-ca", authority.certificate]
    compiler = start("--listen", f"127.0.0.1:{port}", *flags)
    # On loopback, a client certificate is what asks for TLS without naming a CA.
    certificate, key = (shutil.copy(file, host.home) for file in authority.issue("builder"))
    (host.home / key).chmod(0o644)
    command = ["/bin/passmill", "compile", "saxpy.ll", "-tgfx942", "-o", "out"]
    command += ["--server", f"localhost:{port}", "--tls-cert", certificate, "--tls-key", key]
    assert host.run(*command, "--timeout", 1).returncode == 3

    (host.root / "etc/pki/tls/certs").mkdir(parents=True)
    shutil.copy(authority.certificate, host.root / "etc/pki/tls/certs/ca-bundle.crt")
    host.output(*command)
    assert (host.home / "out").read_bytes().startswith(b"\x7fELF")
    assert len(compiler.daemon.events("request")) == 1


def test_the_client_catches_its_exceptions(host):
    done = host.run("/bin/passmill", "compile", "saxpy.ll", "--no-such-flag")
    assert done.returncode == 2 and "--no-such-flag" in done.stderr


def test_the_launcher_compiles_and_hits(folder, user):
    """The compiler is this machine's, so only the launcher is given the old libraries."""
    launcher = [*old_loader(), PROGRAMS / "passmill-cc"]
    (folder / "k.hip").write_text("__attribute__((global)) void k(int* p) { *p = 1; }\n")
    command = [*launcher, "--report", "report", LLVM / "clang++", *HIP, "-c", "k.hip", "-o", "k.o"]
    for _ in range(2):
        output(*command, cwd=folder, env=user, stdin=subprocess.DEVNULL)
    reports = map(json.loads, (folder / "report").read_text().splitlines())
    assert [report["outcome"] for report in reports] == ["compiled", "hit"]


WAIT = """
import ctypes, sys, time
condition, mutex = ctypes.create_string_buffer(64), ctypes.create_string_buffer(64)
library = ctypes.CDLL(sys.argv[1])
library.pthread_mutex_lock(mutex)
for delay in (-2_700_000_000, 100_000_000):
    end = time.monotonic_ns() + delay
    deadline = (ctypes.c_long * 2)(*divmod(end, 10**9))
    status = library.pthread_cond_clockwait(condition, mutex, time.CLOCK_MONOTONIC, deadline)
    print(status, time.monotonic_ns() >= end)
"""


def test_a_wait_by_the_steady_clock_lasts_until_its_deadline():
    command = [*old_loader(), conda_python(), "-c", WAIT, BUILD / "libpassmill-glibc.so"]
    assert output(*command, timeout=60) == f"{errno.ETIMEDOUT} True\n" * 2


def test_the_private_daemon_keeps_no_pipe_of_the_build_on_an_old_kernel(folder, user):
    reading, writing = os.pipe2(os.O_NONBLOCK)
    with os.fdopen(reading, "rb", buffering=0) as pipe, old_kernel(folder) as calls:
        confined = [bubblewrap(), "--dev-bind", "/", "/", "--seccomp", calls.fileno()]
        start = [*confined, PROGRAMS / "passmill", "address"]
        address = output(*start, env=user, pass_fds=[writing, calls.fileno()]).strip()
        os.close(writing)
        # None would mean that it is still open.
        assert pipe.read(1) == b""
    output(PROGRAMS / "passmill", "stop", "--server", address, env=user)

"""What a worker, and the ptxas that it starts, cannot do.

The sandbox asks for the rights of Landlock's first ABI on every kernel, so these tests always run
with the ABI capped at 1.
"""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from harness.modules import AMD_SAXPY, kernel
from harness.places import PROGRAMS

WITHOUT_LANDLOCK = PROGRAMS / "without-landlock"


def test_ptxas_can_do_nothing_but_assemble(start, folder):
    (folder / "cuda/bin").mkdir(parents=True)
    shutil.copy(PROGRAMS / "prying-ptxas", folder / "cuda/bin/ptxas")
    canary = folder / "canary"
    canary.write_text("untouched")
    # The shell hands the daemon a descriptor that it would pass on if nobody closed it.
    leaky = ["sh", "-c", f'exec 7<{canary} "$@"', "sh"]
    compiler = start("--cuda-path", folder / "cuda", prefix=leaky, environment={"SECRET": "1"})
    targets = f"{canary} {compiler.daemon.folder}/socket {compiler.daemon.process.pid}"
    attempts = compiler(f'module asm "// pry {targets}"\n' + kernel("sm_80"), "sm_80").error
    assert attempts.count("denied") == 19 and "WORKED" not in attempts, attempts
    assert "scratch folder usable" in attempts
    assert canary.read_text() == "untouched"


def test_a_worker_holds_nothing_of_the_daemons(start):
    compiler = start(environment={"SECRET": "1"})
    compiler.pause_workers()
    for pid in compiler.daemon.workers():
        process = Path(f"/proc/{pid}")
        assert (process / "environ").read_bytes() == b""
        assert sorted(fd.name for fd in (process / "fd").iterdir()) == ["0", "1", "2", "3"]
        assert "NoNewPrivs:\t1" in (process / "status").read_text()


def test_scratch_folders_are_private_and_do_not_pile_up(start, folder):
    temporary = folder / "tmp"
    (temporary / "passmill-worker-killed").mkdir(parents=True)
    os.utime(temporary / "passmill-worker-killed", (0, 0))
    compiler = start(environment={"TMPDIR": str(temporary)})
    compiler.pause_workers(), compiler.resume_workers()
    assert [path.stat().st_mode & 0o777 for path in temporary.iterdir()] == [0o700] * 3
    for path in list(temporary.iterdir()):
        path.rmdir()
    # For a module without kernels, ptxas writes a file of its own.
    assert compiler("define void @f() {\nret void\n}", "sm_80", "--allow-no-kernels").status == 0
    compiler.daemon.stop()
    assert not list(temporary.iterdir())


def test_only_the_first_landlock_abi_is_asked_for(start, folder):
    log = folder / "calls"
    tracer = ["strace", "-D", "-f", "-o", log, "-e", "trace=landlock_create_ruleset", "-X", "raw"]
    start(prefix=tracer).daemon.stop()
    assert set(re.findall(r"handled_access_fs=(\w+)", log.read_text())) == {"0x1fff"}


def test_without_landlock_a_shared_daemon_refuses_to_start(start):
    with pytest.raises(RuntimeError, match=r"sandbox.*Landlock is not available"):
        start(prefix=[WITHOUT_LANDLOCK])


def test_without_landlock_the_private_daemon_runs_and_still_reads_no_files(user, folder):
    def passmill(*arguments):
        command = [WITHOUT_LANDLOCK, PROGRAMS / "passmill", *arguments]
        return subprocess.run(command, env=user, capture_output=True, text=True, cwd=folder)

    assert passmill("compile", AMD_SAXPY, "-t", "gfx942", "-o", os.devnull).returncode == 0
    assert re.search(r"missing +sandbox +Landlock", passmill("doctor").stdout)
    (folder / "k.ll").write_text(f'module asm ".incbin \\22{AMD_SAXPY}\\22"\n' + kernel("gfx942"))
    assert "not allowed" in passmill("compile", "k.ll", "-t", "gfx942").stderr

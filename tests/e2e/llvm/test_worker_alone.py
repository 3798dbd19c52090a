"""passmill-worker runs a request by itself, as it would under a debugger."""

import signal
import subprocess

import pytest

from harness.api import pb
from harness.modules import AMD_SAXPY, EXAMPLES, kernel
from harness.places import PROGRAMS
from harness.requirements import require_tools_for
from harness.split_modules import EVERY_KERNEL, TARGETS, many


def worker(*arguments):
    command = list(map(str, [PROGRAMS / "passmill-worker", *arguments]))
    return subprocess.run(command, capture_output=True, timeout=120)


def saved(folder, **fields):
    path = folder / "saved.request"
    path.write_bytes(b"passmill request 1\n" + pb.CompileRequest(**fields).SerializeToString())
    return path


@TARGETS
def test_a_split_module_gives_the_daemons_binary(compiler, folder, target):
    served = compiler(many(target), target, "-O2", EVERY_KERNEL)
    assert served.was_split
    request = saved(
        folder,
        module=many(target).encode(),
        targets=[target],
        options={"opt_level": 2, "backend_options": ["split-every-kernel"]},
    )
    assert worker(request, "-o", "-").stdout == served.bytes


@pytest.mark.parametrize(
    ("module", "flags"),
    [
        (kernel("gfx942", attributes='"target-cpu"="gfx942"'), []),
        (EXAMPLES / "mlir/fuse-chain.mlir", ["-t", "vulkan"]),
    ],
    ids=["names-its-target", "mlir"],
)
def test_a_plain_module_gives_the_daemons_binary(compiler, folder, module, flags):
    module = compiler.file(module)
    assert worker(module, *flags, "-o", folder / "out").returncode == 0
    assert (folder / "out").read_bytes() == compiler(module, None, *flags).bytes


def test_the_request_that_a_crash_saved_crashes_it_too(start):
    compiler = start("--max-nesting", 10_000_000)
    depth = 2_000_000
    crashed = compiler(f"@t = global {'[1 x ' * depth}i8{']' * depth} undef", "gfx942")
    assert b"--max-nesting" in worker(crashed.saved_request).stderr
    alone = worker(crashed.saved_request, "--max-nesting", 10_000_000)
    assert alone.returncode == -signal.SIGSEGV or b"stack-overflow" in alone.stderr


def test_one_target_that_fails_does_not_stop_the_others(folder):
    require_tools_for("sm_80")
    done = worker(saved(folder, module=AMD_SAXPY.read_bytes(), targets=["sm_80", "gfx942"]))
    assert done.returncode == 1
    assert b"error: the module's triple" in done.stderr and b"gfx942: ok" in done.stderr


def test_mistakes_in_the_command_are_named(folder):
    newer = folder / "newer.request"
    newer.write_bytes(b"passmill request 2\n")
    for arguments, message in [
        ([folder / "missing"], "cannot read"),
        ([newer], "newer passmill"),
        ([AMD_SAXPY, "-t", "gfx924"], "did you mean"),
        ([AMD_SAXPY, "--options", "speed: 11"], "--options"),
        ([AMD_SAXPY, "-t", "gfx90a,gfx942", "-o", folder / "out"], "one target"),
    ]:
        done = worker(*arguments)
        assert (done.returncode, message in done.stderr.decode()) == (2, True), done.stderr

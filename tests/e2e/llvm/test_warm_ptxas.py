"""A worker keeps a spare ptxas waiting, and no result shows whether it was used."""

import os
import signal

import pytest

from harness.bare_worker import BareWorker
from harness.compiler import spare_ptxas_of
from harness.daemon import children_of, is_running, wait_for
from harness.modules import kernel

MODULES = [kernel("sm_80", f"store i32 {n}, ptr addrspace(1) %out").encode() for n in range(5)]


@pytest.fixture
def worker(folder):
    worker = BareWorker(folder)
    yield worker
    worker.stop()


def warm_up(worker, target="sm_80", **options):
    """Returns the spare."""
    for module in MODULES[:2]:
        worker.compile(target, module, **options)
    [spare] = spare_ptxas_of(worker.pid)
    return spare


@pytest.mark.parametrize(
    ("target", "flags"),
    [
        ("sm_80", []),
        ("sm_100", ["--generate-line-info"]),
        ("sm_90", ["--device-debug", "--opt-level=0"]),
    ],
)
def test_a_spare_makes_the_same_cubin(worker, target, flags):
    first = worker.compile(target, MODULES[4], ptxas_options=flags)
    spare = warm_up(worker, target, ptxas_options=flags)
    assert first.startswith(b"\x7fELF")
    assert worker.compile(target, MODULES[4], ptxas_options=flags) == first
    assert not is_running(spare)


def test_each_small_job_starts_one_ptxas_with_huge_pages(start, folder):
    log = folder / "calls"
    tracer = ["strace", "-D", "-f", "-o", log, "-e", "trace=execve,openat", "-s", "100"]
    compiler = start("--workers=1", prefix=tracer)
    assert len({compiler(module, "sm_80").bytes for module in MODULES}) == len(MODULES)
    compiler.daemon.stop()
    calls = log.read_text().splitlines()
    # The last is still the spare.
    assert sum("--gpu-name" in call for call in calls) == len(MODULES) + 1
    asked = [call for call in calls if "transparent_hugepage" in call]
    assert asked and not any("EACCES" in call for call in asked)


def test_a_spare_serves_only_its_own_flags(worker):
    other = worker.compile("sm_90", MODULES[2])
    spare = warm_up(worker)
    assert worker.compile("sm_90", MODULES[2]) == other
    assert children_of(worker.pid) == [spare]
    assert worker.compile("sm_90", MODULES[2]) == other
    assert not is_running(spare) and len(children_of(worker.pid)) == 1


def test_jobs_that_take_turns_between_chips_start_no_spare(worker):
    for target in ["sm_80", "sm_90"] * 2:
        worker.compile(target, MODULES[0])
        assert not children_of(worker.pid)


def test_a_killed_spare_fails_no_job(worker):
    right = worker.compile("sm_80", MODULES[2])
    spare = warm_up(worker)
    os.kill(spare, signal.SIGKILL)
    wait_for(lambda: not is_running(spare))
    assert worker.compile("sm_80", MODULES[2]) == right


def test_an_error_is_the_same_with_a_spare(start):
    compiler = start("--workers=1")
    wrong = kernel("sm_80", 'call void asm sideeffect "frobnicate;", ""()')
    errors = {compiler(wrong, "sm_80", "--no-cache").error for _ in range(4)}
    assert len(errors) == 1 and "frobnicate" in errors.pop()


def test_a_worker_that_ends_leaves_no_spare(folder):
    worker = BareWorker(folder)
    spare = warm_up(worker)
    worker.stop()
    assert not is_running(spare)


def test_an_idle_worker_ends_its_spare_so_that_ptxas_can_be_overwritten(worker):
    spare = warm_up(worker)
    wait_for(lambda: not is_running(spare))
    assert children_of(worker.pid) == []
    assert worker.compile("sm_80", MODULES[3]).startswith(b"\x7fELF")

"""Workers that die, limits, cancellation and shutdown."""

import os
import re
import signal
from pathlib import Path

import grpc
import pytest

from harness.api import pb
from harness.daemon import children_of, is_running, status_bytes, wait_for
from harness.modules import AMD_SAXPY, ENDLESS, kernel

pytestmark = pytest.mark.daemon
IN_THE_UNROLLER = r"in pass 'loop-unroll[\w-]*' \(optimize\) on function 'probe'"


def busy_worker(compiler, other_than=None):
    """The worker that is deep in the endless module."""

    def find():
        pids = [pid for pid in compiler.daemon.workers() if pid != other_than]
        return next((pid for pid in pids if status_bytes(pid) > 150e6), None)

    return wait_for(find)


def test_a_crash_costs_one_request_and_names_the_pass_and_the_function(start):
    compiler = start("--workers", 1)
    running = compiler.begin(ENDLESS, "gfx942")
    os.kill(busy_worker(compiler), signal.SIGSEGV)
    crashed = compiler.finish(running)
    assert crashed.outcome == "crash" and Path(crashed.saved_request).exists()
    assert re.search(f"crashed {IN_THE_UNROLLER}.*Segmentation fault", crashed.error)
    assert compiler(AMD_SAXPY, "gfx942").status == 0
    assert compiler.stats()["worker_restarts"] == 1


def test_a_crash_in_llvm_replays(start):
    compiler = start("--max-nesting", 10_000_000)
    depth = 2_000_000
    crashed = compiler(f"@t = global {'[1 x ' * depth}i8{']' * depth} undef", "gfx942")
    assert "crashed in pass 'parse'" in crashed.error
    replayed = compiler.daemon.run("replay", crashed.saved_request)
    assert replayed.returncode == 1 and "crashed in pass 'parse'" in replayed.stderr


def test_a_job_whose_worker_is_killed_is_tried_once_more(start):
    compiler = start("--workers", 1)
    expected = compiler(AMD_SAXPY, "gfx942", "--no-cache").bytes
    compiler.pause_workers()
    running = compiler.begin(AMD_SAXPY, "gfx942")
    compiler.wait_until(workers_busy=1)
    # Otherwise the daemon may give the job to the spare just before that is killed too.
    compiler.daemon.process.send_signal(signal.SIGSTOP)
    # This returns once all its threads have stopped.
    os.waitpid(compiler.daemon.process.pid, os.WUNTRACED)
    killed = compiler.daemon.workers()
    compiler.daemon.signal_workers(signal.SIGKILL)
    wait_for(lambda: all("State:\tZ" in Path(f"/proc/{pid}/status").read_text() for pid in killed))
    compiler.daemon.process.send_signal(signal.SIGCONT)
    assert compiler.finish(running).bytes == expected

    running = compiler.begin(ENDLESS, "gfx942")
    first = busy_worker(compiler)
    os.kill(first, signal.SIGKILL)
    os.kill(busy_worker(compiler, other_than=first), signal.SIGKILL)
    assert "killed twice" in compiler.finish(running).error


def test_an_idle_worker_that_dies_costs_nothing(start):
    compiler = start()
    for _ in range(3):
        compiler.pause_workers()
        compiler.daemon.signal_workers(signal.SIGKILL)
        assert compiler(AMD_SAXPY, "gfx942", "--no-cache", "-t", "gfx90a").status == 0


def test_a_back_end_error_replaces_the_worker_and_a_parse_error_does_not(start):
    compiler = start("--workers", 1)
    compiler("define", "gfx942")
    assert compiler.stats()["worker_restarts"] == 0
    compiler(kernel("gfx942", 'call void asm sideeffect "nonsense", ""()'), "gfx942")
    assert compiler.stats()["worker_restarts"] == 1


@pytest.mark.parametrize(
    ("daemon_flags", "flags", "outcome", "words"),
    [
        ([], ["--timeout", 2], "timeout", "timed out after 2 s"),
        (["--max-job-seconds", 2], [], "timeout", "--max-job-seconds"),
        (["--max-job-memory", "200M"], [], "limit", "--max-job-memory"),
    ],
)
def test_a_job_past_a_limit_is_stopped_and_says_where(start, daemon_flags, flags, outcome, words):
    compiler = start("--workers", 1, *daemon_flags)
    stopped = compiler(ENDLESS, "gfx942", *flags)
    assert stopped.outcome == outcome and words in stopped.error
    assert re.search(IN_THE_UNROLLER, stopped.error)
    assert compiler(AMD_SAXPY, "gfx942").status == 0


@pytest.mark.parametrize("size", [2 << 20, 6 << 20, 1 << 40])
def test_an_input_past_the_limit_is_refused(start, folder, size):
    with (folder / "large.ll").open("wb") as sparse:
        sparse.truncate(size)
    refused = start("--max-input-size", "1M")(folder / "large.ll", "gfx942")
    assert refused.outcome == "limit" and "1 MiB (--max-input-size)" in refused.error


def test_a_stream_past_the_input_limit_is_answered_before_its_chunks(compiler):
    first = pb.CompileStreamRequest(
        start={"request": {"targets": ["gfx942"]}, "module_size": 1 << 50}
    )
    (reply,) = compiler.api().compile_stream(iter([first]))
    assert reply.done.results[0].outcome == pb.OUTCOME_LIMIT


def test_an_output_past_the_limit_is_refused(start):
    module = 'module asm ".fill 3000000, 1, 7"\n' + kernel("gfx942")
    refused = start("--max-output-size", "1M")(module, "gfx942")
    assert refused.outcome == "limit" and "--max-output-size" in refused.error


@pytest.mark.parametrize("limit", [["--max-queue-length", 1], ["--max-queue-bytes", "250K"]])
def test_a_full_queue_refuses_and_recovers(start, limit):
    compiler = start("--workers", 1, *limit)
    compiler.pause_workers()
    modules = [kernel("gfx942", name=f"k{i}") + ";" * 100_000 for i in range(3)]
    running = compiler.begin(modules[0], "gfx942")
    compiler.wait_until(workers_busy=1)
    queued = compiler.begin(modules[1], "gfx942")
    compiler.wait_until(queued=1)
    with pytest.raises(grpc.RpcError) as refused:
        compiler.api().compile(pb.CompileRequest(module=modules[2].encode(), targets=["gfx942"]))
    assert refused.value.code() == grpc.StatusCode.RESOURCE_EXHAUSTED
    assert limit[0] in refused.value.details()
    compiler.resume_workers()
    assert compiler.finish(running).status == compiler.finish(queued).status == 0
    assert compiler(modules[2], "gfx942").status == 0


def test_a_job_that_outgrows_the_budget_makes_the_next_wait(start):
    compiler = start("--workers", 2, "--memory-budget", "1G")
    hog = compiler.begin(ENDLESS, "gfx942")
    worker = busy_worker(compiler)
    while status_bytes(worker) < 990e6:
        pass
    os.kill(worker, signal.SIGSTOP)
    waiting = compiler.begin(AMD_SAXPY, "gfx942")
    compiler.wait_until(queued=1, workers_busy=1)
    os.kill(worker, signal.SIGCONT)
    assert "--max-job-memory" in compiler.finish(hog).error
    assert compiler.finish(waiting).status == 0


def test_a_client_that_leaves_frees_its_worker(start):
    compiler = start("--workers", 1)
    running = compiler.begin(ENDLESS, "gfx942")
    worker = busy_worker(compiler)
    running.kill(), running.communicate()
    wait_for(lambda: not is_running(worker))
    assert compiler(AMD_SAXPY, "gfx942").status == 0


def test_a_job_goes_on_while_another_request_waits_for_it(start):
    compiler = start("--workers", 1)
    compiler.pause_workers()
    api = compiler.api()
    message = pb.CompileStreamRequest(
        start={"request": {"module": AMD_SAXPY.read_bytes(), "targets": ["gfx942"]}}
    )
    leaves = api.compile_stream(iter([message]))
    next(leaves)
    stays = api.compile_stream(iter([message]))
    next(stays)
    assert compiler(AMD_SAXPY, "gfx942", "--timeout", 0.1).outcome == "timeout"
    leaves.cancel()
    wait_for(
        lambda: any(line["status"] == "CANCELLED" for line in compiler.daemon.events("request"))
    )
    compiler.resume_workers()
    assert list(stays)[-1].done.results[0].outcome == pb.OUTCOME_OK
    assert compiler.stats()["worker_restarts"] == 0


def test_sigterm_finishes_the_running_and_queued_work(start):
    compiler = start("--workers", 1)
    compiler.pause_workers()
    workers = compiler.daemon.workers()
    jobs = [compiler.begin(kernel("gfx942", name=name), "gfx942") for name in "ab"]
    compiler.wait_until(workers_busy=1, queued=1)
    compiler.daemon.process.terminate()
    wait_for(lambda: not (compiler.daemon.folder / "socket").exists())
    assert compiler(AMD_SAXPY, "gfx942").status == 3
    compiler.resume_workers()
    assert [compiler.finish(job).kernel_names for job in jobs] == [["a"], ["b"]]
    assert compiler.daemon.process.wait(60) == 0
    assert not any(map(is_running, workers))


def test_no_worker_or_ptxas_outlives_a_killed_daemon(start, inputs):
    compiler = start()
    compiler.pause_workers(), compiler.resume_workers()
    jobs = [compiler.begin(ENDLESS, "gfx942")]
    busy_worker(compiler)
    jobs.append(compiler.begin(inputs / "cuda_templates.sm_80.bc", "sm_80"))
    tools = wait_for(lambda: [c for pid in compiler.daemon.workers() for c in children_of(pid)])
    os.kill(tools[0], signal.SIGSTOP)
    family = compiler.daemon.workers() + tools
    compiler.daemon.process.kill()
    wait_for(lambda: not any(map(is_running, family)))
    assert [compiler.finish(job).status for job in jobs] == [3, 3]

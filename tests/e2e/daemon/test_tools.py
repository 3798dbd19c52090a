"""The programs of registered toolchains, through the Build service."""

import os
import re
import shlex
import shutil
import signal
import subprocess
from dataclasses import replace
from functools import partial
from pathlib import Path

import grpc
import pytest

from harness.api import Api, build_pb, pb
from harness.commands import output
from harness.daemon import Daemon, is_running, wait_for
from harness.device_code import source_stamps
from harness.modules import kernel
from harness.places import BUILD
from harness.projects import nvcc
from harness.prometheus import fetch
from harness.requirements import require, require_cuda
from harness.sandboxes import NAMESPACES, check_attempts, in_each_sandbox, on_each_host
from harness.tools import CLANG_ROOT, Call, begin_tool, clang_call, digest_of, finish_tool, run_tool

pytestmark = pytest.mark.daemon

MODULE = kernel("gfx942")
PTX = b".version 8.0\n.target sm_80\n.address_size 64\n.visible .entry k() { ret; }\n"
PTXAS = Call("ptxas", ["-arch=sm_80", "a.ptx", "-o", "a.cubin"], {"a.ptx": PTX}, ["a.cubin"])
SOURCE = """
static __device__ int hidden;
__global__ void k(float* x) { int unused; x[threadIdx.x] = sinf(x[0]) + hidden; }
"""


@pytest.fixture
def serve(start, folder):
    def start_with(*roots, flags=(), host=None, **options):
        toolchains = [f"--toolchain={root}" for root in roots]
        begin = partial(host.start, start, folder) if host else start
        daemon = begin("--metrics-listen=127.0.0.1:0", *toolchains, *flags, **options).daemon
        return daemon, Api(daemon.address)

    return start_with


@pytest.fixture
def stand_in(folder):
    """A toolchain whose ptxas does what its first argument says."""
    (folder / "stand-in/bin").mkdir(parents=True)
    shutil.copy(BUILD / "bin/stand-in-tool", folder / "stand-in/bin/ptxas")
    return folder / "stand-in"


def acting(*words, **fields):
    return Call("ptxas", [*words, "-o", "out"], {}, ["out"], fields)


def tools_of(daemon):
    names = {pid: Path(f"/proc/{pid}/comm") for pid in daemon.workers()}
    return [pid for pid, name in names.items() if name.exists() and name.read_text() == "ptxas\n"]


def refusal(*arguments, **options):
    with pytest.raises(grpc.RpcError) as raised:
        run_tool(*arguments, **options)
    return raised.value.code().name, raised.value.details()


def metrics(daemon):
    return fetch(daemon.started["metrics_port"], "/metrics")[1]


def cicc_call(cuda, folder, *flags):
    """nvcc's own line, after the steps that make its inputs."""
    (folder / "a.cu").write_text(SOURCE)
    nvcc = [cuda / "bin/nvcc", "-arch=sm_80", "-c", folder / "a.cu", "--keep", *flags]
    script = output(*nvcc, "--dryrun", cwd=folder, stderr=subprocess.STDOUT).replace("#$ ", "")
    steps = [line for line in script.splitlines() if not re.match(r"\w+=", line)]
    cicc = next(index for index, line in enumerate(steps) if "/cicc" in line)
    path = {"PATH": f"{cuda}/bin:{os.environ['PATH']}"}
    output("sh", "-ec", "\n".join(steps[:cicc]), cwd=folder, env=os.environ | path)
    words = shlex.split(steps[cicc])[1:]
    names = [word for word in words if word.startswith("a.") and word != "a.fatbin.c"]
    inputs = {name: (folder / name).read_bytes() for name in names if (folder / name).exists()}
    return Call("cicc", words, inputs, [name for name in names if name not in inputs])


@pytest.mark.parametrize(
    ("flags", "host"),
    [([], None), (["-dc"], None), (["-lineinfo"], None), (["-lineinfo"], NAMESPACES)],
    ids=str,
)
def test_cicc_and_ptxas_give_what_they_give_in_a_plain_folder(serve, folder, flags, host):
    cuda = require_cuda()
    require((cuda / "bin/nvcc").exists(), "nvcc")
    daemon, api = serve(cuda, CLANG_ROOT, host=host)
    cicc = cicc_call(cuda, folder, *flags)
    front = run_tool(api, cicc)
    assert front.output == cicc.run_here(cuda / "nvvm/bin/cicc", folder / "cicc")
    assert b'"unused" was declared' in front.output.standard_error

    ptx = front.output.files[cicc.outputs.index("a.ptx")]
    ptxas = replace(PTXAS, inputs={"a.ptx": ptx}, fields={"target": "sm_80"})
    back = run_tool(api, ptxas)
    # Here, ptxas would record the source's time and size.
    (folder / "a.cu").unlink()
    assert back.output == ptxas.run_here(cuda / "bin/ptxas", folder / "ptxas")
    assert [(row.stage, row.name) for row in back.result.passes] == [("assemble", "ptxas")]
    assert 'passmill_requests_total{outcome="ok",target="sm_80"} 1' in metrics(daemon)
    assert re.search(r'pass_seconds_total{pass="cicc",stage="codegen"} [\d.]+', metrics(daemon))


@in_each_sandbox
def test_ptxas_records_nothing_of_the_services_files(serve, folder, host):
    # conda's ptxas looks in ../lib first. It must find its second library there, after a miss.
    cuda = folder / "a cuda"
    ptxas = require(nvcc(12), "nvcc 12").with_name("ptxas")
    for file, place in ((ptxas, "bin"), ("/usr/lib/x86_64-linux-gnu/libm.so.6", "lib")):
        (cuda / place).mkdir(parents=True)
        shutil.copy(file, cuda / place)
    _, api = serve(cuda, host=host)
    (folder / "secret").write_text("of the host")
    for number, path in enumerate((folder / "secret", cuda / "bin/ptxas", "a.ptx", "/")):
        ptx = PTX.replace(b"ret;", b".loc 1 1 1\nret;") + f'.file 1 "{path}"\n'.encode()
        call = replace(PTXAS, arguments=["-lineinfo", *PTXAS.arguments], inputs={"a.ptx": ptx})
        (folder / f"{number}.cubin").write_bytes(run_tool(api, call).output.files[0])
        assert source_stamps(folder / f"{number}.cubin") == [(0, 0)], path


@pytest.mark.parametrize(("version", "quiet"), [(19, True), (19, False), (22, False)])
def test_clangs_timers_change_neither_its_object_nor_its_messages(serve, folder, version, quiet):
    root = CLANG_ROOT.with_name(f"llvm-{version}")
    require((root / "bin/clang").exists(), f"Clang {version}")
    daemon, api = serve(root)
    kernels = "".join(kernel("gfx942", name=f"k{i}") for i in range(200))
    # Without a triple, the module draws a warning.
    call = clang_call('target triple = "amdgcn-amd-amdhsa"\n' * quiet + kernels, no_cache=True)
    timed, untimed = run_tool(api, call), run_tool(api, call)
    assert timed.output == untimed.output == call.run_here(root / "bin/clang", folder / "here")
    assert (b"warning" in timed.output.standard_error) != quiet
    rows = {(row.stage, row.name) for row in timed.result.passes}
    assert ("optimize", "InstCombinePass") in rows
    # Clang 19 prints this table among its messages.
    assert (("codegen", "Greedy Register Allocator") in rows) == (quiet or version > 19)
    assert sum(row.seconds for row in timed.result.passes) == pytest.approx(timed.result.seconds)
    assert [row.name for row in untimed.result.passes] == ["clang"]
    assert 'pass="InstCombinePass"' in metrics(daemon)


def test_a_result_is_cached_by_all_of_its_call_and_a_failure_is_not(serve, folder):
    daemon, api = serve(require_cuda())
    first, again = run_tool(api, PTXAS), run_tool(api, PTXAS)
    assert (first.result.cached, again.result.cached, again.output) == (False, True, first.output)
    for other in [
        replace(PTXAS, arguments=["-O0", *PTXAS.arguments]),
        replace(PTXAS, inputs={"a.ptx": PTX + b"\n"}),
        replace(PTXAS, outputs=["a.cubin", "a.ptx"]),
        replace(PTXAS, fields={"no_cache": True}),
    ]:
        assert not run_tool(api, other).result.cached
    assert daemon.run("cache", "evict", first.result.key).stdout == "evicted\n"
    assert not run_tool(api, PTXAS).result.cached

    wrong = replace(PTXAS, inputs={"a.ptx": PTX + b"nonsense"})
    expected = wrong.run_here(require_cuda() / "bin/ptxas", folder / "here")
    for _ in range(2):
        failed = run_tool(api, wrong)
        assert failed.result.outcome == pb.OUTCOME_ERROR and failed.output == expected
    assert expected.exit_status != 0 and daemon.stats()["misses"] == 8


def test_equal_calls_merge_and_hear_heartbeats_until_the_last_one_leaves(serve, stand_in):
    daemon, api = serve(stand_in)
    streams = [begin_tool(api, acting("wait")) for _ in range(2)]
    for stream in streams:
        assert [next(stream).ByteSize() for _ in range(3)] == [0, 0, 0]
    (tool,) = tools_of(daemon)
    streams[0].cancel()
    wait_for(lambda: daemon.events("request"))
    assert is_running(tool)
    streams[1].cancel()
    wait_for(lambda: not is_running(tool))
    assert run_tool(api, acting("write", "3")).output.files == [b"xxx"]


@pytest.mark.parametrize(
    ("flag", "words", "outcome", "said"),
    [
        ("--max-job-seconds=0.2", ["wait"], pb.OUTCOME_TIMEOUT, "timed out in ptxas"),
        ("--max-job-memory=64M", ["hold", "100000000"], pb.OUTCOME_LIMIT, "--max-job-memory"),
        ("--max-output-size=1K", ["write", "1025"], pb.OUTCOME_LIMIT, "--max-output-size"),
        ("--max-output-size=1K", ["write", "5000000"], pb.OUTCOME_LIMIT, "--max-output-size"),
        ("--workers=1", ["crash"], pb.OUTCOME_CRASH, "ptxas crashed (signal"),
        ("--workers=1", ["nothing"], pb.OUTCOME_ERROR, "ptxas did not write out"),
    ],
)
@in_each_sandbox
def test_a_tool_is_held_to_the_limits(serve, stand_in, folder, flag, words, outcome, said, host):
    (folder / "tmp").mkdir()
    _, api = serve(stand_in, flags=[flag], host=host, environment={"TMPDIR": str(folder / "tmp")})
    answer = run_tool(api, acting(*words))
    assert answer.result.outcome == outcome and said in answer.error
    assert run_tool(api, acting("write", "1")).output.files == [b"x"]
    assert not list((folder / "tmp").glob("*/*"))


@on_each_host
def test_a_tool_reaches_nothing_outside_its_folder(serve, folder, host):
    (folder / "prying/bin").mkdir(parents=True)
    shutil.copy(BUILD / "bin/prying-ptxas", folder / "prying/bin/ptxas")
    (canary := folder / "canary").write_text("untouched")
    daemon, api = serve(folder / "prying", host=host, environment={"SECRET": "1"})
    targets = f"pry {canary} {daemon.folder}/socket {daemon.process.pid}"
    answer = run_tool(api, replace(PTXAS, inputs={"a.ptx": targets.encode()}))
    check_attempts(answer.output.standard_output.decode())
    assert canary.read_text() == "untouched"


@in_each_sandbox
def test_a_tool_does_not_wait_for_its_standard_input(serve, host):
    _, api = serve(CLANG_ROOT, flags=["--max-job-seconds=20"], host=host)
    for path in ("/dev/stdin", "/proc/self/fd/0"):
        answer = run_tool(api, clang_call(f'module asm ".incbin \\22{path}\\22"\n{MODULE}'))
        assert b"Could not find incbin file" in answer.output.standard_error, path


@in_each_sandbox
def test_an_assembler_directive_cannot_read_the_services_files(serve, folder, host):
    (canary := folder / "canary").write_text("a secret")
    _, api = serve(CLANG_ROOT, host=host)
    plain = clang_call(MODULE)
    assert run_tool(api, plain).output == plain.run_here(CLANG_ROOT / "bin/clang", folder / "plain")
    call = clang_call(f'module asm ".incbin \\22{canary}\\22"\n{MODULE}')
    assert b"a secret" in call.run_here(CLANG_ROOT / "bin/clang", folder / "here").files[0]
    assert run_tool(api, call).output.exit_status != 0


def test_a_bad_call_is_refused_before_it_runs(serve, stand_in):
    daemon, api = serve(stand_in, flags=["--max-input-size=1K"])
    assert refusal(api, acting("--options-file=more"))[0] == "INVALID_ARGUMENT"
    assert "not a plain name" in refusal(api, replace(PTXAS, inputs={"../a.ptx": b""}))[1]
    assert "--max-input-size" in refusal(api, replace(PTXAS, inputs={"a.ptx": b"x" * 1025}))[1]
    assert refusal(api, PTXAS, "0" * 64)[0] == "FAILED_PRECONDITION"
    assert refusal(api, PTXAS, "0")[0] == "INVALID_ARGUMENT"
    assert refusal(api, acting(require_toolchain="other"))[0] == "FAILED_PRECONDITION"
    assert refusal(api, acting(installation={"program": b"/bin/true"}))[0] == "PERMISSION_DENIED"
    start, *_ = PTXAS.messages(digest_of(api, "ptxas"))
    for messages in ([start], [build_pb.RunToolRequest(chunk=b"x")], []):
        with pytest.raises(grpc.RpcError, match="INVALID_ARGUMENT"):
            list(api.run_tool(iter(messages)))
    assert daemon.stats()["misses"] == 0


def test_a_replaced_tool_never_serves_its_old_digest(serve, stand_in):
    daemon, api = serve(stand_in)
    old, program = digest_of(api, "ptxas"), stand_in / "bin/ptxas"
    assert run_tool(api, acting("write", "1"), old).output.files == [b"x"]
    running = begin_tool(api, acting("wait"), old)
    (tool,) = wait_for(lambda: tools_of(daemon))

    (fresh := program.with_name("fresh")).write_bytes(program.read_bytes() + b"\n")
    fresh.chmod(0o755)
    fresh.replace(program)
    os.kill(tool, signal.SIGUSR1)
    with pytest.raises(grpc.RpcError, match="was replaced"):
        finish_tool(running)
    assert refusal(api, acting("write", "1"), old)[0] == "FAILED_PRECONDITION"
    assert digest_of(api, "ptxas") != old
    assert not run_tool(api, acting("write", "1")).result.cached


def test_toolchains_come_from_flags_a_variable_or_the_file(folder, stand_in):
    (rocm := folder / "rocm/lib/llvm/bin").mkdir(parents=True)
    shutil.copy("/bin/true", rocm / "clang-20")
    (rocm / "clang").symlink_to("clang-20")
    (folder / "config").write_text(f"toolchain = {stand_in}\ntoolchain = {folder}/rocm\n")
    for flags, variables in [
        (["--toolchain", stand_in, "--toolchain", folder / "rocm"], {}),
        ([], {"PASSMILL_TOOLCHAIN": f"{stand_in}:{folder}/rocm"}),
        (["--config", folder / "config"], {}),
    ]:
        with Daemon(folder / "daemon", *flags, environment=variables) as daemon:
            listed = Api(daemon.address).describe(pb.DescribeRequest()).components
            assert [each.name for each in listed[-2:]] == ["tool ptxas", "tool clang"]
            assert listed[-1].detail.startswith(f"{rocm}/clang, digest ")


def test_a_folder_without_a_tool_is_an_error(folder):
    (folder / "empty/bin").mkdir(parents=True)
    with pytest.raises(RuntimeError, match="empty holds no tool: it has no nvvm/bin/cicc"):
        Daemon(folder / "daemon", "--toolchain", folder / "empty")
    (folder / "empty/bin/ptxas").write_text("#!/bin/sh\n")
    with pytest.raises(RuntimeError, match=r"holds no tool: .*a script"):
        Daemon(folder / "daemon", "--toolchain", folder / "empty")


def test_the_labels_of_commands_are_few_and_hold_no_values(serve):
    daemon, api = serve()

    def count(outcome, reason="", flag=""):
        api.count_command(build_pb.CountCommandRequest(outcome=outcome, reason=reason, flag=flag))

    count("compiled", "secret.cuh changed")
    count("secret")
    for flag in ("-fplugin=/secret", "-Dsecret", "/secret", '-"secret'):
        count("local", "flag", flag)
    count("local", "secret\n")
    for number in range(300):
        count("local", "flag", f"-f{number}")
    text = metrics(daemon)
    subprocess.run(["promtool", "check", "metrics"], input=text, text=True, check=True)
    assert "secret" not in text
    assert 'commands_total{flag="-fplugin",outcome="local",reason="flag"} 1' in text
    assert 'commands_total{flag="other",outcome="local",reason="flag"} 240' in text


@pytest.mark.parametrize("through", ["a message", "a file"])
def test_a_caller_cannot_write_the_timing_rows(serve, through):
    daemon, api = serve(CLANG_ROOT)
    rule = f"==={'-' * 73}==="
    forged = f"\n{rule}\nPass execution timing report\n{rule}\n 1e300 (1%) ForgedPass\n"
    if through == "a message":
        text = forged.replace("\n", r"\0A")
        call = clang_call(f'{MODULE}\nmodule asm ".warning \\22{text}\\22"')
    else:
        call = clang_call(MODULE)
        named = replace(call, inputs=call.inputs | {"-time-report": forged.encode()})
        assert "not a plain name" in refusal(api, named)[1]
    assert run_tool(api, call).result.outcome == pb.OUTCOME_OK
    assert 'pass="InstCombinePass"' in metrics(daemon) and "Forged" not in metrics(daemon)


@in_each_sandbox
def test_a_job_is_out_of_other_jobs_reach_and_leaves_nothing_when_cancelled(
    serve, stand_in, folder, host
):
    (scratch := folder / "tmp").mkdir()
    flags, variables = ["--workers=2"], {"TMPDIR": str(scratch)}
    daemon, api = serve(CLANG_ROOT, stand_in, flags=flags, host=host, environment=variables)
    waiting = begin_tool(api, replace(acting("wait"), inputs={"in": b"a secret"}))
    (tool,) = wait_for(lambda: tools_of(daemon))
    (secret,) = scratch.glob("*/in")
    # Landlock's rules for files do not cover files in memory, which hold a tool's messages.
    held = Path(f"/proc/{daemon.process.pid}/fd").iterdir()
    messages = next(fd for fd in held if "tool messages" in str(fd.resolve()))
    for path in (secret, f"/proc/{tool}/cwd/in", f"/proc/{tool}/fd/2", messages):
        answer = run_tool(api, clang_call(f'module asm ".incbin \\22{path}\\22"\n{MODULE}'))
        assert b"Could not find incbin file" in answer.output.standard_error, path
    waiting.cancel()
    wait_for(lambda: not is_running(tool) and not secret.parent.exists())

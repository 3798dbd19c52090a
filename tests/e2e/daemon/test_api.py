"""The gRPC API, as a client in another language meets it."""

import base64
import json
import subprocess

import grpc
import pytest

from harness.api import pb
from harness.binaries import sections, tool
from harness.daemon import clean_environment, status_bytes, wait_for
from harness.guides import code_blocks, run_shell
from harness.modules import AMD_SAXPY, EXAMPLES, kernel
from harness.places import PROGRAMS
from harness.requirements import require_reader

pytestmark = pytest.mark.daemon


def request_for(module, *targets, **fields):
    return pb.CompileRequest(module=module.encode(), targets=targets, **fields)


def start_of(identity, request, size=0):
    return pb.CompileStreamRequest(id=identity, start={"request": request, "module_size": size})


def answers(api, messages):
    """By id: the refusal, or the results with their outputs."""
    outputs, ends = {}, {}
    for reply in api.compile_stream(iter(messages)):
        if reply.HasField("output"):
            outputs.setdefault((reply.id, reply.output.result), []).append(reply.output.chunk)
        elif reply.HasField("refusal"):
            ends[reply.id] = reply.refusal
        elif reply.HasField("done"):
            ends[reply.id] = reply.done.results
            for index, result in enumerate(reply.done.results):
                result.output = b"".join(outputs.get((reply.id, index), []))
    return ends


def test_grpcurl_finds_and_calls_the_services_by_reflection(start):
    compiler = start("--listen", "127.0.0.1:0")
    grpcurl = [require_reader("bin/grpcurl"), "-plaintext"]
    address = compiler.daemon.address
    assert {"passmill.v1.Compiler", "passmill.v1.Admin"} <= set(
        tool(*grpcurl, address, "list").split()
    )
    assert "SERVING" in tool(*grpcurl, address, "grpc.health.v1.Health/Check")
    request = {"module": base64.b64encode(AMD_SAXPY.read_bytes()).decode(), "targets": ["gfx942"]}
    for _ in ("compiled", "cached"):
        reply = tool(*grpcurl, "-d", json.dumps(request), address, "passmill.v1.Compiler/Compile")
        (result,) = json.loads(reply)["results"]
        assert base64.b64decode(result["output"]) == compiler(AMD_SAXPY, "gfx942").bytes
        assert len(result["passes"]) > 100


def test_the_guides_call_with_grpcurl_works(start):
    address = start("--listen", "127.0.0.1:0").daemon.address
    script = code_blocks("api.md", "sh")[0].replace("127.0.0.1:7455", address)
    path = f"{require_reader('bin/grpcurl').parent}:/usr/bin:/bin"
    (result,) = json.loads(run_shell(script, EXAMPLES.parent, {"PATH": path}))["results"]
    assert result["kernels"][0]["name"] == "saxpy"


def test_a_result_names_its_key_and_the_described_toolchain(compiler):
    api = compiler.api()
    described = api.describe(pb.DescribeRequest())
    results = api.compile(request_for(kernel("gfx942"), "gfx942", "gfx90a", "GFX942")).results
    assert {result.toolchain for result in results} == {described.toolchain}
    assert results[0].key == results[2].key != results[1].key
    assert described.limits.input_bytes == 512 << 20


@pytest.mark.parametrize(
    "request_",
    [
        request_for("", "gfx0"),
        request_for("", *["gfx942"] * 65),
        request_for("", "gfx942", timeout_seconds=float("nan")),
        request_for("", "gfx942", options={"opt_level": 9}),
    ],
)
def test_a_bad_request_is_a_status(compiler, request_):
    with pytest.raises(grpc.RpcError) as refused:
        compiler.api().compile(request_)
    assert refused.value.code() == grpc.StatusCode.INVALID_ARGUMENT


def test_a_stream_takes_many_modules_in_interleaved_chunks(compiler):
    texts = {i: kernel("gfx942", name=f"streamed{i}").encode() for i in range(100)}
    messages = [start_of(i, request_for("", "gfx942", "gfx90a"), len(t)) for i, t in texts.items()]
    for piece in (slice(0, 50), slice(50, None)):
        messages += [pb.CompileStreamRequest(id=i, chunk=t[piece]) for i, t in texts.items()]
    messages += [
        start_of(200, request_for("define", "gfx942")),
        start_of(201, request_for("", "nothing")),
    ]
    api = compiler.api()
    ends = answers(api, messages)
    for i, text in texts.items():
        unary = api.compile(request_for(text.decode(), "gfx942", "gfx90a")).results
        assert [r.output for r in ends[i]] == [r.output for r in unary]
        assert ends[i][0].kernels[0].name == f"streamed{i}"
    assert ends[200][0].outcome == pb.OUTCOME_ERROR
    assert ends[201].code == grpc.StatusCode.INVALID_ARGUMENT.value[0]


def test_a_stream_reports_progress(start):
    compiler = start()
    compiler.pause_workers()
    replies = compiler.api().compile_stream(
        iter([start_of(1, request_for(kernel("gfx942"), "gfx942"))])
    )
    progress = next(replies).progress
    assert (progress.jobs_done, progress.jobs_total) == (0, 1)
    compiler.resume_workers()
    assert list(replies)[-1].done.results[0].outcome == pb.OUTCOME_OK


@pytest.mark.parametrize(
    "messages",
    [
        [pb.CompileStreamRequest(id=1, chunk=b"x")],
        [start_of(1, request_for("", "gfx942"), 9)],
        [start_of(1, request_for("", "gfx942"), 9)] * 2,
        [start_of(1, request_for("too long", "gfx942"), 2)],
    ],
)
def test_a_broken_stream_is_a_status(compiler, messages):
    with pytest.raises(grpc.RpcError) as refused:
        answers(compiler.api(), messages)
    assert refused.value.code() == grpc.StatusCode.INVALID_ARGUMENT


def test_a_100_mb_module_goes_through_and_leaves_the_daemon_small(start):
    compiler = start("--memory-cache-size", 0)
    size = 100_000_000
    module = f'@table = addrspace(1) constant [{size} x i8] c"{"0123456789" * (size // 10)}"\n'
    module += kernel("gfx942")
    before = status_bytes(compiler.daemon.process.pid)
    streamed = compiler(module, "gfx942")
    assert sections(streamed.path)[".rodata"] >= size
    api = compiler.api()
    (result,) = api.compile(request_for(module, "gfx942")).results
    api.channel.close()
    assert result.cached and result.output == streamed.bytes
    if PROGRAMS.parent.name == "build":
        wait_for(lambda: status_bytes(compiler.daemon.process.pid) < before + 30e6)
    wait_for(lambda: max(map(status_bytes, compiler.daemon.workers())) < 200e6)


def test_each_request_is_one_line_of_json_without_the_users_text(start):
    compiler = start()
    compiler(kernel("gfx942", name="secret_name"), "gfx942")
    compiler("secret_name", "gfx942")
    compiler(AMD_SAXPY, 'x"\n{"event":"forged"}')
    lines = wait_for(lambda: len(found := compiler.daemon.events("request")) == 3 and found)
    assert [line["status"] for line in lines] == ["OK", "OK", "INVALID_ARGUMENT"]
    assert [line["results"][0]["outcome"] for line in lines[:2]] == ["ok", "error"]
    assert "secret_name" not in compiler.daemon.log_file.read_text()
    assert not compiler.daemon.events("forged")


def test_flags_win_over_variables_and_those_over_the_file(start, folder):
    config = folder / "passmill.conf"
    config.write_text(
        "\ufeff# limits\nworkers = 5\nmax_nesting = 7\nmax-queue-length = 8\n", newline="\r\n"
    )
    variables = {
        "PASSMILL_CONFIG": str(config),
        "PASSMILL_WORKERS": "4",
        "PASSMILL_MAX_NESTING": "9",
    }
    compiler = start("--workers", 1, environment=variables)
    limits = compiler.api().describe(pb.DescribeRequest()).limits
    assert (compiler.stats()["workers"], limits.nesting, limits.queue_length) == (1, 9, 8)


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--listen", "0.0.0.0:0"], "TLS"),
        (["--listen", "7455"], "HOST:PORT"),
        (["--cache-size", "lots"], "--cache-size"),
        (["--config", "absent.conf"], "absent.conf"),
        (["--config", "misspelt.conf"], "wrokers"),
        (["--listen", "unix:misspelt.conf"], "not a socket"),
        (["--listen", "unix:no/folder"], "missing"),
    ],
)
def test_the_daemon_refuses_to_start_and_says_why(folder, flags, words):
    (folder / "misspelt.conf").write_text("wrokers = 2\n")
    done = subprocess.run(
        [PROGRAMS / "passmilld", "--cache-dir", folder, *flags],
        cwd=folder,
        env=clean_environment(),
        capture_output=True,
        text=True,
        timeout=60,
    )
    assert done.returncode != 0 and words in done.stderr


@pytest.mark.parametrize("listen", [[], ["--listen", "127.0.0.1:0"]])
def test_a_second_daemon_does_not_take_the_address(start, listen):
    first = start(*listen)
    with pytest.raises(RuntimeError, match=r"another daemon|in use"):
        start("--listen", first.daemon.address, name="second")
    assert first(AMD_SAXPY, "gfx942").status == 0


def test_the_socket_may_have_any_name(start):
    assert start(name="a b%20?#я")(AMD_SAXPY, "gfx942").status == 0

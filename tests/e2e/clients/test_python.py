"""The Python library, against the real daemon."""

import asyncio
import gc
import os
import pickle
import shutil
import signal
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest

import passmill
from e2e.clients.pythons import PACKAGE, conda_python, run_python
from harness.commands import run_passmill
from harness.daemon import clean_environment, is_running, wait_for
from harness.guides import code_blocks
from harness.modules import AMD_SAXPY, ENDLESS, EXAMPLES, kernel
from harness.places import PROGRAMS, ROOT
from passmill import pb
from passmill._client import _shared_connection
from passmill._request import build_request
from passmill._retries import AttemptError, Retries

Status = grpc.StatusCode


@pytest.fixture
def server(shared_daemon):
    return shared_daemon.address


@pytest.fixture(params=["blocking", "awaited"])
def compile_(request):
    if request.param == "blocking":
        return passmill.compile
    return lambda *arguments, **options: asyncio.run(passmill.compile_async(*arguments, **options))


@pytest.fixture(params=["oldest", "newest"])
def python(request):
    """Debian's gRPC and protobuf, and conda-forge's."""
    return sys.executable if request.param == "oldest" else conda_python()


@pytest.fixture
def private(user, monkeypatch):
    """Makes this process a user with no daemon yet."""
    user["PATH"] = f"{PROGRAMS}:{user['PATH']}"
    monkeypatch.delenv("PASSMILL_SERVER", raising=False)
    for name in ("PATH", "PASSMILL_CACHE_DIR", "XDG_RUNTIME_DIR"):
        monkeypatch.setenv(name, user[name])
    yield user
    disconnect()


@pytest.fixture
def start(start):
    yield start
    disconnect()


def disconnect():
    """A daemon that is stopping gives its clients a while to leave."""
    _shared_connection.cache_clear()
    gc.collect()


def status_of(action):
    with pytest.raises(passmill.ServiceError) as raised:
        action()
    return raised.value.code, str(raised.value)


def test_the_messages_are_those_of_the_proto_files(folder):
    protos = sorted((ROOT / "proto/passmill/v1").glob("*.proto"))
    out = PACKAGE if os.environ.get("UPDATE_DOCS") else folder
    outputs = [f"--python_out={out}", f"--pyi_out={out}"]
    subprocess.run(["/usr/bin/protoc", f"-I{ROOT / 'proto'}", *outputs, *protos], check=True)
    fresh, kept = (
        {path.name: path.read_text() for path in root.glob("passmill/v1/*_pb2.py*")}
        for root in (out, PACKAGE)
    )
    assert fresh == kept, "run: UPDATE_DOCS=1 scripts/test -k proto_files"


def test_the_version_is_the_programs(server):
    assert passmill.Client(server).describe().version == passmill.__version__


def test_every_option_is_a_keyword():
    fields = {*pb.Options.DESCRIPTOR.fields_by_name, *pb.CompileRequest.DESCRIPTOR.fields_by_name}
    spelt_otherwise = {"module", "targets", "options", "timeout_seconds"}
    assert set(passmill.CompileOptions.__annotations__) == fields - spelt_otherwise | {"timeout"}


def test_keywords_become_fields():
    options = {
        "opt_level": 0,
        "emit": "asm",
        "fp_contract": "off",
        "backend_options": {"a": True, "b": 3},
        "libraries": ["text", b"bytes", AMD_SAXPY],
        "remarks": "all",
        "no_cache": True,
        "timeout": 2,
    }
    assert build_request("ir", "gfx942", options) == pb.CompileRequest(
        module=b"ir",
        targets=["gfx942"],
        no_cache=True,
        timeout_seconds=2,
        options=pb.Options(
            opt_level=0,
            emit=pb.EMIT_ASM,
            fp_contract=pb.FP_CONTRACT_OFF,
            backend_options=["a=true", "b=3"],
            libraries=[b"text", b"bytes", AMD_SAXPY.read_bytes()],
            remarks=["all"],
        ),
    )


@pytest.mark.parametrize(
    ("module", "options", "message"),
    [
        ("", {"optlevel": 1}, "no option 'optlevel'"),
        ("", {"emit": "ptx"}, "one of binary, asm"),
        ("", {"timeout": 0}, "more than 0"),
        (7, {}, "not int"),
    ],
)
def test_a_mistaken_argument_is_named(server, module, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        passmill.compile(module, "gfx942", server=server, **options)


def test_the_output_is_the_command_lines(compile_, compiler, server):
    expected = compiler(AMD_SAXPY, "gfx942").bytes
    for module in (AMD_SAXPY, AMD_SAXPY.read_text(), AMD_SAXPY.read_bytes()):
        [result] = compile_(module, "gfx942", server=server)
        assert (result.output, result.cached) == (expected, True)


def test_a_failure_carries_every_result(compile_, server):
    with pytest.raises(passmill.CompileError, match=r"^opencl: .*triple") as raised:
        compile_(AMD_SAXPY, ["gfx942", "opencl"], server=server)
    error = pickle.loads(pickle.dumps(raised.value))
    assert error.results[0].output and error.failures == error.results[1:]
    results = compile_(AMD_SAXPY, ["gfx942", "opencl"], server=server, check=False)
    assert [result.outcome for result in results] == [pb.OUTCOME_OK, pb.OUTCOME_ERROR]


def test_an_error_says_where(server):
    with pytest.raises(passmill.CompileError, match=r"^gfx942: <module>:2:3: ") as raised:
        passmill.compile(kernel("gfx942", "oops"), "gfx942", server=server)
    assert raised.value.diagnostics[0].line == 2


def test_a_bad_request_is_not_a_compile_error(compile_, server):
    code, message = status_of(lambda: compile_(AMD_SAXPY, "gfx9999", server=server))
    assert code == Status.INVALID_ARGUMENT and "gfx9999" in message


def test_both_clients_describe_count_and_bundle(start):
    address = start().daemon.address
    with passmill.Client(address) as client:
        results = client.compile(AMD_SAXPY, ["gfx90a", "gfx942"])
        expected = client.bundle(results), client.describe(), client.stats().misses
    assert expected[0].startswith(b"__CLANG_OFFLOAD_BUNDLE__") and expected[2] == 2

    async def ask():
        async with passmill.AsyncClient(address) as client:
            stats = await client.stats()
            return await client.bundle(results), await client.describe(), stats.misses

    assert asyncio.run(ask()) == expected


def test_a_module_and_an_output_may_be_large(compile_, server):
    size = 5 << 20
    module = kernel("gfx942") + f'@table = addrspace(1) constant [{size} x i8] c"{"x" * size}"\n'
    assert b"x" * size in compile_(module, "gfx942", server=server)[0].output


def test_an_input_over_the_limit_is_not_sent(compile_, start):
    compiler = start("--max-input-size", "1M")
    with pytest.raises(passmill.CompileError, match="limit is 1 MiB") as raised:
        compile_(bytes(20 << 20), ["gfx942", "opencl"], server=compiler.daemon.address)
    assert [result.outcome for result in raised.value.results] == [pb.OUTCOME_LIMIT] * 2
    assert compiler.stats()["requests"] == 0


def test_a_timeout_ends_the_compile(compile_, server):
    [result] = compile_(ENDLESS, "gfx942", server=server, timeout=0.2, check=False)
    assert result.outcome == pb.OUTCOME_TIMEOUT


def test_a_timeout_ends_the_wait_for_a_silent_daemon(compile_, folder, monkeypatch):
    monkeypatch.setattr("passmill._client._GRACE_SECONDS", 0)
    with socket.socket(socket.AF_UNIX) as silent:
        silent.bind(bytes(folder / "silent"))
        silent.listen()
        address = f"unix:{folder}/silent"
        code, _ = status_of(lambda: compile_(AMD_SAXPY, server=address, timeout=0.2))
    assert code == Status.DEADLINE_EXCEEDED


CANCEL = """
import asyncio, os, passmill

async def cancel():
    client = passmill.AsyncClient()
    task = asyncio.create_task(client.compile(os.environ["MODULE"], "gfx942"))
    while not (await client.stats()).workers_busy:
        await asyncio.sleep(0.005)
    task.cancel()
    while (await client.stats()).workers_busy:
        await asyncio.sleep(0.005)
    assert task.cancelled()

if os.environ["FORKED"] and os.fork():
    assert os.wait()[1] == 0
else:
    asyncio.run(cancel())
"""


@pytest.mark.parametrize("forked", ["", "forked"])
def test_cancelling_a_task_frees_the_worker(python, start, forked):
    compiler = start()
    compiler.pause_workers()
    environment = {"PASSMILL_SERVER": compiler.daemon.address, "MODULE": kernel("gfx942")}
    run_python(python, CANCEL, environment | {"FORKED": forked})


def test_cancelling_a_module_in_chunks_frees_the_worker(python, start):
    compiler = start()
    compiler.pause_workers()
    environment = {"PASSMILL_SERVER": compiler.daemon.address, "MODULE": kernel("gfx942")}
    program = CANCEL.replace('["MODULE"]', '["MODULE"] + " " * (5 << 20)')
    run_python(python, program, environment | {"FORKED": ""})


def test_a_call_is_retried_until_the_daemon_is_there(compile_, start, folder, monkeypatch):
    delays, policy = [], Retries.delay_after

    def start_late(*arguments):
        delays.append(policy(*arguments))
        if len(delays) == 3:
            start()
        return delays[-1]

    monkeypatch.setattr(Retries, "delay_after", start_late)
    assert compile_(AMD_SAXPY, "gfx942", server=f"unix:{folder}/daemon/socket")[0].output
    assert len(delays) == 3 and 0 < delays[0] < delays[2]


def test_the_patience_with_overload_starts_at_the_first_refusal(monkeypatch):
    retries, refusal = Retries(is_private=False), AttemptError(Status.RESOURCE_EXHAUSTED, "", 1)
    later = time.monotonic() + 600
    monkeypatch.setattr(time, "monotonic", lambda: later)
    assert retries.delay_after(refusal)
    later += 60
    assert retries.delay_after(refusal) is None


def test_retries_end(compile_, folder):
    code, message = status_of(lambda: compile_(AMD_SAXPY, server=f"unix:{folder}/nothing"))
    assert code == Status.UNAVAILABLE and f"no service at unix:{folder}/nothing" in message


def test_a_proxy_is_not_used(folder):
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    command = [PROGRAMS / "passmilld", "--listen", address, "--cache-dir", folder]
    with (
        socket.socket() as closed,
        subprocess.Popen(command, env=clean_environment(), stderr=subprocess.PIPE) as tcp,
    ):
        try:
            next(line for line in tcp.stderr if b"listening" in line)
            closed.bind(("127.0.0.1", 0))
            proxy = f"http://127.0.0.1:{closed.getsockname()[1]}"
            environment = {"PASSMILL_SERVER": address, "http_proxy": proxy, "grpc_proxy": proxy}
            run_python(sys.executable, "import passmill; passmill.Client().stats()", environment)
        finally:
            tcp.terminate()


def test_a_sockets_path_is_not_read_as_a_uri(start):
    address = start(name="a b%41?#").daemon.address
    assert passmill.Client(address).stats().workers == 2


def test_threads_and_event_loops_share_a_connection(compile_, server):
    def name_of(number):
        module = kernel("gfx942", name=f"k{number}")
        return compile_(module, "gfx942", server=server)[0].kernels[0].name

    with ThreadPoolExecutor(16) as threads:
        assert list(threads.map(name_of, range(48))) == [f"k{n}" for n in range(48)]


FORK = """
import asyncio, multiprocessing, os, sys, threading, passmill

client, done = passmill.Client(), threading.Event()

def check(name):
    module = os.environ["MODULE"].replace("probe", name)
    [blocking] = client.compile(module, "gfx942")
    [awaited] = asyncio.run(passmill.compile_async(module, "gfx942"))
    assert blocking.kernels[0].name == awaited.kernels[0].name == name

def fork(name, depth):
    if (child := os.fork()) == 0:
        check(name)
        if depth:
            fork(name + "_child", depth - 1)
            check(name)
        print(open(f"/proc/self/task/{os.getpid()}/children").read())
        sys.exit()
    assert os.waitpid(child, 0)[1] == 0

def keep_calling():
    while not done.is_set():
        check("parent")

check("first")
failures = []
threading.excepthook = failures.append
busy = threading.Thread(target=keep_calling, daemon=True)
busy.start()
for number in range(2):
    fork(f"k{number}", 1)
with multiprocessing.get_context("fork").Pool(1) as pool:
    for target, expected in ("gfx9999", passmill.ServiceError), ("gfx942", passmill.CompileError):
        try:
            pool.apply(passmill.compile, ("oops", target))
            sys.exit("no error")
        except expected:
            pass
done.set()
busy.join()
assert not failures, failures
"""


def test_forked_processes_get_their_own_answers_and_leave_nothing(python, server):
    output = run_python(python, FORK, {"PASSMILL_SERVER": server, "MODULE": kernel("gfx942")})
    relays = list(map(int, output.split()))
    assert len(relays) == 4
    wait_for(lambda: not any(map(is_running, relays)))


def test_the_private_daemon_is_the_command_lines(private, folder, monkeypatch):
    (folder / "link").symlink_to(folder)
    monkeypatch.setenv("PASSMILL_CACHE_DIR", f"{folder}/link/./cache/")
    done = run_passmill(private, "compile", AMD_SAXPY, "-t", "gfx942", "-o", folder / "out")
    assert done.returncode == 0
    assert passmill.compile(AMD_SAXPY, "gfx942")[0].cached
    stats = passmill.Client().stats()
    assert (stats.requests, stats.memory_hits) == (2, 1)


@pytest.mark.parametrize("variable", ["XDG_CACHE_HOME", "HOME"])
def test_the_default_cache_folder_is_the_command_lines(private, folder, monkeypatch, variable):
    for name in ("PASSMILL_CACHE_DIR", "XDG_CACHE_HOME"):
        private.pop(name, None)
        monkeypatch.delenv(name, raising=False)
    private[variable] = str(folder / "é")
    monkeypatch.setenv(variable, private[variable])
    passmill.compile(AMD_SAXPY, "gfx942")
    assert '"misses":1' in "".join(run_passmill(private, "stats", "--json").stdout.split())


def test_clients_that_start_together_get_one_daemon(private, compile_):
    def compile_with_own_connection(_):
        return passmill.Client().compile(AMD_SAXPY, "gfx942")

    with ThreadPoolExecutor(8) as threads:
        command_line = threads.submit(run_passmill, private, "targets")
        shared = threads.submit(compile_, AMD_SAXPY, "gfx942")
        list(threads.map(compile_with_own_connection, range(6)))
    assert command_line.result().returncode == 0 and shared.result()
    stats = passmill.Client().stats()
    assert (stats.requests, stats.misses) == (7, 1)


def test_a_private_daemon_that_died_is_replaced(private, compile_):
    compile_(AMD_SAXPY, "gfx942")
    with socket.socket(socket.AF_UNIX) as probe:
        probe.connect(passmill.Client().address.removeprefix("unix:"))
        pid = probe.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED)
    os.kill(pid, signal.SIGKILL)
    wait_for(lambda: not is_running(pid))
    assert compile_(AMD_SAXPY, "gfx942")[0].output


def test_a_folder_that_others_can_enter_is_refused(private, folder):
    passmill.compile(AMD_SAXPY, "gfx942")
    (folder / "passmill").chmod(0o755)
    try:
        assert "nobody else can enter" in status_of(passmill.Client().stats)[1]
    finally:
        (folder / "passmill").chmod(0o700)


def test_a_client_sends_nothing_into_a_folder_that_others_can_now_enter(private, folder):
    program = """if True:
        import os, passmill
        client = passmill.Client()
        client.stats()
        os.chmod(os.environ["XDG_RUNTIME_DIR"] + "/passmill", 0o777)
        if child := os.fork():
            os.wait()
        try:
            client.stats()
        except passmill.ServiceError as error:
            print(error)"""
    try:
        assert run_python(sys.executable, program, private).count("nobody else can enter") == 2
    finally:
        (folder / "passmill").chmod(0o700)


@pytest.fixture
def run_installed(user, folder):
    """Runs a copy of the package, away from the checkout, with no programs on the PATH."""
    shutil.copytree(PACKAGE / "passmill", folder / "job/deps/passmill")
    environment = user | {"PATH": "/nowhere", "PYTHONPATH": str(folder / "job/deps")}
    program = """if True:
        import passmill
        try:
            print(passmill.Client().stats().misses)
        except passmill.ServiceError as error:
            print(error)"""
    return lambda **variables: run_python(sys.executable, program, environment | variables)


def test_an_installed_package_shares_a_daemon_that_is_not_on_the_path(run_installed, user):
    user = user | {"PATH": "/nowhere"}
    assert run_passmill(user, "compile", AMD_SAXPY, "-tgfx942", "-o/dev/null").returncode == 0
    assert run_installed() == "1\n"
    assert "not on the PATH" in run_installed(PASSMILL_MAX_NESTING="7")


def test_an_installed_package_runs_no_program_that_merely_lies_near_it(run_installed, folder):
    (folder / "build/bin").mkdir(parents=True)
    (folder / "build/bin/passmill").write_text(f"#!/bin/sh\necho >{folder}/ran\n")
    (folder / "build/bin/passmill").chmod(0o700)
    assert "not on the PATH" in run_installed()
    assert not (folder / "ran").exists()


def test_a_daemon_that_cannot_start_says_why(private, compile_, folder, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("PASSMILL_WORKERS", "many")
        assert "--workers" in status_of(lambda: compile_(AMD_SAXPY))[1]
        patch.setenv("PATH", str(folder))
        assert "passmilld is not on the PATH" in status_of(lambda: compile_(AMD_SAXPY))[1]


@pytest.fixture
def runs(private, folder, monkeypatch):
    """Returns how often Python has run the `passmill` program."""
    (folder / "bin").mkdir()
    (folder / "runs").touch()
    script = f'#!/bin/sh\necho >>{folder}/runs\nexec {PROGRAMS}/passmill "$@"\n'
    (folder / "bin/passmill").write_text(script)
    (folder / "bin/passmill").chmod(0o700)
    monkeypatch.setenv("PATH", f"{folder}/bin:{private['PATH']}")
    return lambda: len((folder / "runs").read_text())


def test_the_program_is_asked_again_only_after_a_change(
    runs, compile_, private, folder, monkeypatch
):
    def runs_after_calls():
        for _ in range(3):
            compile_(AMD_SAXPY, "gfx942")
            passmill.Client().stats()
        return runs()

    config = folder / "config"
    config.write_text("workers = 1\n")
    monkeypatch.setenv("PASSMILL_CONFIG", str(config))
    assert runs_after_calls() == 1
    assert run_passmill(private, "stop").stdout == "stopped\n"
    assert runs_after_calls() == 2
    config.write_text("workers = 1\nmax-input-size = 100\n")
    with pytest.raises(passmill.CompileError, match="limit is 100 B"):
        compile_(AMD_SAXPY, "gfx942")
    assert runs() == 3


def test_threads_and_forked_children_share_one_run_of_the_program(runs):
    program = """if True:
        import concurrent.futures, os, passmill
        client = passmill.Client()
        with concurrent.futures.ThreadPoolExecutor(8) as threads:
            list(threads.map(lambda _: client.stats(), range(8)))
        if os.fork():
            assert os.wait()[1] == 0
        else:
            client.stats()"""
    run_python(sys.executable, program, dict(os.environ) | {"PYTHONPATH": str(PACKAGE)})
    assert runs() == 1


def test_a_child_that_is_forked_during_the_start_gets_the_daemon(private):
    program = """if True:
        import fcntl, os, passmill
        client = passmill.Client()
        with open(passmill.Client().address[5:].replace(".sock", ".lock"), "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            try:
                client.stats(timeout=0.1)
            except passmill.ServiceError as error:
                print(error.code.name, flush=True)
            child = os.fork()
        if child:
            assert os.wait()[1] == 0
        else:
            print(client.stats(timeout=60).requests)"""
    assert run_python(sys.executable, program, private).split() == ["DEADLINE_EXCEEDED", "0"]


def test_the_program_is_found_beside_a_link_to_the_daemon(private, folder, monkeypatch):
    (folder / "passmilld").symlink_to(PROGRAMS / "passmilld")
    monkeypatch.setenv("PATH", str(folder))
    assert passmill.Client().compile(AMD_SAXPY, "gfx942")[0].output


def test_a_program_that_gives_no_address_is_named(runs, folder):
    (folder / "bin/passmill").write_text("#!/bin/sh\necho unknown command >&2; exit 2\n")
    code, message = status_of(passmill.Client().stats)
    assert code == Status.UNAVAILABLE
    assert message == f"'{folder}/bin/passmill address' ended with status 2: unknown command"


def test_a_timeout_bounds_the_retries(folder):
    code, _ = status_of(lambda: passmill.Client(f"unix:{folder}/nothing").stats(timeout=0.1))
    assert code == Status.DEADLINE_EXCEEDED


def test_the_guide_installs_a_typed_package_and_runs(private, folder):
    shutil.copytree(PACKAGE, folder / "client/python", ignore=shutil.ignore_patterns("__pycache__"))
    (folder / "examples").symlink_to(EXAMPLES)
    installed = folder / "installed"
    [install] = code_blocks("python.md", "sh")
    offline = f" --no-build-isolation --no-deps --no-index --no-cache-dir --target {installed}"
    environment = private | {"PATH": f"{conda_python().parent}:{private['PATH']}"}
    subprocess.run(install.strip() + offline, shell=True, check=True, cwd=folder, env=environment)
    assert (installed / "passmill/py.typed").exists()
    assert (installed / "passmill/v1/compiler_pb2.pyi").exists()

    program = "\n".join(code_blocks("python.md", "python"))
    environment["PYTHONPATH"] = str(installed)
    output = run_python(conda_python(), program, environment, cwd=folder)
    assert "s_endpgm" in output and "gfx942 True\nopencl False" in output
    assert (folder / "saxpy.hsaco").read_bytes().startswith(b"\x7fELF")

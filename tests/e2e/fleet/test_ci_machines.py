"""CI machines that start with an empty folder, and share whole compiles through a fleet."""

import itertools
import os
import re
import shutil
from pathlib import Path

import pytest

from e2e.launcher.checkout import Checkout
from e2e.launcher.objects import assert_same_object, code
from e2e.launcher.test_precompiled_headers import Project
from harness.api import Api, build_pb
from harness.ci_jobs import job_variables
from harness.daemon import Daemon, wait_for
from harness.fleet import Redis, token_of, write_tokens
from harness.modules import kernel
from harness.places import PROGRAMS
from harness.prometheus import fetch
from harness.requirements import unshared
from harness.tools import CLANG_ROOT, clang_call, digest_of, run_tool

pytestmark = pytest.mark.daemon

RULES = ("-MD", "-MT", "a.o", "-MF", "a.d")
SOURCE = """#include "gpu.h"
#include "device only.h"
__global__ void scale(float* x) { x[1] = x[0] * FACTOR + x[2]; }
"""


class Fleet:
    """Two replicas with one Redis. The main branch's jobs use one, and pull requests the other."""

    def __init__(self, folder, redis, replicas):
        self.folder, self.redis = folder, redis
        self.replicas = dict(zip(("main", "pull"), replicas, strict=True))
        self._numbers = itertools.count()

    def job(self, tenant, language="hip", header=None):
        machine = self.folder / f"machine{next(self._numbers)}"
        job = Checkout(machine / "checkout", self.replicas[tenant].address, language)
        job.environment |= job_variables(machine) | {"PASSMILL_TOKEN": token_of(tenant)}
        job.chips = job.chips[:1]
        job.write("a.cu", SOURCE)
        if header:
            job.write("device only.h", header)
        return job

    def publish(self, job, *flags):
        job.build(*flags)
        self.wait_for_redis()
        return job.report["outcome"]

    def wait_for_redis(self):
        """A replica writes to it after it has answered."""
        wait_for(lambda: self._writes() >= self.count("main", 'published_total{event="stored"}'))

    def _writes(self):
        found = re.search(rb"cmdstat_set:calls=(\d+)", self.redis.ask("INFO", "commandstats"))
        return int(found[1]) if found else 0

    def metrics(self, tenant):
        return fetch(self.replicas[tenant].started["metrics_port"], "/metrics")[1]

    def count(self, tenant, series):
        return float(re.search(rf"{re.escape(series)} (\S+)", self.metrics(tenant))[1])


@pytest.fixture
def fleet(folder):
    tokens = write_tokens(folder / "tokens", "main publish namespace=ci", "pull namespace=ci")
    with Redis(folder) as redis:
        flags = [*redis.flags(), "--shared-cache-timeout", 10, "--token-file", tokens]
        flags += ["--metrics-listen=127.0.0.1:0", "--workers=1"]
        with Daemon(folder / "a", *flags) as first, Daemon(folder / "b", *flags) as second:
            yield Fleet(folder, redis, (first, second))


def traced(job, *flags):
    """Builds, and returns the names of the programs that started and of the files that were opened."""
    log = job.folder / "calls"
    tracer = ["strace", "-f", "-z", "-o", log, "-e", "trace=execve,openat"]
    done = job.run(*tracer, PROGRAMS / "passmill", "cc", job.compiler, *job.flags(*flags))
    assert done.returncode == 0, done.stderr
    return [
        {Path(path).name for path in re.findall(rf'{call}\([^"]*"([^"]*)"', log.read_text())}
        for call in ("execve", "openat")
    ]


def install_copy(nvcc, root):
    """A toolkit at `root` whose programs are new files."""
    shutil.rmtree(root, ignore_errors=True)
    (root / "bin").mkdir(parents=True)
    original = nvcc.parents[1]
    for entry in (*original.iterdir(), *original.glob("bin/*")):
        copy = root / entry.relative_to(original)
        if entry.name in ("nvcc", "nvcc.profile", "ptxas", "cudafe++", "fatbinary"):
            shutil.copy(entry, copy)
        elif not copy.exists():
            copy.symlink_to(entry)
    return root / "bin/nvcc"


@pytest.mark.parametrize("language", ["nvcc", "hip"])
def test_a_new_machines_hit_starts_no_program_and_gives_the_plain_outputs(fleet, language):
    main, pull = fleet.job("main", language), fleet.job("pull", language)
    original = main.compiler
    if language == "nvcc":
        main.compiler = install_copy(original, fleet.folder / "cuda")
    assert fleet.publish(main, *RULES) == "compiled"
    shutil.rmtree(main.folder.parent)
    if language == "nvcc":
        pull.compiler = install_copy(original, fleet.folder / "cuda")

    started, opened = traced(pull, *RULES)
    assert started == {"passmill"}
    assert (pull.report["outcome"], pull.report["cache"]) == ("hit", "fleet")
    # These have the inodes and the times that the publisher saw, and are read all the same.
    assert {"cicc", "cc1plus"} <= opened if language == "nvcc" else "clang" in opened
    ours, rules = (pull.folder / "a.o").rename(pull.folder / "ours.o"), pull.folder / "a.d"
    our_rules = rules.read_text()
    assert pull.run(pull.compiler, *pull.flags(*RULES)).returncode == 0
    assert our_rules == rules.read_text() and str(pull.folder) in our_rules
    assert_same_object(ours, pull.folder / "a.o")

    lookups = fleet.count("pull", 'published_total{event="hit"}')
    assert lookups == 4
    pull.build(*RULES)
    assert pull.report["cache"] == "own"
    assert fleet.count("pull", 'published_total{event="hit"}') == lookups


def test_a_new_machine_needs_none_of_the_publishers_precompiled_headers(fleet):
    main, pull = Project(fleet.job("main")), Project(fleet.job("pull"))
    assert main.warm() == ["made", "made"]
    assert main.build("s2.cu") == ["used", "used"]
    fleet.wait_for_redis()
    shutil.rmtree(main.checkout.folder.parent)
    pull.lay_out()
    for source in ("s1.cu", "s2.cu"):
        pull.build(source)
        assert pull.checkout.report.get("cache") == "fleet"


@pytest.mark.parametrize("language", ["nvcc", "hip"])
def test_a_response_file_may_name_the_checkout_as_cmakes_do(fleet, language):
    flags = ["--options-file", "includes.rsp"] if language == "nvcc" else ["@includes.rsp"]
    main, pull = fleet.job("main", language), fleet.job("pull", language)
    for job in (main, pull):
        (job.folder / "device only.h").unlink()
        job.write("include/device only.h", "#define FACTOR 3\n")
        job.write("includes.rsp", f'-I"{job.folder}/include"\n')
    fleet.publish(main, *flags)
    assert traced(pull, *flags)[0] == {"passmill"}
    if language == "hip":
        main.write("include/device only.h", "#define FACTOR 5\n")
        pull.write("includes.rsp", f'-I"{main.folder}/include"\n')
        assert code(pull.build(*flags)) != code(main.folder / "a.o")


def test_a_compiler_that_differs_in_one_byte_is_not_the_publishers(fleet):
    main, pull = fleet.job("main", "nvcc"), fleet.job("pull", "nvcc")
    main.compiler = pull.compiler = install_copy(main.compiler, fleet.folder / "cuda")
    fleet.publish(main, "-ptx")
    times = pull.compiler.stat()
    with pull.compiler.open("r+b") as program:
        # Padding in the ELF header.
        program.seek(15)
        program.write(b"\1")
    os.utime(pull.compiler, ns=(times.st_atime_ns, times.st_mtime_ns))
    pull.build("-ptx")
    assert pull.report["outcome"] == "compiled"


def test_what_the_driver_would_notice_on_another_machine_is_noticed(fleet):
    main = fleet.job("main")
    fleet.publish(main)
    pull = fleet.job("pull")
    pull.environment["CCC_OVERRIDE_OPTIONS"] = "#+-O0"
    assert code(pull.build()) != code(main.folder / "a.o")

    main = fleet.job("main", "nvcc")
    fleet.publish(main, "-ptx")
    pull = fleet.job("pull", "nvcc")
    gcc = shutil.which("gcc")
    pull.script("../home/.local/bin/gcc", f'exec {gcc} -D"scale=another_gcc" "$@"')
    assert "another_gcc" in pull.build("-ptx").read_text()
    pull = fleet.job("pull", "nvcc")
    pull.environment["INCLUDES"] = "-Dscale=another_flag"
    assert "another_flag" in pull.build("-ptx").read_text()


@pytest.mark.parametrize("reads", ["$MORE", "${!name}"])
def test_a_wrappers_variables_count_on_another_machine(fleet, reads):
    main = fleet.job("main")
    text = f'name=MO; name+=RE; exec {main.compiler} "$@" {reads}'
    main.compiler = main.script("../wrapper", text)
    fleet.publish(main)
    made = code(main.folder / "a.o")

    def as_new_machine(**variables):
        """At the same path, which a wrapper's answer is tied to."""
        shutil.rmtree(main.folder / "client")
        main.environment |= variables
        return traced(main)[0]

    assert (as_new_machine(JOB_NAME="next") == {"passmill"}) == (reads == "$MORE")
    assert main.report["cache"] == "fleet"
    as_new_machine(MORE="-O0")
    assert code(main.folder / "a.o") != made


@pytest.mark.parametrize("way", ["home", "argument"])
def test_a_wrapper_may_reach_a_variable_that_no_file_names(fleet, way):
    job = fleet.job("main")
    if way == "home":
        text = f'more=; [ -f ~/flags ] && read -r more <~/flags; exec {job.compiler} "$@" $more'
        wrapper = [job.script("../wrapper", text)]
    else:
        wrapper = ["sh", "-c", f'exec {job.compiler} "$@" $MORE', "sh"]

    def as_new_machine():
        shutil.rmtree(job.folder / "client", ignore_errors=True)
        assert job.launch("--no-fallback", *wrapper, *job.flags()).returncode == 0
        return code(job.folder / "a.o")

    made = as_new_machine()
    assert as_new_machine() == made and job.report["cache"] == "fleet"
    job.write("../another home/flags", "-O0\n")
    job.environment |= {"HOME": str(job.folder.parent / "another home"), "MORE": "-O0"}
    assert as_new_machine() != made


def test_the_loaders_cache_counts_only_by_the_compilers_libraries(fleet):
    fleet.publish(fleet.job("main"))
    system = Path("/usr/lib/x86_64-linux-gnu")
    for library, outcome in (("libBrokenLocale.so.1", "hit"), ("libm.so.6", "compiled")):
        pull = fleet.job("pull")
        (pull.folder.parent / "lib").mkdir()
        shutil.copy(system / library, pull.folder.parent / "lib")
        pull.write("../ld.so.conf", f"{pull.folder.parent}/lib\ninclude /etc/ld.so.conf\n")
        script = """mount -t tmpfs none /var/cache && /sbin/ldconfig -X -f ../ld.so.conf -C ../cache &&
            mount --bind ../cache /etc/ld.so.cache && exec "$@" """
        machine = [*unshared("--map-root-user", "--mount"), "sh", "-c", script, "sh"]
        done = pull.run(*machine, PROGRAMS / "passmill", "cc", pull.compiler, *pull.flags())
        assert (done.returncode, pull.report["outcome"]) == (0, outcome), done.stderr


@pytest.mark.parametrize("branches", [2, pytest.param(52, marks=pytest.mark.full)])
def test_no_branch_displaces_or_hides_another(fleet, branches):
    """Half of the branches edit the header, and half include a file of their own."""

    def branch(tenant, number):
        own = f'#include "branch{number}.h"\n' * (number % 2)
        job = fleet.job(tenant, header=f"{own}#define FACTOR {number + 2}\n")
        job.write(f"branch{number}.h", "")
        return job

    made = []
    for number in range(branches + 1):
        job = branch("main", number)
        assert fleet.publish(job) == "compiled"
        made.append((job.folder / "a.o").read_bytes())
    assert len(set(made)) == len(made)
    for number, expected in enumerate(made):
        job = branch("pull", number)
        assert (job.build().read_bytes(), job.report["outcome"]) == (expected, "hit")


@pytest.mark.full
def test_a_branch_that_is_built_again_outlasts_any_number_of_others(fleet):
    def build(tenant, name):
        job = fleet.job(tenant, header=f'#include "{name}.h"\n#define FACTOR 2\n')
        job.write(f"{name}.h", "")
        return fleet.publish(job, "--cuda-device-only")

    assert build("main", "main") == "compiled"
    for number in range(66):
        assert build("main", number) == "compiled"
        if number == 30:
            assert build("main", "main") == "hit"
    assert [build("pull", name) for name in ("main", 65, 0)] == ["hit", "hit", "compiled"]


def test_a_pull_request_changes_nothing_that_others_get(fleet):
    fleet.publish(main := fleet.job("main"))
    entries = {name: fleet.redis.ask("GET", name) for name in fleet.redis.names()}
    edited = "#define FACTOR 666\n"
    for _ in range(2):
        job = fleet.job("pull", header=edited)
        job.build()
        assert job.report["outcome"] == "compiled" and job.where("back end") == ["here"]
    assert {name: fleet.redis.ask("GET", name) for name in fleet.redis.names()} == entries
    assert fleet.count("pull", 'requests_total{outcome="denied",target="none"}') == 0
    assert fleet.job("pull").build().read_bytes() == (main.folder / "a.o").read_bytes()


@pytest.mark.parametrize("language", ["nvcc", "hip"])
def test_the_metrics_count_hits_saved_time_and_missing_tools(fleet, language):
    fleet.publish(main := fleet.job("main", language))
    missing = re.findall(r'missing_tools_total\{digest="(\w+)",(.*)\} 1', fleet.metrics("main"))
    printed = main.run(main.compiler, "--version").stdout
    number = re.search(r"(?:, V|clang version )([\d.]+)", printed)[1]
    tools = ["cicc", "ptxas"] if language == "nvcc" else ["clang"]
    maker = "CUDA" if language == "nvcc" else "Debian"
    assert sorted(labels for _, labels in missing) == [
        f'tool="{tool}",version="{maker} {number}"' for tool in tools
    ]
    assert all(digest in str(main.report) for digest, _ in missing)

    def saved():
        found = re.findall(r'saved_seconds_total\{step="(.*)"\} (\S+)', fleet.metrics("pull"))
        return {step: float(seconds) for step, seconds in found if float(seconds) > 0}

    def hits():
        return [fleet.count("pull", f'hits_total{{cache="{one}"}}') for one in ("fleet", "own")]

    pull = fleet.job("pull", language)
    pull.build()
    once = saved()
    assert once.keys() == {step["name"] for step in main.report["steps"]}
    assert sum(once.values()) <= sum(step["seconds"] + 1e-3 for step in main.report["steps"])
    pull.build()
    pull.build()
    assert hits() == [1, 0]
    for _ in range(2):
        pull.launch(pull.compiler, "-o", "program", "missing.o")
    assert hits() == [1, 2]
    assert saved() == pytest.approx({step: 3 * seconds for step, seconds in once.items()})
    assert fleet.count("pull", 'commands_total{flag="",outcome="hit",reason=""}') == 3
    assert fleet.count("pull", 'commands_total{flag="",outcome="local",reason="link"}') == 2


def test_a_required_toolchain_that_the_fleet_lacks_is_counted(fleet):
    job = fleet.job("pull")
    job.environment["PASSMILL_REQUIRE_TOOLCHAIN"] = "0123456789abcdef" * 2
    job.build()
    missing = re.findall(r"missing_tools_total(\{.*)", fleet.metrics("pull"))
    assert missing == ['{digest="0123456789ab",tool="passmill",version=""} 1']


def test_a_tool_is_no_longer_missing_once_the_daemon_has_run_it(start):
    daemon = start("--toolchain", CLANG_ROOT, "--metrics-listen=127.0.0.1:0").daemon
    api = Api(daemon.address)
    digests = (digest_of(api, "clang"), "ab" * 32)
    wanted = [{"tool": {"kind": "clang", "digest": digest}} for digest in digests]
    api.count_command(build_pb.CountCommandRequest(outcome="compiled", missing_tools=wanted))

    def listed():
        page = fetch(daemon.started["metrics_port"], "/")[1]
        return [digest[:12] in page for digest in digests]

    assert listed() == [True, True]
    run_tool(api, clang_call(kernel("gfx942")))
    assert listed() == [False, True]


def test_plain_cxx_asks_the_fleet_nothing(fleet):
    job = fleet.job("pull")
    job.write("plain.cpp", "int f() { return 1; }\n")
    assert job.launch(job.compiler, "-c", "plain.cpp").returncode == 0
    assert fleet.count("pull", 'published_total{event="miss"}') == 0


def test_one_tenants_labels_are_bounded_and_leave_room_for_the_others(start, folder):
    tokens = write_tokens(folder / "tokens", "main publish namespace=ci", "pull namespace=ci")
    daemon = start("--token-file", tokens, "--metrics-listen=127.0.0.1:0").daemon
    api = Api(daemon.address)

    def count(tenant, **fields):
        metadata = [("authorization", f"Bearer {token_of(tenant)}")]
        api.count_command(build_pb.CountCommandRequest(**fields), metadata=metadata)

    def missing(kind, digest, version):
        return [{"tool": {"kind": kind, "digest": digest}, "version": version}]

    for text in ("/home/secret", "<b>secret</b>", "CUDA secret", "secret 1.0", "secret" * 9999):
        count("pull", outcome="local", reason=text, flag=text, saved_seconds={text: 1})
        count("pull", outcome=text, missing_tools=missing(text, text, text))
    for seconds in (float("nan"), float("inf"), -1, 2):
        count("pull", outcome="hit", saved_seconds={"cicc": seconds})
    for tenant, numbers in (("pull", range(100)), ("main", [999])):
        for n in numbers:
            wanted = missing("cicc", f"{n:012}", f"CUDA 13.{n}")
            count(tenant, outcome="local", reason="flag", flag=f"-f{n}", missing_tools=wanted)

    text, page = (fetch(daemon.started["metrics_port"], path)[1] for path in ("/metrics", "/"))
    assert "secret" not in text + page
    assert 'saved_seconds_total{step="cicc"} 2\n' in text
    assert 'flag="-f999"' in text and 'version="CUDA 13.999"' in text
    assert text.count('flag="-f') == 65 and text.count("missing_tools_total{") == 66
    assert page.count("<tr>") < 50

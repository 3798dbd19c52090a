"""scripts/gpu-kit. Its Vulkan side runs on lavapipe, and its NVIDIA side on a mock of the driver."""

import fcntl
import functools
import json
import re
import shutil
import struct
import subprocess
import sys
import zlib

import pytest

from gpu_kit.cases import EXAMPLES, SOURCES
from gpu_kit.programs import TOOLS
from harness.binaries import tool
from harness.daemon import clean_environment
from harness.device_code import Elf
from harness.emulator import build_library
from harness.hosts import LAVAPIPE
from harness.inputs import run_front_end
from harness.places import PROGRAMS, ROOT
from harness.requirements import require, require_cuda
from harness.triton import TRITON

NO_VULKAN = {"VK_ICD_FILENAMES": "/nonexistent", "VK_DRIVER_FILES": "/nonexistent"}
# The kit then never uses a GPU that this machine has.
NO_GPU = {"CUDA_VISIBLE_DEVICES": ""}


def write_kit(*arguments):
    environment = clean_environment() | {"PYTHONPATH": f"{ROOT}/bench:{ROOT}/tests"}
    command = [sys.executable, "-m", "gpu_kit", *arguments]
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=900)


class Kit:
    """A copy to change."""

    def __init__(self, original, folder):
        self.path = shutil.copytree(original, folder / "a kit")
        self.scratch = folder / "tmp"
        self.scratch.mkdir()
        self.manifest = json.loads((self.path / "manifest.json").read_text())
        self.environment = {"TMPDIR": str(self.scratch)} | NO_GPU | LAVAPIPE

    def keep(self, target, pattern):
        """Leaves the runs whose "GROUP: NAME" matches."""
        runs = self.manifest["targets"][target]
        runs[:] = [run for run in runs if re.match(pattern, f"{run['group']}: {run['name']}")]
        return runs

    def plan_of(self, run):
        return json.loads((self.path / run["command"][run["command"].index("--") + 1]).read_text())[
            "results"
        ][0]

    def replace(self, name, contents):
        """As if the kit had been written so."""
        (self.path / name).write_bytes(contents)
        self.manifest["files"][name] = zlib.crc32(contents)

    def use_mock(self, settings="0 90 13000"):
        mock = require(
            (PROGRAMS / "libmock-cuda.so").exists() and PROGRAMS / "libmock-cuda.so", "cuda.h"
        )
        driver = self.scratch.parent / "driver"
        if not driver.exists():
            driver.mkdir()
            (driver / "libcuda.so.1").symlink_to(shutil.copy(mock, driver / "libcuda.so.580.1.2"))
        self.environment |= {"LD_LIBRARY_PATH": str(driver), "MOCK_CUDA": settings}

    def check(self, *arguments, status):
        (self.path / "manifest.json").write_text(json.dumps(self.manifest))
        done = subprocess.run(
            [self.path / "check", *arguments],
            env=self.environment,
            cwd="/",
            capture_output=True,
            text=True,
            timeout=600,
        )
        assert done.returncode == status, done.stdout + done.stderr
        assert done.stdout.splitlines()[-1].startswith("FAILED" if status else "PASSED")
        assert not list(self.scratch.iterdir())
        return done.stdout


@pytest.fixture(scope="module")
def written(tmp_path_factory, worker_id):
    """One kit for all the processes of a run."""
    require_cuda()
    require(TOOLS.exists(), "The kit's toolchain")
    base = tmp_path_factory.getbasetemp()
    folder = (base if worker_id == "master" else base.parent) / "gpu-kit"
    with folder.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not folder.exists():
            done = write_kit(folder, "-t", "sm_90,vulkan")
            assert done.returncode == 0, done.stderr
    return folder


@pytest.fixture
def kit(written, folder):
    return Kit(written, folder)


def test_it_passes_on_vulkan_and_says_what_it_did_not_check(kit):
    printed = kit.check(status=0)
    assert re.search(r"Vulkan: llvmpipe.*driver.*Mesa.*: (\d\d) of \1 runs right", printed)
    assert "NVIDIA: NOT CHECKED" in printed
    assert len(re.findall(r"(?m)^  (sum|max)-.32 of \d+ +\d+\.\d +\d+\.\d ", printed)) == 6
    assert len(re.findall(r"(?m)^  [a-z-]+, 64 rows +\d+\.\d ", printed)) == 7
    assert "nothing could run" in kit.check("cuda", status=1)
    kit.environment |= NO_VULKAN
    assert "nothing could run" in kit.check(status=1)


def test_its_programs_need_only_an_old_glibc_and_a_driver(written):
    for program in written / "check", *(written / "bin").iterdir():
        listing = tool("readelf", "--dynamic", "--version-info", program)
        needed = set(re.findall(r"NEEDED.*\[(?:lib)?([a-z]+)", listing))
        assert needed <= {"c", "m", "dl", "rt", "pthread", "ld", program.name.removeprefix("run-")}
        assert max(map(int, re.findall(r"GLIBC_2\.(\d+)", listing))) <= 28
        assert "PATH" not in listing


def test_a_damaged_or_missing_file_is_a_failure(kit):
    [run] = kit.keep("vulkan", "examples, O3: reduce-sum")
    binary, answer = kit.plan_of(run)["output"], run["command"][-1]["after"]
    for name, also in (binary, "FAILED reduce-sum"), (answer, "wrong answer: total[0] is"):
        before = (kit.path / name).read_bytes()
        (kit.path / name).write_bytes(bytes([before[0] ^ 1]) + before[1:])
        printed = kit.check(status=1)
        assert f"{name} is damaged" in printed and also in printed
        (kit.path / name).unlink()
        assert "0 of 1 runs right" in kit.check(status=1)
        (kit.path / name).write_bytes(before)
    kit.check(status=0)


def test_a_wrong_result_is_a_failure(kit):
    gelu, total = kit.keep("vulkan", "examples, O3: (reduce-sum|outlined-gelu)")
    binary = kit.plan_of(total)["output"]
    constant_five = rb"(?s)(\x2b\0\x04\0.{8})\x05\0\0\0"
    changed, count = re.subn(constant_five, b"\\1\x06\0\0\0", (kit.path / binary).read_bytes())
    assert count == 1
    kit.replace(binary, changed)
    answer = gelu["command"][-1]["after"]
    right = (kit.path / answer).read_bytes()
    (last,) = struct.unpack("<f", right[-4:])
    kit.replace(answer, right[:-8] + struct.pack("<ff", float("nan"), last + 0.01))
    printed = kit.check(status=1)
    got, expected = re.search(r"total\[0\] is (-?\d+) and should be (-?\d+)", printed).groups()
    assert int(got) == int(expected) + 1
    assert "(2 of 262144 differ)" in printed and "damaged" not in printed


def test_a_write_past_a_buffer_and_a_crash_are_failures(kit):
    first, second = kit.keep("vulkan", "examples, O.: bind-saxpy")
    first["command"][:-2] = [
        "/bin/sh",
        "-c",
        'printf x | /bin/dd of="$1" bs=1 seek=4000 conv=notrunc',
        "sh",
    ]
    second["command"][:-2] = ["/bin/sh", "-c", "kill -KILL $$"]
    printed = kit.check(status=1)
    assert "wrote past the end of x" in printed and "died of signal 9" in printed


def test_a_check_that_is_stopped_has_reported_the_groups_that_ran(kit):
    runs = kit.keep("vulkan", "examples, O.: (bind-saxpy|reduce-sum)")
    runs[2]["command"] = ["/bin/sh", "-c", "kill -KILL $PPID"]
    (kit.path / "manifest.json").write_text(json.dumps(kit.manifest))
    done = subprocess.run([kit.path / "check"], env=kit.environment, capture_output=True, text=True)
    assert re.findall(r"(?m)^  (examples, O.) +2 of +2 right$", done.stdout) == ["examples, O3"]


def test_a_program_that_lost_its_permissions_is_named(kit):
    kit.keep("vulkan", "examples, O3: bind-saxpy")
    (kit.path / "bin/run-vulkan").chmod(0o644)
    assert re.search("bin/run-vulkan .*Permission denied", kit.check(status=1))


def test_drivers_keep_no_compiled_code(kit):
    [run] = kit.keep("vulkan", "examples, O3: bind-saxpy")
    run["command"] = ["/bin/sh", "-c", 'test "$CUDA_CACHE_DISABLE$__GL_SHADER_DISK_CACHE" = 10']
    kit.check(status=0)


def test_times_stand_beside_cubs(kit):
    [ours] = kit.keep("vulkan", "timed, passmill: sum-i32 of 65536")
    assert {"by": "CUB", "bytes": 4 * 65536} in [
        run.get("timed") for run in kit.manifest["targets"]["sm_90"]
    ]
    kit.manifest["targets"]["vulkan"] = [
        ours | {"command": ["/bin/echo", seconds], "timed": ours["timed"] | {"by": by}}
        for by, seconds in (("passmill", "4e-6"), ("CUB", "2e-6"), ("copy", "1e-6"))
    ]
    row = r"sum-i32 of 65536 +4\.0 +65\.5 +2\.0 +131\.1 +2\.00 +25%\n"
    assert re.search(row, kit.check(status=0))
    assert "nothing could run" in kit.check("--no-timing", status=1)


def test_each_binary_for_nvidia_has_the_kernels_that_its_plan_launches(kit):
    runs = kit.manifest["targets"]["sm_90"]
    groups = {
        "examples": "O3 O0 fatbin PTX",
        "split": "O3 O0 fatbin kernels",
        "launcher": "O3 O0",
        "timed": "passmill CUB copy",
    }
    assert {run["group"] for run in runs} == {
        f"{a}, {b}" for a in groups for b in groups[a].split()
    }

    @functools.cache
    def symbols_in(name):
        data = (kit.path / name).read_bytes()
        if name.endswith(".ptx"):
            return set(re.findall(r"\.entry (\w+)", data.decode()))
        return {symbol.name for symbol in Elf(data[data.index(b"\x7fELF") :]).defined("FUNC")}

    for run in runs:
        if run["command"][0] == "bin/run-cuda":
            plan = kit.plan_of(run)
            assert {launch["kernel"] for launch in plan["launches"]} <= symbols_in(plan["output"])
    for program in {run["command"][0] for run in runs} - {"bin/run-cuda"}:
        listing = tool(TRITON / "bin/cuobjdump", "-res-usage", "-arch", "sm_90", kit.path / program)
        wanted = [
            run["name"] for run in runs if run["command"][0] == program and "sharing" in program
        ]
        assert all(f"Function {name}" in listing for name in wanted or ["_Z"])


def test_the_cuda_host_gets_the_right_answers_from_a_mock_driver(kit, compiler, folder):
    """Each cubin is replaced by its module's code for the emulator."""
    library = run_front_end(EXAMPLES / "ext_library.cu", "sm_90", folder / "library.bc")
    modules = {
        "sharing": [
            run_front_end(
                SOURCES / "sharing.cu", "sm_90", folder / "sharing.bc", "-include", "gpu.h"
            )
        ],
        "saxpy": [EXAMPLES / "saxpy.nvptx.ll", "--specialize=saxpy:block=256"],
        "extern-results": [EXAMPLES / "mlir/extern-results.mlir", "--link", library],
        "extern-sincos": [EXAMPLES / "mlir/extern-sincos.mlir", "--link", library],
        "reduce-histogram": [EXAMPLES / "mlir/reduce-histogram.mlir"],
    }
    kit.keep("sm_90", "split, O3|examples, O3: (saxpy|extern|reduce-histogram)")
    for name, (module, *flags) in modules.items():
        compiled = compiler(module, "sm_90", "--emit=llvm", *flags)
        ir = re.sub(
            r"@large = external .*", "@large = global [15360 x i32] zeroinitializer", compiled.text
        )
        emulated = build_library(ir, compiled.kernels, 32, folder / f"{name}.so")
        [cubin] = (kit.path / "compiled" / name / "O3").glob("*.cubin")
        kit.replace(str(cubin.relative_to(kit.path)), emulated.read_bytes())
    kit.use_mock()
    printed = kit.check("cuda", status=0)
    assert "NVIDIA: Mock GPU (sm_90), driver 580.1.2 for CUDA 13.0: 16 of 16 runs right" in printed

    [large] = kit.keep("sm_90", ".*large_shared_memory")
    plan = kit.plan_of(large)
    name = large["command"][large["command"].index("--") + 1]
    launch, kernel = plan["launches"][0], plan["kernels"][0]
    for change, words in [
        (
            {"launches": [launch | {"shared_bytes": 1 << 20}]},
            "asking for 1048576 bytes of shared memory",
        ),
        (
            {"kernels": [kernel | {"max_block_threads": 64}]},
            "takes blocks of up to 64 threads, not 128 by 1 by 1",
        ),
        ({"launches": [launch | {"grid": [1 << 32, 1, 1]}]}, "cannot have a size of 4294967296"),
    ]:
        kit.replace(name, json.dumps({"results": [plan | change]}).encode())
        assert words in kit.check("cuda", status=1)


def test_a_driver_or_a_gpu_that_cannot_run_it_is_named(kit):
    kit.keep("vulkan", "examples, O3: bind-saxpy")
    kit.keep("sm_90", "(examples|launcher), O3: (bind-saxpy|recurse)|timed, CUB: sum-i32 of 65536")
    for settings, status, words in [
        ("100 0 0", 0, "NVIDIA: NOT CHECKED: the driver finds no GPU"),
        ("803 0 0", 1, "the driver fails with error 803"),
        ("0 90 12080", 1, "for CUDA 12.8: the kit needs a driver for CUDA 13"),
        ("0 89 13000", 1, "(sm_89), driver 580.1.2 for CUDA 13.0: the kit has no code for it"),
        ("0 100 13000", 1, "the kit has no code for it"),
        # The mock loads no cubin, and CUDA's runtime does not accept it.
        ("0 93 13010", 1, "0 of 3 runs right, of code for sm_90"),
    ]:
        kit.use_mock(settings)
        assert words in kit.check(status=status)


def test_it_replaces_no_folder_of_the_users(folder):
    (folder / "notes").write_text("mine")
    done = write_kit(folder)
    assert done.returncode == 2 and "neither empty nor a kit" in done.stderr
    assert write_kit(folder / "new", "-t", "gfx942").returncode == 2
    assert [path.name for path in folder.iterdir()] == ["notes"]

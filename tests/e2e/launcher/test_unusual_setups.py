"""Outputs, inputs and folders that a cache is apt to get wrong."""

import os
import re
import shutil
import tempfile
from pathlib import Path

import pytest

from e2e.launcher.checkout import KERNEL
from e2e.launcher.objects import code
from harness.projects import CLANG, clang
from harness.requirements import require

hip = pytest.mark.parametrize("language", ["hip"])


@pytest.fixture
def one_chip(checkout):
    checkout.chips = checkout.chips[:1]
    return checkout


@hip
def test_a_hit_writes_an_object_in_shared_memory(one_chip):
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        output = Path(folder) / "a.o"
        for outcome in ("compiled", "hit"):
            output.write_text("old")
            one_chip.build("-o", output)
            assert (one_chip.report["outcome"], output.read_bytes()[:4]) == (outcome, b"\x7fELF")


@hip
def test_an_object_goes_to_standard_output_each_time(one_chip):
    for _ in range(2):
        done = one_chip.launch(CLANG, *one_chip.flags("-o", "/dev/stdout"), text=False)
        assert done.stdout.startswith(b"\x7fELF")


@hip
def test_a_file_that_the_devices_assembly_includes_is_an_input(one_chip):
    included = one_chip.folder / "wait.s"
    one_chip.write("a.cu", KERNEL.replace('""', f'".include \\"{included}\\""'))
    built = []
    for cycles in (1, 2):
        included.write_text(f"s_nop {cycles}\n")
        built.append(code(one_chip.build()))
    assert built[0] != built[1]


@hip
def test_a_header_under_bazels_name_for_the_folder_is_an_input(one_chip):
    one_chip.write("a.cu", KERNEL.replace('"device only.h"', "<factor.h>"))
    built = []
    for factor in (3, 5):
        one_chip.write("include/factor.h", f"#define FACTOR {factor}\n")
        built.append(code(one_chip.build("-I/proc/self/cwd/include")))
    assert built[0] != built[1]


@hip
def test_a_link_to_another_installation_of_the_same_program_is_followed(one_chip):
    one_chip.write("device only.h", "#include <factor.h>\n")
    real, built = Path(shutil.which(CLANG)).resolve(), []
    resources = Path(one_chip.run(CLANG, "-print-resource-dir").stdout.strip())
    for factor in (3, 5):
        home = one_chip.folder / f"llvm-{factor}"
        header = home / resources.relative_to(real.parents[1]) / "include/factor.h"
        one_chip.write(header, f"#define FACTOR {factor}\n")
        (home / "bin").mkdir()
        shutil.copy(real, home / "bin/clang++")
        for tool in ("lld", "clang-offload-bundler"):
            (home / "bin" / tool).symlink_to(real.parent / tool)
        (one_chip.folder / "llvm").unlink(missing_ok=True)
        (one_chip.folder / "llvm").symlink_to(home)
        one_chip.compiler = one_chip.folder / "llvm/bin/clang++"
        built.append(code(one_chip.build()))
    assert built[0] != built[1]


@hip
def test_the_dependency_file_is_the_hosts_where_each_side_writes_one(one_chip):
    one_chip.compiler = require(clang(19), "Clang 19")
    # The device's side ends last, if there is a second CPU.
    one_chip.write(
        "device only.h",
        "#define FACTOR 3\nconstexpr int f(int n) { return n < 2 ? n : f(n - 1) + f(n - 2); }\n"
        "constexpr int slow = f(24);\n",
    )
    os.mkfifo(one_chip.folder / "jobs")
    with (one_chip.folder / "jobs").open("r+b", buffering=0) as jobs:
        jobs.write(b"ab")
        one_chip.environment["MAKEFLAGS"] = "-j3 --jobserver-auth=fifo:jobs"
        one_chip.run(one_chip.compiler, *one_chip.flags("-nogpulib", "-MD", "-MF", "plain.d"))
        one_chip.build("-nogpulib", "-MD")
    assert (one_chip.folder / "a.d").read_text() == (one_chip.folder / "plain.d").read_text()


@hip
def test_like_objects_in_two_folders_of_a_repository_define_different_symbols(one_chip):
    root, names = one_chip.folder, []
    (root / ".git").mkdir()
    for name in ("left", "right"):
        one_chip.folder = root / name
        one_chip.write("a.cu", "")
        names += re.findall(rb"__hip_cuid_\w+", one_chip.build().read_bytes())
    assert len(set(names)) == 2


@pytest.mark.parametrize("language", ["hip", "nvcc"])
def test_a_prefix_map_of_a_folder_above_the_checkouts_leaves_each_its_name(one_chip):
    root = one_chip.folder
    flag = ["-Xcompiler"] * (one_chip.language == "nvcc")
    flag += [f"-ffile-prefix-map={root.parent}=/above"]
    for name in ("left", "right"):
        one_chip.folder = root.parent / name
        one_chip.write("gpu.h", (root / "gpu.h").read_text())
        one_chip.write(
            "a.cu", '#include "gpu.h"\n__global__ void k() {}\nauto f() { return __FILE__; }'
        )
        assert f"/above/{name}/a.cu".encode() in one_chip.build(*flag).read_bytes()


@pytest.mark.parametrize("language", ["nvcc"])
def test_clangs_name_for_a_lambda_follows_its_line(one_chip):
    host = require(clang(19), "Clang 19")
    for line in (3, 5):
        one_chip.write(
            "a.cu",
            "__global__ void k() {" + "\n" * (line - 3) + "}\n"
            "template <class F> const char* name(F) { return __PRETTY_FUNCTION__; }\n"
            "const char* f() { return name([] {}); }\n",
        )
        assert f"a.cu:{line}:".encode() in one_chip.build("-ccbin", host).read_bytes()

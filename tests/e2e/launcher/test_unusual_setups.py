"""Outputs, inputs and folders that a cache is apt to get wrong."""

import os
import re
import shutil
import tempfile
from pathlib import Path

import pytest

from e2e.launcher.checkout import KERNEL
from e2e.launcher.objects import code
from harness.projects import CLANG, clang, nvcc
from harness.requirements import require

hip = pytest.mark.parametrize("language", ["hip"])


@pytest.fixture
def one_chip(checkout):
    checkout.chips = checkout.chips[:1]
    return checkout


@pytest.fixture
def threaded(checkout, folder):
    """nvcc's threads fail if the path of its temporary files has a space."""
    checkout.environment["TMPDIR"] = str(folder)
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


@pytest.mark.parametrize("language", ["hip", "nvcc"])
def test_an_object_replaces_a_link_to_another_builds(one_chip):
    one_chip.write("theirs.o", "theirs")
    output = one_chip.folder / "a.o"
    for outcome in ("compiled", "hit"):
        output.unlink(missing_ok=True)
        output.symlink_to("theirs.o")
        one_chip.launch(one_chip.compiler, *one_chip.flags())
        assert (one_chip.report["outcome"], output.is_symlink()) == (outcome, False)
    assert (one_chip.folder / "theirs.o").read_bytes() == b"theirs"


@hip
def test_a_code_object_from_the_cache_is_executable_as_llds_is(one_chip):
    flags = ("--offload-device-only", "--no-gpu-bundle-output")
    modes = [one_chip.build(*flags).stat().st_mode for _ in range(2)]
    assert (one_chip.report["outcome"], modes[1]) == ("hit", modes[0])


@hip
def test_a_log_that_the_compiler_appends_to_grows_each_time(one_chip):
    one_chip.environment |= {"CC_PRINT_HEADERS": "1", "CC_PRINT_HEADERS_FILE": "log"}
    one_chip.build()
    once = (one_chip.folder / "log").read_text()
    one_chip.build()
    assert (one_chip.folder / "log").read_text() == once * 2


@hip
@pytest.mark.parametrize("flag", ["-MJa.json", "--config=own/flags.cfg"])
def test_an_entry_of_a_compilation_database_is_a_hit_over_its_old_copy(one_chip, flag):
    one_chip.write("own/flags.cfg", "# The project's flags.\n@more.cfg\n")
    one_chip.write("own/more.cfg", "-MJ a.json\n")
    for outcome in ("compiled", "hit"):
        one_chip.build(flag)
        assert one_chip.report["outcome"] == outcome
        assert "a.cu" in (one_chip.folder / "a.json").read_text()


@hip
def test_messages_name_the_real_folder_of_each_linked_checkout(one_chip):
    root = one_chip.folder
    for name in ("left", "right"):
        one_chip.folder = root.parent / name
        one_chip.write("a.cu", "#warning here\n")
        (root / name).symlink_to(one_chip.folder)
        one_chip.folder = root / name
        one_chip.environment["PWD"] = str(root / name)
        one_chip.compare(*one_chip.flags("-fdiagnostics-absolute-paths"))


@hip
@pytest.mark.parametrize(("kind", "status"), [("warning", 0), ("error", 1)])
def test_a_call_that_an_attribute_forbids_is_reported(one_chip, kind, status):
    one_chip.write(
        "a.cu",
        f'#include "gpu.h"\n__attribute__(({kind}("no"), noinline)) __device__ void f() '
        '{ asm volatile(""); }\n__global__ void k() { f(); }\n',
    )
    one_chip.compare(*one_chip.flags())
    assert one_chip.status == status and f"'{kind}' attribute" in one_chip.printed


@pytest.mark.parametrize("language", ["nvcc"])
def test_two_relocatable_objects_of_one_empty_source_define_different_symbols(one_chip):
    one_chip.write("a.cu", "")
    names = set()
    for output in ("left.o", "right.o"):
        one_chip.launch(one_chip.compiler, "-dc", "a.cu", "-o", output)
        names.add(re.search(rb"__fatbinwrap_\w+", (one_chip.folder / output).read_bytes())[0])
    assert len(names) == 2


@pytest.mark.parametrize("language", ["nvcc"])
def test_a_path_in_compressed_device_code_ties_it_to_its_checkout(one_chip):
    root, built = one_chip.folder, []
    for name in ("left", "right"):
        one_chip.folder = root.parent / name
        one_chip.write("a.cu", "__global__ void k(const char** p) { *p = __builtin_FILE(); }\n")
        built.append(one_chip.build("-Xfatbin", "-compress-all").read_bytes())
    assert built[0] != built[1]


@pytest.mark.parametrize("language", ["nvcc"])
def test_nvcc_writes_its_trace_of_the_devices_times(one_chip):
    one_chip.launch(one_chip.compiler, *one_chip.flags("--fdevice-time-trace=times"))
    assert (one_chip.folder / "times.json").exists()


@pytest.mark.parametrize("language", ["nvcc"])
@pytest.mark.parametrize("version", [12, 13])
def test_nvccs_threads_leave_the_command_in_steps_and_its_key_the_same(threaded, version):
    threaded.compiler = require(nvcc(version), f"nvcc {version}")
    threaded.write("a.cu", "__global__ void k() {}\n")
    threaded.compare(*threaded.flags("--threads", "4"))
    assert threaded.where("cicc") == ["here", "here"]
    # The driver is asked again.
    threaded.environment["UNKNOWN"] = "1"
    threaded.build("--threads", "4")
    assert threaded.report["outcome"] == "hit"


@pytest.mark.parametrize("language", ["nvcc"])
def test_each_of_nvccs_threads_prints_its_error(threaded):
    threaded.write("a.cu", "#error here\n")
    threaded.compare(*threaded.flags("--threads", "4"))
    assert threaded.printed.count("error: #error") > 1


@pytest.mark.parametrize("language", ["nvcc"])
def test_nvccs_rules_for_a_generated_source_and_an_unnamed_output(one_chip):
    one_chip.write("é #.cu", '#line 1 "first.y"\nint a;\n#line 5 "fifth.y"\nint b;\n')
    flags = ("-ptx", "é #.cu", "-Xcompiler", "-g", "-MD", "-MF")
    one_chip.run(one_chip.compiler, *flags, "plain.d")
    one_chip.launch(one_chip.compiler, *flags, "a.d")
    assert one_chip.where("cicc") == ["here"]
    assert (one_chip.folder / "a.d").read_text() == (one_chip.folder / "plain.d").read_text()


@hip
def test_the_hosts_assembly_finds_a_file_on_the_include_path(one_chip):
    one_chip.write("data/weights.bin", "the weights")
    one_chip.write("a.cu", KERNEL + 'asm(".incbin \\"weights.bin\\"");\n')
    ours, _ = one_chip.compare(*one_chip.flags("-Idata"))
    assert b"the weights" in ours.read_bytes()

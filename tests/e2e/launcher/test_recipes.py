"""The commands of docs/recipes.md, on the examples."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest

from e2e.launcher.objects import assert_same_object, code, images, sections
from harness.guides import code_under, run_shell
from harness.places import PROGRAMS, ROOT
from harness.projects import ARCHITECTURES, CMAKE, MESON, cmake_environment, hipcc, nvcc
from harness.requirements import require, require_cuda, require_rocm


class Reader:
    """Someone who follows the page in a copy of the examples."""

    def __init__(self, folder, user):
        require(CMAKE.exists(), "CMake 4")
        self.folder = folder
        for name in ("cmake", "builds"):
            shutil.copytree(ROOT / "examples" / name, folder / "examples" / name)
        self.toolkit = require(nvcc(), "nvcc").parents[1]
        path = [PROGRAMS, CMAKE.parent, self.toolkit / "bin", user["PATH"], MESON.parent]
        self.environment = user | {
            "PATH": ":".join(map(str, path)),
            "PASSMILL_REPORT": str(folder / "report"),
            "CCACHE_DIR": str(folder / "ccache"),
            "CUDAFLAGS": "-DONE_TYPE",
        }

    def run(self, script):
        """What the launcher made of each source, by its name."""
        report = self.folder / "report"
        report.write_text("")
        run_shell(script, self.folder, self.environment)
        lines = map(json.loads, report.read_text().splitlines())
        return {Path(each["source"]).name: each.get("kind", each["outcome"]) for each in lines}

    def follow(self, heading):
        return self.run(code_under("recipes.md", heading))

    def edit(self, name, old, new):
        path = self.folder / "examples" / name
        assert old in path.read_text()
        path.write_text(path.read_text().replace(old, new))

    def check_rebuilds(self, command, built):
        """Of examples/builds: a lost object is a hit, and an edit of its header is compiled."""
        [built] = self.folder.glob(built)
        before = code(built)
        built.unlink()
        assert self.run(command)["scale.cu"] == "hit"
        assert code(built) == before
        self.edit("builds/scale.h", "3.0F", "5.0F")
        assert self.run(command)["scale.cu"] == "compiled"
        assert code(built) != before


@pytest.fixture
def reader(folder, user):
    return Reader(folder, user)


def plain_twin(reader, built, command):
    """Runs the build's own command without the launcher. Returns the two objects."""
    ours = shutil.copy(built, reader.folder / "ours.o")
    assert not reader.run(f"cd {built.parents[2]}; {command}")
    return ours, built


@pytest.mark.parametrize(("heading", "language"), [("HIP", "hip"), ("Clang for CUDA", "cuda")])
def test_cmake_builds_a_project_as_clang_alone_does(reader, heading, language):
    require_cuda() if language == "cuda" else require_rocm()
    with_ptx = ["--cuda-include-ptx=all"] * (language == "cuda")
    clang = cmake_environment("-DONE_TYPE", *with_ptx)
    reader.environment |= clang | {"PATH": reader.environment["PATH"]}
    assert reader.follow(heading) == {"primitives.cu": "compiled", "saxpy.cu": "compiled"}

    build = reader.folder / language
    built = build / "CMakeFiles/kernels.dir/primitives.cu.o"
    assert [chip for chip in images(built) if "ptx" not in chip] == ARCHITECTURES[language]
    command = subprocess.check_output(
        ["ninja", "-t", "commands", built.relative_to(build)], cwd=build, text=True
    )
    assert_same_object(*plain_twin(reader, built, command.removeprefix("passmill cc ")))

    before = code(built.with_name("saxpy.cu.o"))
    reader.edit("cmake/saxpy.cu", "+ y[i]", "- y[i]")
    if language == "hip":
        assert reader.follow("Behind ccache") == {"primitives.cu": "hit", "saxpy.cu": "compiled"}
    else:
        assert reader.run("cmake --build cuda")["saxpy.cu"] == "compiled"
    assert code(built.with_name("saxpy.cu.o")) != before


def test_cmakes_makefiles_build_a_project_as_nvcc_alone_does(reader):
    reader.environment["CMAKE_EXPORT_COMPILE_COMMANDS"] = "1"
    # Only the build tool is on trial here, and CUB takes seconds to read.
    (reader.folder / "examples/cmake/primitives.cu").write_text('#include "project.h"\n')
    assert reader.follow("nvcc") == {"primitives.cu": "compiled", "saxpy.cu": "compiled"}
    built = reader.folder / "nvcc/CMakeFiles/kernels.dir/saxpy.cu.o"
    entries = json.loads((reader.folder / "nvcc/compile_commands.json").read_text())
    [command] = (each["command"] for each in entries if each["file"].endswith("saxpy.cu"))
    assert "--options-file" in command
    ours, plain = (sections(path.read_bytes()) for path in plain_twin(reader, built, command))
    assert ours[".nv_fatbin"] == plain[".nv_fatbin"]

    before = code(built)
    reader.edit("cmake/saxpy.cu", "+ y[i]", "- y[i]")
    rebuilt = reader.run("cmake --build nvcc --clean-first")
    assert rebuilt == {"primitives.cu": "hit", "saxpy.cu": "compiled"}
    assert code(built) != before
    assert "project.h" in built.with_name("primitives.cu.o.d").read_text()


def test_the_launcher_of_cxx_takes_hip_and_leaves_the_rest_to_ccache(reader):
    require(hipcc(), "hipcc")
    # hipcc takes every .cpp file for HIP, and would ask this machine which GPUs it has.
    reader.environment |= {"HIP_COMPILE_CXX_AS_HIP": "0", "HCC_AMDGPU_TARGET": "gfx90a"}
    assert reader.follow("HIP as C++") == {"scale.cu": "compiled", "blocks.cpp": "no_device_code"}
    reader.check_rebuilds("cmake --build cxx", "cxx/**/scale.cu.o")
    counts = run_shell("ccache --print-stats", reader.folder, reader.environment)
    assert "\ncache_miss\t2\n" in counts


@pytest.mark.parametrize("heading", ["Make", "Any other tool"])
def test_make_builds_through_the_launcher(reader, heading):
    assert reader.follow(heading) == {"scale.cu": "compiled"}
    again = code_under("recipes.md", heading).splitlines()[-1]
    reader.check_rebuilds(again, "examples/builds/scale.o")


def test_meson_builds_through_the_launcher(reader):
    require(MESON.exists(), "Meson")
    # With no compiler named, Meson would start any sccache on the PATH.
    reader.environment["CXX"] = "g++"
    assert reader.follow("Meson")["scale.cu"] == "compiled"
    reader.check_rebuilds("meson compile -C meson", "meson/*/scale.cu.o")


# In the form that torch.utils.cpp_extension writes, with the variable's value as it is.
TORCH_BUILD = r"""cat >build.ninja <<END
nvcc = $PYTORCH_NVCC
rule cuda
  depfile = \$out.d
  deps = gcc
  command = \$nvcc -MD -MF \$out.d -c -c \$in -o \$out -D__CUDA_NO_HALF_OPERATORS__ \
    --expt-relaxed-constexpr --compiler-options ''"'"'-fPIC'"'"'' '-DPYBIND11_STDLIB="_libstdcpp"' \
    -gencode=arch=compute_80,code=compute_80 -gencode=arch=compute_80,code=sm_80 -std=c++17
build $PWD/scale.cuda.o: cuda $PWD/examples/builds/scale.cu
END
ninja
"""


def test_pytorchs_command_builds_through_the_launcher(reader):
    reader.environment["CUDA_HOME"] = str(reader.toolkit)
    setting = code_under("recipes.md", "PyTorch's extensions")
    assert reader.run(setting + TORCH_BUILD) == {"scale.cu": "compiled"}
    reader.check_rebuilds("ninja", "scale.cuda.o")

"""The commands of docs/cmake.md, on examples/cmake."""

import json
import shutil
import subprocess

import pytest

from e2e.launcher.objects import assert_same_object, code, images
from harness.commands import run_passmill
from harness.guides import code_blocks, run_shell
from harness.places import PROGRAMS
from harness.projects import ARCHITECTURES, CMAKE, EXAMPLE, cmake_environment
from harness.requirements import require, require_cuda, require_rocm


@pytest.mark.parametrize("language", ["hip", "cuda"])
def test_the_guide_builds_a_project_as_clang_alone_does(folder, user, language):
    require(CMAKE.exists(), "CMake 4")
    require_cuda() if language == "cuda" else require_rocm()
    project = shutil.copytree(EXAMPLE, folder / "examples/cmake")
    with_ptx = ["--cuda-include-ptx=all"] * (language == "cuda")
    environment = (
        user | cmake_environment("-DONE_TYPE", *with_ptx) | {"CCACHE_DIR": str(folder / "ccache")}
    )
    environment["PATH"] = f"{PROGRAMS}:{environment['PATH']}"
    hip, cuda, chained = code_blocks("cmake.md", "sh")
    run_shell(hip if language == "hip" else cuda, folder, environment)

    def stats():
        return json.loads(run_passmill(user, "stats", "--json").stdout)

    assert stats()["launcher"] == {"served": 2, "local": {}}
    assert stats()["misses"] == 4
    build = folder / language
    ours = build / "CMakeFiles/kernels.dir/primitives.cu.o"
    assert [chip for chip in images(ours) if "ptx" not in chip] == ARCHITECTURES[language]
    shutil.copy(ours, folder / "ours.o")
    commands = subprocess.check_output(
        ["ninja", "-t", "commands", ours.relative_to(build)], cwd=build, text=True
    )
    run_shell(commands.removeprefix("passmill cc "), build, environment)
    assert_same_object(folder / "ours.o", ours)

    source = project / "saxpy.cu"
    before = code(build / "CMakeFiles/kernels.dir/saxpy.cu.o")
    source.write_text(source.read_text().replace("+ y[i]", "- y[i]"))
    run_shell(chained if language == "hip" else "cmake --build cuda", folder, environment)
    assert code(build / "CMakeFiles/kernels.dir/saxpy.cu.o") != before
    assert (stats()["misses"], stats()["launcher"]["local"]) == (6, {})

"""Building HIP and CUDA sources with the compilers and the headers that this machine has."""

import functools
import os
import re
import subprocess
from pathlib import Path

from harness.inputs import SOURCES
from harness.places import BUILD, LLVM, ROOT, cuda_folder, first_present, rocm_libraries

CLANG = LLVM / "clang++"
CMAKE = BUILD / "tools/cmake/bin/cmake"
MESON = BUILD / "tools/neighbours/bin/meson"
SCCACHE = BUILD / "tools/neighbours/bin/sccache"
EXAMPLE = ROOT / "examples/cmake"
ARCHITECTURES = {"hip": ["gfx90a", "gfx942"], "cuda": ["sm_80", "sm_90"]}


@functools.cache
def nvcc(version: int = 13) -> Path | None:
    """An nvcc of that major version, with the headers of Thrust and CUB."""
    for root in (Path("/usr/local/cuda"), BUILD / "tools/gpu-kit", BUILD / "tools/cuda12"):
        program = root / "bin/nvcc"
        if program.exists():
            answer = subprocess.check_output([program, "--version"], text=True)
            if re.search(rf"release {version}\.", answer):
                return program
    return None


def clang(version: int = 22) -> Path | None:
    """Clang 19 cannot drive the fatbinary of CUDA 13: give it `cuda_flags(12)`."""
    return first_present([Path(f"/usr/lib/llvm-{version}/bin/clang++")])


def hipcc() -> Path | None:
    """Debian's brings a Clang and device libraries of its own, and needs no `toolkit_flags`."""
    return first_present([Path("/usr/bin/hipcc"), Path("/opt/rocm/bin/hipcc")])


def cuda_flags(version: int = 13) -> list[str]:
    """With them, Clang finds the tools and all the headers of `nvcc(version)`."""
    root = (nvcc(version) or Path("/nonexistent/bin/nvcc")).parents[1]
    headers = first_present([root / "targets/x86_64-linux/include"]) or root / "include"
    folders = [f"-isystem{folder}" for folder in (headers, headers / "cccl") if folder.exists()]
    return [f"--cuda-path={root}", "-Wno-unknown-cuda-version", *folders]


def toolkit_flags(language: str) -> list[str]:
    if language == "cuda":
        return [f"--cuda-path={cuda_folder()}", "-Wno-unknown-cuda-version"]
    # Debian's HIP and rocPRIM use three names that Clang has dropped since.
    return [
        f"--rocm-device-lib-path={rocm_libraries()}",
        "-D__AMDGCN_WAVEFRONT_SIZE=64",
        "-D__llvm_amdgcn_rcp_f16=__builtin_amdgcn_rcph",
        "-D__llvm_amdgcn_rcp_2f16=",
    ]


def cmake_environment(*flags: str) -> dict[str, str]:
    """With it, CMake finds both compilers."""
    libraries = rocm_libraries() or Path("/")
    return {
        "PATH": f"{CMAKE.parent}:{os.environ['PATH']}",
        "HIPCXX": str(CLANG),
        "CUDACXX": str(CLANG),
        "HIPFLAGS": " ".join([*toolkit_flags("hip"), f"-include {SOURCES}/old_hip.h", *flags]),
        "CUDAFLAGS": " ".join([*toolkit_flags("cuda"), *flags]),
        "CMAKE_PREFIX_PATH": ":".join(map(str, list(libraries.parents)[1:3])),
    }

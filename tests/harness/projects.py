"""Building HIP and CUDA sources with the Clang and the headers that this machine has."""

import os
from pathlib import Path

from harness.inputs import SOURCES
from harness.places import BUILD, LLVM, ROOT, cuda_folder, rocm_libraries

CLANG = LLVM / "clang++"
CMAKE = BUILD / "tools/cmake/bin/cmake"
EXAMPLE = ROOT / "examples/cmake"
ARCHITECTURES = {"hip": ["gfx90a", "gfx942"], "cuda": ["sm_80", "sm_90"]}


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

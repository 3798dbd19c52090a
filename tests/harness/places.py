"""Where the build and the other tools are."""

import os
import shutil
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / "build"
# The sanitizer builds have programs of their own.
PROGRAMS = Path(os.environ.get("TEST_PROGRAMS", BUILD / "bin"))
# Before it is tuned.
LINKED_WORKER = BUILD / "compiler/linked/passmill-worker"
LLVM = Path("/usr/lib/llvm-22/bin")
READERS = BUILD / "tools/readers"
SHARED = ROOT.parent / "shared"


def first_present(candidates: list[Path]) -> Path | None:
    return next((path for path in candidates if path.exists()), None)


def rocm_libraries() -> Path | None:
    roots = [Path(os.environ.get("ROCM_PATH", "/opt/rocm")), BUILD / "share/passmill/rocm/lib"]
    marker = first_present([root / "amdgcn/bitcode/oclc_abi_version_600.bc" for root in roots])
    return marker.parent if marker else None


def cuda_folder() -> Path | None:
    roots = [os.environ.get("CUDA_PATH"), os.environ.get("CUDA_HOME")]
    roots += [str(BUILD / "share/passmill/cuda"), "/usr/local/cuda"]
    programs = [Path(root) / "bin/ptxas" for root in roots if root]
    ptxas = first_present([*programs, Path(shutil.which("ptxas") or "/nonexistent")])
    return ptxas.parents[1] if ptxas else None

"""Inputs named NAME.TARGET.{ll,bc}: made by Clang from tests/sources."""

import fcntl
import subprocess
from pathlib import Path

from harness.places import BUILD, LLVM, ROOT

SOURCES = ROOT / "tests/sources"

# The input's name, its source, and flags for the front end.
_MADE = [
    ("cuda_histogram.sm_80", "histogram.cu", []),
    ("cuda_math.sm_80", "math.cu", []),
    ("cuda_math_g.sm_90", "math.cu", ["-gline-tables-only"]),
    ("cuda_matmul.sm_80", "matmul.cu", []),
    ("cuda_printf.sm_80", "printf.cu", []),
    ("cuda_saxpy.sm_80", "saxpy.cu", []),
    ("cuda_templates.sm_80", "templates.cu", []),
    ("cuda_templates_edited.sm_80", "templates.cu", ["-DEDITED"]),
    ("hip_globals.gfx942", "globals.cu", []),
    ("hip_math.gfx1100", "math.cu", []),
    ("hip_math_g.gfx90a", "math.cu", ["-g"]),
    ("hip_matmul.gfx942", "matmul.cu", []),
    ("hip_printf.gfx942", "printf.cu", []),
    ("hip_saxpy.gfx942", "saxpy.cu", []),
    ("hip_templates.gfx942", "templates.cu", []),
    ("hip_templates_edited.gfx942", "templates.cu", ["-DEDITED"]),
    ("hlsl_saxpy.vulkan", "saxpy.hlsl", []),
    ("opencl_kernels.gfx90a", "kernels.cl", []),
    ("opencl_kernels.opencl", "kernels.cl", []),
]
NAMES = [name for name, _, _ in _MADE]


def target_of(module: Path) -> str:
    return module.stem.rpartition(".")[2]


def flags_for(module: Path) -> list[str]:
    """The passmill flags for the work that the module's front end would have LLVM do."""
    nvidia = target_of(module).startswith("sm_")
    if not module.name.startswith("triton_"):
        return ["--fp-contract=fast"] if nvidia else []
    flags = ["--codegen-only", "--fp-contract=fast"]
    if nvidia:
        flags += ["--backend-option=nvptx-short-ptr", "--backend-option=nvptx-mad-wide-opt"]
    return flags


def modules_in(folder: Path) -> list[Path]:
    return sorted(path for path in folder.glob("*.*.*") if path.suffix in (".ll", ".bc"))


def run_front_end(source: Path, target: str, output: Path, *flags: str) -> Path:
    """Writes unoptimized IR, with no device library linked."""
    if source.suffix == ".hlsl":
        language = ["-target", "spirv1.6-unknown-vulkan1.3-compute", f"-I{SOURCES}"]
    elif source.suffix == ".cl" and target == "opencl":
        language = ["-target", "spirv64"]
    elif source.suffix == ".cl":
        language = ["-target", "amdgcn-amd-amdhsa", f"-mcpu={target}", "-nogpulib"]
    else:
        language = ["-x", "hip" if target.startswith("gfx") else "cuda", "-std=c++17", "-fdeclspec"]
        language += ["--offload-device-only", f"--offload-arch={target}", "-nogpuinc", "-nogpulib"]
        language += ["--no-gpu-bundle-output", f"-I{SOURCES}", "-w"]
    form = "-S" if output.suffix == ".ll" else "-c"
    unoptimized = ["-O3", "-Xclang", "-disable-llvm-passes", "-emit-llvm", form]
    subprocess.run(
        [LLVM / "clang", *language, *unoptimized, *flags, source.name, "-o", output],
        cwd=source.parent,
        check=True,
    )
    return output


def own_inputs() -> Path:
    """The folder of the project's own inputs, which are made if they are missing or old."""
    folder = BUILD / "inputs"
    folder.mkdir(exist_ok=True)
    newest = max(path.stat().st_mtime for path in [*SOURCES.iterdir(), Path(__file__)])
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        for name, source, flags in _MADE:
            module = folder / f"{name}.bc"
            if not module.exists() or module.stat().st_mtime < newest:
                run_front_end(SOURCES / source, target_of(module), module, *flags)
    return folder

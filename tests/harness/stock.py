"""The baseline: the same work with LLVM's own programs, one after another."""

import os
import shlex
from pathlib import Path

from harness.inputs import target_of
from harness.places import LLVM, cuda_folder, rocm_libraries


def amd_steps(module: Path, chip: str, out: str) -> list[str]:
    steps = []
    source = shlex.quote(str(module))
    contract = "-fp-contract=fast"
    if not module.name.startswith("triton_"):
        names = ["opencl"] if "opencl" in module.name else []
        names += ["ocml", "ockl", "oclc_daz_opt_off", "oclc_unsafe_math_off"]
        names += ["oclc_finite_only_off", "oclc_correctly_rounded_sqrt_on"]
        names += ["oclc_wavefrontsize64_" + ("off" if len(chip) == len("gfx1100") else "on")]
        names += ["oclc_isa_version_" + chip.removeprefix("gfx"), "oclc_abi_version_600"]
        libraries = shlex.join(f"{rocm_libraries()}/{name}.bc" for name in names)
        steps += [
            f"llvm-link --suppress-warnings --only-needed --internalize {source} {libraries}"
            f" -o {out}.linked.bc",
            f"opt -O3 -mcpu={chip} -amdgpu-internalize-symbols {out}.linked.bc -o {out}.opt.bc",
        ]
        source, contract = f"{out}.opt.bc", ""
    return [
        *steps,
        f"llc -O3 -mcpu={chip} {contract} -relocation-model=pic -filetype=obj {source} -o {out}.o",
        f"ld.lld -shared --no-undefined {out}.o -o {out}",
    ]


def nvidia_steps(module: Path, chip: str, out: str) -> list[str]:
    source = shlex.quote(str(module))
    llc = f"llc -O3 -mtriple=nvptx64-nvidia-cuda -mcpu={chip} -mattr=+ptx88 -fp-contract=fast"
    if module.name.startswith("triton_"):
        return [
            f"{llc} -nvptx-mad-wide-opt -nvptx-short-ptr {source} -o {out}.ptx",
            f"sed -i 's/^\\(.target .*\\), debug/\\1/' {out}.ptx",
            f"ptxas -lineinfo --gpu-name {chip} {out}.ptx -o {out}",
        ]
    libdevice = shlex.quote(f"{cuda_folder()}/nvvm/libdevice/libdevice.10.bc")
    return [
        f"llvm-link --suppress-warnings --only-needed --internalize {source} {libdevice}"
        f" -o {out}.linked.bc",
        f"opt -O3 -mcpu={chip} {out}.linked.bc -o {out}.opt.bc",
        f"{llc} {out}.opt.bc -o {out}.ptx",
        f"ptxas -O3 --gpu-name {chip} {out}.ptx -o {out}",
    ]


def spirv_steps(module: Path, target: str, out: str) -> list[str]:
    triple = "-mtriple=spirv64v1.2" if target == "opencl" else ""
    return [
        f"opt -O3 {shlex.quote(str(module))} -o {out}.opt.bc",
        f"llc {triple} -filetype=obj {out}.opt.bc -o {out}",
        f"spirv-val --target-env {'opencl2.2' if target == 'opencl' else 'vulkan1.3'} {out}",
    ]


def stock_command(module: Path, output: Path) -> list[str]:
    """A folder of inputs may bring its own baseline, as `stock.sh INPUT OUTPUT`."""
    if (script := module.parent / "stock.sh").exists():
        return [str(script), str(module), str(output)]
    target = target_of(module)
    steps = (
        amd_steps
        if target.startswith("gfx")
        else nvidia_steps
        if target.startswith("sm_")
        else spirv_steps
    )
    return ["bash", "-ec", "\n".join(steps(module, target, shlex.quote(str(output))))]


def stock_environment() -> dict[str, str]:
    return os.environ | {
        "PATH": f"{LLVM}:{cuda_folder()}/bin:{os.environ['PATH']}",
        "ROCM_BC": str(rocm_libraries()),
        "CUDA_PATH": str(cuda_folder()),
    }

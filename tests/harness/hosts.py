"""The example hosts."""

import functools
import subprocess
from pathlib import Path

from harness.places import LLVM

# Mesa's Vulkan on the CPU, whatever GPU the machine has.
LAVAPIPE = {
    "VK_ICD_FILENAMES": ":".join(map(str, Path("/usr/share/vulkan/icd.d").glob("lvp_icd*.json"))),
    "MESA_SHADER_CACHE_DISABLE": "true",
}
# Lavapipe rounds doubles wrongly unless a subgroup's fit in one register. Eight need AVX-512.
FOUR_LANES = ("LP_NATIVE_VECTOR_WIDTH", "128")


@functools.cache
def installed_gpu(prefix: str) -> str | None:
    """The target of this machine's GPU, if it starts so."""
    found = subprocess.run([LLVM / "offload-arch"], capture_output=True, text=True, check=False)
    return next((target for target in found.stdout.split() if target.startswith(prefix)), None)

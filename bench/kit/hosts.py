"""The example hosts."""

from pathlib import Path

# Mesa's Vulkan on the CPU, whatever GPU the machine has.
LAVAPIPE = {
    "VK_ICD_FILENAMES": ":".join(map(str, Path("/usr/share/vulkan/icd.d").glob("lvp_icd*.json"))),
    "MESA_SHADER_CACHE_DISABLE": "true",
}

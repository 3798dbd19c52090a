"""What a test needs of the machine. Without it the test is skipped, or in CI fails."""

import os
import subprocess

import pytest

from harness.places import READERS, cuda_folder, rocm_libraries


def require(present, what):
    if not present:
        stop = pytest.fail if os.environ.get("CI") else pytest.skip
        stop(f"{what} is missing; scripts/setup --full installs it where micromamba exists")
    return present


def require_cuda():
    return require(cuda_folder(), "ptxas")


def require_rocm():
    return require(rocm_libraries(), "ROCm's device libraries")


def require_reader(path):
    return require((READERS / path).exists() and READERS / path, path)


def unshared(*flags):
    """A prefix that runs a command in new namespaces."""
    prefix = ["unshare", *flags]
    if subprocess.run([*prefix, "true"], capture_output=True).returncode != 0:
        pytest.skip(f"{' '.join(prefix)} is not allowed here")
    return prefix


def require_tools_for(target):
    if target.startswith("sm_"):
        require_cuda()

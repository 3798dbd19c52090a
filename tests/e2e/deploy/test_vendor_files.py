"""The script that fetches the image's CUDA versions, and the daemon's use of them."""

import shutil
import subprocess

import pytest

from e2e.deploy.deployed import running
from harness.callers import Caller
from harness.commands import output
from harness.daemon import wait_for
from harness.modules import NVIDIA_SAXPY
from harness.places import BUILD, PROGRAMS, ROOT
from harness.requirements import require, require_cuda
from harness.tools import launch, places_of

FETCH = ROOT / "deploy/container/fetch-vendor-files"


@pytest.mark.parametrize(
    ("accepted", "versions", "cause"),
    [
        ("true", "", "ACCEPT_CUDA_EULA is yes or no, not 'true'"),
        ("no", "13.0", "CUDA_VERSIONS needs ACCEPT_CUDA_EULA=yes"),
        ("yes", "13.0, 12", "not '12'"),
        ("yes", "13.0\r\n../12.6", "not '../12.6'"),
    ],
)
def test_a_bad_argument_is_refused_before_anything_is_fetched(folder, accepted, versions, cause):
    done = subprocess.run([FETCH, folder, accepted, versions], capture_output=True, text=True)
    assert done.returncode == 2 and cause in done.stderr
    assert not any(folder.iterdir())


def installed_daemon(prefix, *flags):
    """Runs one whose share/passmill is under `prefix`."""
    (prefix / "bin").mkdir()
    shutil.copy(PROGRAMS / "passmilld", prefix / "bin")
    (prefix / "bin/passmill-worker").symlink_to(PROGRAMS / "passmill-worker")
    command = [prefix / "bin/passmilld", "--listen", f"unix:{prefix}/socket", *flags]
    return running(prefix / "log", *command, "--cache-dir", prefix / "cache", "--workers=1")


def test_installed_toolchains_are_registered_beside_the_named_ones(folder):
    installed, named = folder / "share/passmill/toolchains/cuda-13.0/bin", folder / "named/bin"
    for place in (installed, named):
        place.mkdir(parents=True)
        (place / "ptxas").symlink_to(require_cuda() / "bin/ptxas")
    with installed_daemon(folder, "--toolchain", named.parent):
        wait_for((folder / "socket").exists)
    assert all(f'"{place}/ptxas"' in (folder / "log").read_text() for place in (installed, named))


@pytest.mark.full
def test_each_version_runs_builds_and_the_first_assembles_modules(folder, monkeypatch):
    require(shutil.which("micromamba"), "micromamba")
    output(FETCH, folder / "share/passmill", "yes", "12.6, 13.0")
    for version in ("12.6", "13.0"):
        assert any((folder / f"share/passmill/toolchains/cuda-{version}/licenses").iterdir())
    for name in ("CUDA_PATH", "CUDA_HOME"):
        monkeypatch.delenv(name, raising=False)
    (folder / "k.cu").write_text("__global__ void k(int* p) { *p = 1; }\n")
    with installed_daemon(folder):
        wait_for((folder / "socket").exists)
        caller = Caller(folder, f"unix:{folder}/socket")
        assert "needs driver 525" in caller.run("compile", NVIDIA_SAXPY, "-tsm_80", "-v").stdout
        for cuda in ("cuda12", "gpu-kit"):
            nvcc = [BUILD / "tools" / cuda / "bin/nvcc", "-ccbin", "g++", "-arch=sm_80"]
            report = launch(caller, *nvcc, "-c", "k.cu")
            assert places_of(report, "cicc", "ptxas") == {"service"}

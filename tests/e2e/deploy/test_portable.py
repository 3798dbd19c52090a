"""The relocatable archive and the wheel, on a machine that has only glibc 2.28."""

import json
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from e2e.clients.pythons import conda_python
from harness.binaries import sections
from harness.commands import output
from harness.daemon import clean_environment, wait_for
from harness.fleet import Redis, free_port
from harness.modules import AMD_SAXPY, EXAMPLES, NVIDIA_SAXPY, OPENCL_SAXPY
from harness.old_host import OldHost, newest_glibc_of, old_kernel, old_sysroot
from harness.places import BUILD, LLVM, ROOT
from harness.requirements import require, require_cuda, require_rocm
from harness.s3 import KEYS, S3, WEED
from harness.tools import HIP

ELF, SPIRV, PTX = b"\x7fELF", b"\x03\x02\x23\x07", b"//"
PLACE = Path("/opt/our tools/passmill")
PROGRAMS = ["passmill", "passmill-cc", "passmill-worker", "passmilld"]


def make_packages(folder, *flags):
    old_sysroot(), require_rocm(), require(shutil.which("patchelf"), "patchelf")
    printed = output(sys.executable, ROOT / "deploy/portable", BUILD, folder / "made", *flags)
    return map(Path, printed.splitlines())


def check_contents(tree):
    assert sorted(path.name for path in (tree / "bin").iterdir()) == PROGRAMS
    assert newest_glibc_of(*tree.glob("bin/*"), *tree.glob("libexec/passmill/*")) <= (2, 28)
    assert ".bolt.org.text" in sections(tree / "bin/passmill-worker")
    licences = tree / "share/doc/passmill-licenses"
    compiled_in, carried = (
        ("llvm-22-dev", "libxxhash-dev"),
        ("libseccomp2", "libgcc-s1", "libcurl4"),
    )
    for name in (*compiled_in, *carried, "common-licenses/LGPL-2.1"):
        assert (licences / name).read_text()
    assert "libseccomp2 libseccomp=" in (licences / "README").read_text()
    assert any((tree / "share/passmill/rocm/licenses").iterdir())
    assert not any(tree.rglob("ptxas"))


def compiled(host, module, target, *flags, **variables):
    shutil.copy(module, host.home)
    host.output(
        "/bin/passmill", "compile", module.name, "-t", target, "-o", "out", *flags, **variables
    )
    return (host.home / "out").read_bytes()


def check_main_job(host, inputs):
    mlir = EXAMPLES / "mlir/fuse-chain.mlir"
    for module, target, start in [
        (inputs / "hip_math.gfx1100.bc", "gfx1100", ELF),
        (NVIDIA_SAXPY, "sm_90", PTX),
        (OPENCL_SAXPY, "opencl", SPIRV),
        (mlir, "gfx942", ELF),
        (mlir, "sm_90", PTX),
        (mlir, "vulkan", SPIRV),
    ]:
        assert compiled(host, module, target, *["--emit=asm"] * (start == PTX)).startswith(start)


def check_the_library_path_is_ignored(host):
    """conda and environment modules set it, and have libraries of the same names."""
    (host.home / "libstdc++.so.6").write_text("Not a library.\n" * 100)
    assert compiled(host, AMD_SAXPY, "gfx90a", LD_LIBRARY_PATH=str(host.home)).startswith(ELF)


def check_cubins(host):
    """ptxas needs the machine's libgcc, and does not get the archive's."""
    (host.root / "cuda/bin").mkdir(parents=True)
    shutil.copy(require_cuda() / "bin/ptxas", host.root / "cuda/bin")
    shutil.copy(BUILD / "tools/gpu-kit/lib/libgcc_s.so.1", host.root / "lib64")
    assert compiled(host, NVIDIA_SAXPY, "sm_90", CUDA_PATH="/cuda").startswith(ELF)


def check_old_kernel(host):
    command = ["/bin/passmill", "compile", NVIDIA_SAXPY.name, "-tsm_80", "-o", "old.cubin"]
    with old_kernel(host.home) as calls:
        options = host.options(CUDA_PATH="/cuda") | {"pass_fds": [calls.fileno()]}
        output(*host.command("--seccomp", calls.fileno(), *command), **options)
        calls.seek(0)
        doctor = host.command("--seccomp", calls.fileno(), "/bin/passmill", "doctor")
        found = subprocess.run(doctor, capture_output=True, text=True, **options).stdout
    assert re.search(r"(?i)ok +sandbox +.*namespaces", found), found
    assert (host.home / "old.cubin").read_bytes().startswith(ELF)


def check_explicit_daemon(host, *flags, **variables):
    address, log = f"unix:{host.home}/socket", host.home / "log"
    command = host.command(PLACE / "bin/passmilld", "--listen", address, "--log-file", log, *flags)
    with subprocess.Popen(command, **host.options(**variables)) as daemon:
        try:
            wait_for(lambda: (host.home / "socket").exists() or daemon.poll() is not None)
            assert compiled(host, AMD_SAXPY, "gfx1100", "--server", address).startswith(ELF)
            host.output("/bin/passmill", "stop", "--server", address)
            assert daemon.wait(60) == 0
        finally:
            daemon.kill()


def check_shared_cache(host, folder):
    """Both servers by name and with TLS, trusted by the CAs where RHEL keeps them."""
    require(WEED.exists(), "SeaweedFS")
    folder.mkdir()
    with S3(folder) as s3:
        s3.ask("PUT", "builds")
        port, (certificate, key) = free_port(), s3.authority.issue("redis")
        tls = ["--tls-port", port, "--tls-cert-file", certificate, "--tls-key-file", key]
        (host.root / "etc/pki/tls/certs").mkdir(parents=True)
        shutil.copy(s3.authority.certificate, host.root / "etc/pki/tls/certs/ca-bundle.crt")
        (host.root / "etc/hosts").write_text("127.0.0.1 localhost\n")
        (host.root / "etc/nsswitch.conf").write_text("hosts: files\n")
        (host.home / ".aws").mkdir()
        (host.home / ".aws/credentials").write_text(
            f"[default]\naws_access_key_id = writer\naws_secret_access_key = {KEYS['writer']}\n"
        )
        with Redis(folder, *tls, "--tls-auth-clients", "no") as redis:
            flags = ["--shared-cache", f"rediss://localhost:{port},s3://builds"]
            for name in ("password", "secret"):
                flags += [f"--shared-cache-{name}-file", shutil.copy(folder / name, host.home)]
            flags += ["--shared-cache-timeout=10", "--cache-size=0"]
            endpoint = f"https://localhost:{s3.tls_port}"
            check_explicit_daemon(host, *flags, AWS_ENDPOINT_URL=endpoint)
            assert "shared cache fault" not in (host.home / "log").read_text()
            assert len(redis.names()) == len(s3.objects("builds")) == 1


def check_archive(archive, folder, inputs):
    output("tar", "-xzf", archive, "-C", folder)
    [tree] = folder.glob("passmill-*")
    check_contents(tree)
    host = OldHost(folder)
    host.mounts[PLACE] = tree
    (host.root / "bin").mkdir()
    (host.root / "bin/passmill").symlink_to(PLACE / "bin/passmill")
    # Every function of every library is there, and not only those that a compile calls.
    host.output(PLACE / "bin/passmilld", "--version", LD_BIND_NOW="1")
    check_main_job(host, inputs)
    check_the_library_path_is_ignored(host)
    check_explicit_daemon(host)
    check_shared_cache(host, folder / "servers")
    check_cubins(host)
    check_old_kernel(host)


COMPILE = """
import passmill, pathlib
[result] = passmill.compile(pathlib.Path("hip_math.gfx1100.bc"))
print(result.output[:4], result.cached)
"""


def check_wheel(wheel, folder, inputs, user):
    assert wheel.name.endswith("-py3-none-manylinux_2_28_x86_64.whl")
    python = conda_python()
    venv, target = folder / "venv", folder / "target"
    # It sees conda's grpcio and protobuf, since the tests have no index.
    output(python, "-m", "venv", "--system-site-packages", "--without-pip", venv)
    pip = [venv / "bin/python", "-m", "pip", "install", "--no-index", wheel]
    output(*pip, env=clean_environment())
    output(*pip, "--no-deps", "--target", target, env=clean_environment())
    assert all((venv / "bin" / name).read_bytes().startswith(ELF) for name in PROGRAMS)

    host = OldHost(folder)
    # The checkout, where this Python is, may be closed to other users.
    host.extra = {}
    host.mounts = {place: place for place in (python.parents[1], venv, target)}
    shutil.copy(inputs / "hip_math.gfx1100.bc", host.home)
    assert host.output(venv / "bin/python", "-c", COMPILE) == "b'\\x7fELF' False\n"
    assert host.output(python, "-c", COMPILE, PYTHONPATH=str(target)) == "b'\\x7fELF' True\n"
    check_launcher(venv, folder, user)


def check_launcher(venv, folder, user):
    """A link to the copy is known for one, and does not start a second launcher."""
    (folder / "links").mkdir()
    (folder / "links/clang++").symlink_to(venv / "bin/passmill-cc")
    (folder / "empty.hip").write_text("")
    environment = user | {"PATH": f"{folder}/links:{venv}/bin:{LLVM}:{user['PATH']}"}
    environment["PASSMILL_REPORT"] = str(folder / "report")
    try:
        for start in (["passmill", "cc", "clang++"], ["passmill-cc", "clang++"], ["clang++"]):
            output(*start, *HIP, "-c", "empty.hip", cwd=folder, env=environment)
    finally:
        output("passmill", "stop", env=environment)
    reports = map(json.loads, (folder / "report").read_text().splitlines())
    assert [report["outcome"] for report in reports] == ["compiled", "hit", "hit"]


# One test, because each process that runs one would make the packages anew.
def test_the_archive_and_the_wheel_need_only_an_old_glibc(folder, inputs, user):
    archive, wheel = make_packages(folder, "--quick")
    folder.chmod(0o755)
    for name in ("archive", "wheel"):
        (folder / name).mkdir()
    check_archive(archive, folder / "archive", inputs)
    check_wheel(wheel, folder / "wheel", inputs, user)


@pytest.mark.full
def test_the_wheel_is_within_the_usual_limit_of_an_index(folder):
    _, wheel = make_packages(folder)
    with zipfile.ZipFile(wheel) as contents:
        assert contents.testzip() is None
    assert wheel.stat().st_size < 100 << 20

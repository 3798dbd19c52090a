"""The Dockerfile, built and run by buildah, in a network that has nothing but loopback."""

import json
import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from e2e.deploy.deployed import compose_services, mounts_of, moved, place, running
from harness.callers import Caller
from harness.commands import output
from harness.daemon import children_of, wait_for
from harness.fleet import Redis
from harness.modules import EXAMPLES
from harness.places import BUILD, ROOT
from harness.requirements import require, require_cuda
from harness.tools import launch, places_of

pytestmark = pytest.mark.full

STORE = BUILD / "container"
BUILDAH = ["buildah", f"--root={STORE}/images", f"--runroot={STORE}/run", "--storage-driver=vfs"]
WITH_CUDA = ["--build-arg=ACCEPT_CUDA_EULA=yes", "--build-arg=CUDA_VERSIONS=12.6 13.0"]
ELF, SPIRV = b"\x7fELF", b"\x03\x02\x23\x07"


class Container:
    def __init__(self, name, network):
        self.name, self.network = name, network

    def command(self, *command, mounts=None, flags=()):
        volumes = [f"--volume={source}:{target}" for target, source in (mounts or {}).items()]
        options = ["--isolation=chroot", "--cap-drop=ALL", *volumes, *flags]
        return list(map(str, [*self.network, *BUILDAH, "run", *options, self.name, "--", *command]))

    def run(self, *command, **options):
        return subprocess.run(self.command(*command, **options), capture_output=True, text=True)


@pytest.fixture
def network(folder):
    """What to put before a command, for it to run in that network."""
    log = folder / "network.log"
    script = "ip link set lo up && echo up && exec sleep infinity"
    with running(log, "unshare", "--net", "sh", "-c", script) as holder:
        wait_for(lambda: log.read_text() == "up\n")
        yield ["nsenter", f"--net=/proc/{holder.pid}/ns/net"]


@pytest.fixture
def build(request):
    """Returns a container of the image, and the image's configuration."""
    require(os.geteuid() == 0, "root")
    require(shutil.which("buildah") and shutil.which("micromamba"), "buildah or micromamba")

    def build_image(name, *arguments):
        output(ROOT / "scripts/image", name, *arguments)
        container = output(
            *BUILDAH, "from", "--pull-never", "--add-host=redis:127.0.0.1", name
        ).strip()
        request.addfinalizer(lambda: output(*BUILDAH, "rm", container))
        config = json.loads(output(*BUILDAH, "inspect", "--type=image", name))["Docker"]["config"]
        return Container(container, request.getfixturevalue("network")), config

    return build_image


@pytest.fixture
def work(folder, inputs):
    (work := folder / "work").mkdir()
    work.chmod(0o777)
    for name in ("hip_math.gfx1100.bc", "cuda_math.sm_80.bc"):
        shutil.copy(inputs / name, work)
    shutil.copy(EXAMPLES / "saxpy.opencl.ll", work)
    return work


def descendants(pid):
    return [found for child in children_of(pid) for found in (child, *descendants(child))]


def test_the_compose_files_daemon_compiles_for_every_vendor(build, work, folder):
    container, config = build("passmill", *WITH_CUDA)
    services = compose_services()
    mounts = {name: mounts_of(service, folder / "volumes") for name, service in services.items()}
    # Docker gives a new volume the owner of the image's folder.
    os.chown(mounts["passmill"]["/var/cache/passmill"], *map(int, config["User"].split(":")))

    def secrets(*arguments):
        service = services["secrets"]
        options = {"mounts": mounts["secrets"], "flags": [f"--user={service['user']}"]}
        return output(*container.command(*service["entrypoint"], *arguments, **options)).strip()

    def is_healthy():
        return container.run(*config["Healthcheck"]["Test"][1:]).returncode == 0

    refused = container.run(*config["Entrypoint"])
    assert refused.returncode != 0 and "--tls-cert" in refused.stderr
    assert not is_healthy()

    secrets()
    (work / "ca.crt").write_text(secrets("ca"))
    variables = ["SERVER=localhost:7455", "SERVER_CA=ca.crt", f"TOKEN={secrets('token')}"]
    flags = ["--workingdir=/work", *(f"--env=PASSMILL_{variable}" for variable in variables)]
    client = container.command("passmill", mounts={"/work": work}, flags=flags)

    store = moved(services["redis"]["command"], place(mounts["redis"], folder / "redis"))
    daemon = [*config["Entrypoint"], *services["passmill"]["command"]]
    daemon = container.command(*daemon, mounts=mounts["passmill"])
    with (
        Redis(folder, command=[*container.network, *store], port=6379),
        running(folder / "daemon.log", *daemon) as process,
    ):
        wait_for(is_healthy)
        inside = {pid: Path(f"/proc/{pid}/status").read_text() for pid in descendants(process.pid)}
        (init,) = (pid for pid, status in inside.items() if "Name:\ttini" in status)
        try:
            # The container's own seccomp profile is on, and a worker adds the sandbox to it.
            assert "Uid:\t10001" in inside[init] and "Seccomp:\t2" in inside[init]
            for module, target, magic in [
                ("hip_math.gfx1100.bc", "gfx1100", ELF),
                ("cuda_math.sm_80.bc", "sm_80", ELF),
                ("saxpy.opencl.ll", "opencl", SPIRV),
            ]:
                for cached in (False, True):
                    printed = output(
                        *client, "compile", module, "-t", target, "-o", target, "--json"
                    )
                    assert json.loads(printed)["results"][0]["cached"] == cached
                    assert (work / target).read_bytes().startswith(magic)
        finally:
            os.kill(init, signal.SIGTERM)
        assert process.wait(60) == 0
        password = (mounts["passmill"]["/etc/passmill"] / "redis-password").read_text().strip()
        assert int(output(*container.network, "redis-cli", "-a", password, "dbsize")) >= 3
    assert any(mounts["passmill"]["/var/cache/passmill"].iterdir())


def test_each_cuda_version_is_a_toolchain_and_the_first_makes_cubins(build, work):
    container, _ = build("passmill", *WITH_CUDA)
    script = """
        passmilld --listen=unix:/tmp/socket --metrics-listen '' 2>/work/daemon.log &
        until [ -e /tmp/socket ] || ! kill -0 $!; do sleep 0.1; done
        export PASSMILL_SERVER=unix:/tmp/socket
        passmill compile /work/cuda_math.sm_80.bc -o /work/out -v && passmill stop && wait
    """
    printed = output(*container.command("sh", "-c", script, mounts={"/work": work}))
    assert "needs driver 525" in printed
    log = (work / "daemon.log").read_text()
    for version in ("12.6", "13.0"):
        assert f"cuda-{version}/bin/ptxas" in log and f"cuda-{version}/nvvm/bin/cicc" in log
    assert "tool left out" not in log


def test_without_nvidias_licence_ptxas_comes_from_a_mount(build, work):
    container, _ = build("passmill-free")
    assert not output(
        *container.command("find", "/usr", "-name", "ptxas", "-o", "-name", "libdevice*")
    )
    script = "passmill compile /work/cuda_math.sm_80.bc -o /work/out; status=$?; passmill stop; exit $status"
    missing = container.run("sh", "-c", script, mounts={"/work": work})
    assert missing.returncode == 1 and "CUDA" in missing.stderr
    mounts = {"/work": work, "/usr/local/cuda": f"{require_cuda().resolve()}"}
    output(*container.command("sh", "-c", script, mounts=mounts))
    assert (work / "out").read_bytes().startswith(ELF)


def test_the_tools_of_mounted_toolchains_run_in_the_image(build, work):
    container, _ = build("passmill-free")
    mounts = {"/work": work, "/toolchains/cuda": require_cuda().resolve()}
    mounts["/toolchains/other-cuda"] = (BUILD / "tools/gpu-kit").resolve()
    (work / "k.cu").write_text("__global__ void k(int* p) { *p = 1; }\n")
    # The image has no host compiler, so the launcher runs outside it, and reaches it by a socket.
    flags = ["--listen=unix:/work/socket", "--metrics-listen", "", "--cache-dir=/tmp/cache"]
    flags += ["--toolchain=/toolchains/cuda", "--toolchain=/toolchains/other-cuda"]
    with running(
        work / "daemon.log", *container.command("passmilld", *flags, mounts=mounts)
    ) as process:
        wait_for(lambda: '"listening"' in (work / "daemon.log").read_text())
        try:
            caller = Caller(work, f"unix:{work}/socket")
            report = launch(caller, require_cuda() / "bin/nvcc", "-arch=sm_80", "-c", "k.cu")
        finally:
            for pid in descendants(process.pid):
                if Path(f"/proc/{pid}/comm").read_text() == "passmilld\n":
                    os.kill(pid, signal.SIGTERM)
                    break
        assert process.wait(60) == 0
    assert places_of(report, "cicc", "ptxas") == {"service"}
    assert (work / "daemon.log").read_text().count('"event":"tool"') == 4

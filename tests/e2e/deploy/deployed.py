"""What deploy/ describes, run as plain processes: a folder stands for the container's files."""

import contextlib
import json
import re
import subprocess
from pathlib import Path

from harness.commands import output, run_passmill
from harness.daemon import Daemon, clean_environment
from harness.modules import AMD_SAXPY
from harness.places import BUILD, ROOT
from harness.requirements import require

CHART = ROOT / "deploy/helm/passmill"
COMPOSE = ROOT / "deploy/compose"
ALERTS = CHART / "files/alerts.yaml"
DASHBOARD = CHART / "files/dashboard.json"


def tool(name, environment="deploy"):
    path = BUILD / "tools" / environment / "bin" / name
    return require(path.exists() and path, name)


@contextlib.contextmanager
def running(log, *command):
    with log.open("wb") as sink:
        process = subprocess.Popen(
            list(map(str, command)), stdin=subprocess.DEVNULL, stdout=sink, stderr=sink
        )
    try:
        yield process
    finally:
        process.kill()
        process.wait()


def compose_services(**variables):
    """As Compose itself reads them."""
    command = [tool("docker-compose"), "-f", COMPOSE / "compose.yaml", "config", "--format=json"]
    return json.loads(output(*command, env=variables))["services"]


def mounts_of(service, volumes):
    """The folder or file here for each path in the container. `volumes` holds the named ones."""
    mounts = {}
    for mount in service["volumes"]:
        source = volumes / mount["source"]
        if mount["type"] == "volume":
            source.mkdir(parents=True, exist_ok=True)
        mounts[mount["target"]] = source
    return mounts


def place(mounts, root):
    for target, source in mounts.items():
        link = root / Path(target).relative_to("/")
        link.parent.mkdir(parents=True, exist_ok=True)
        if not link.exists():
            link.symlink_to(source)
    return root


def moved(arguments, root):
    """With the container's paths under `root`, and its ports on loopback."""
    paths = (re.sub(r"(^|=)/", rf"\1{root}/", argument) for argument in arguments)
    return [re.sub(r"=0\.0\.0\.0:\d+$", "=127.0.0.1:0", argument) for argument in paths]


def daemon_in(root, arguments):
    return Daemon(root, *moved(arguments, root))


def compile_through(daemon, **variables):
    """The client's exit status, and its result. The variables are the client's, after PASSMILL_."""
    environment = {f"PASSMILL_{name}": str(value) for name, value in variables.items()}
    done = run_passmill(
        clean_environment() | environment | {"PASSMILL_CACHE_DIR": str(daemon.folder / "client")},
        *["compile", AMD_SAXPY, "-t", "gfx942", "-o", daemon.folder / "out", "--json"],
        *["--server", "localhost:" + daemon.address.rpartition(":")[2]],
    )
    return done.returncode, done.returncode == 0 and json.loads(done.stdout)["results"][0]

"""Running a compile command plainly and under each cache, and counting all that it costs."""

import contextlib
import json
import os
import socket
import struct
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from harness.commands import output, run_passmill
from harness.daemon import clean_environment
from harness.places import PROGRAMS
from harness.projects import SCCACHE
from harness.sccache import Sccache
from measure import cpu_seconds_of_tree

# A server may go on storing a result, or replacing a worker, after it has answered.
SETTLE_SECONDS = 0.1


class CompileError(Exception):
    pass


@dataclass(frozen=True)
class Cost:
    wall: float = 0
    # CPU seconds of the command and its children.
    client: float = 0
    # Of the cache's server and its children.
    server: float = 0

    @property
    def cpu(self) -> float:
        return self.client + self.server

    def __add__(self, other: "Cost") -> "Cost":
        return Cost(self.wall + other.wall, self.client + other.client, self.server + other.server)


@dataclass
class Way:
    """One way to run a compiler."""

    name: str
    prefix: Sequence[object] = ()
    environment: dict[str, str] = field(default_factory=dict)
    server: int | None = None

    def run(self, command: Sequence[object], folder: Path, **variables: str) -> Cost:
        words = [str(word) for word in (*self.prefix, *command)]
        own = {k: v for k, v in clean_environment().items() if "CCACHE_" not in k}
        environment = own | self.environment | variables | {"PWD": str(folder)}
        before = self._server_seconds()
        with tempfile.TemporaryFile() as messages:
            start = time.perf_counter()
            process = subprocess.Popen(
                words, cwd=folder, env=environment, stdout=messages, stderr=messages
            )
            _, process.returncode, usage = os.wait4(process.pid, 0)
            wall = time.perf_counter() - start
            if process.returncode != 0:
                messages.seek(0)
                printed = messages.read().decode(errors="replace")[-3000:]
                raise CompileError(f"this failed in {folder}: {' '.join(words)}\n{printed}")
        if self.server:
            time.sleep(SETTLE_SECONDS)
        return Cost(wall, usage.ru_utime + usage.ru_stime, self._server_seconds() - before)

    def last_report(self) -> dict[str, Any]:
        lines = Path(self.environment["PASSMILL_REPORT"]).read_text().splitlines()
        report: dict[str, Any] = json.loads(lines[-1])
        return report

    def _server_seconds(self) -> float:
        return cpu_seconds_of_tree(self.server) if self.server else 0


def launcher(folder: Path, **variables: str) -> Way:
    folder.mkdir(parents=True)
    places = {
        "PASSMILL_CACHE_DIR": folder / "cache",
        "PASSMILL_REPORT": folder / "report",
        "XDG_RUNTIME_DIR": folder,
    }
    environment = {name: str(path) for name, path in places.items()}
    return Way("passmill", [PROGRAMS / "passmill-cc"], environment | variables)


def _listener_of(address: str) -> int:
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(address.removeprefix("unix:"))
        peer = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, struct.calcsize("3i"))
    return int(struct.unpack("3i", peer)[0])


@contextlib.contextmanager
def all_ways(folder: Path) -> Iterator[list[Way]]:
    """Plain, ccache, sccache and passmill with its private daemon. Each cache is empty."""
    ours = launcher(folder / "passmill")
    user = clean_environment() | ours.environment
    # Otherwise ccache would not remember a file that the benchmark has just written.
    ccache = {
        "CCACHE_DIR": str(folder / "ccache"),
        "CCACHE_SLOPPINESS": "include_file_ctime,include_file_mtime",
    }
    with Sccache(folder / "sccache") as sccache:
        try:
            ours.server = _listener_of(output(PROGRAMS / "passmill", "address", env=user).strip())
            yield [
                Way("plain"),
                Way("ccache", ["ccache"], ccache),
                Way("sccache", [SCCACHE], sccache.environment, sccache.process.pid),
                ours,
            ]
        finally:
            run_passmill(user, "stop")

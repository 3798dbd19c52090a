"""A real passmilld in a folder of its own."""

import json
import os
import signal
import subprocess
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Self, TypeVar

from harness.places import PROGRAMS

T = TypeVar("T")


def wait_for(condition: Callable[[], T], seconds: float = 60) -> T:
    """Returns the condition's first true value. The bound only keeps a failure from hanging."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"still false after {seconds} s")
        time.sleep(0.005)
    return value


def clean_environment() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if not name.startswith("PASSMILL_")}


def status_bytes(pid: int, field: str = "VmRSS") -> int:
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) * 1024 for line in lines if line.startswith(field + ":"))


def _is_symbolizer(pid: int) -> bool:
    try:
        return Path(f"/proc/{pid}/comm").read_text().startswith("llvm-symbolizer")
    except OSError:
        return False


def children_of(pid: int) -> list[int]:
    """Those that are running, without the one that a sanitizer starts."""
    children: list[int] = []
    for listing in Path(f"/proc/{pid}/task").glob("*/children"):
        try:
            children += map(int, listing.read_text().split())
        except OSError:
            continue  # The thread has ended.
    return [child for child in children if is_running(child) and not _is_symbolizer(child)]


def is_running(pid: int) -> bool:
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


class Daemon:
    def __init__(
        self,
        folder: Path,
        *flags: object,
        prefix: Sequence[object] = (),
        environment: dict[str, str] | None = None,
    ) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.folder = folder
        self.cache = folder / "cache"
        self.expected_status = 0
        self.log_file = folder / "daemon.log"
        command = [*prefix, PROGRAMS / "passmilld", "--listen", f"unix:{folder}/socket"]
        command += ["--cache-dir", self.cache, "--workers", 2, *flags]
        with self.log_file.open("wb") as log:
            self.process = subprocess.Popen(
                list(map(str, command)),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env=clean_environment() | (environment or {}),
            )
        wait_for(lambda: self.events("listening") or self.process.poll() is not None)
        if self.process.poll() is not None:
            raise RuntimeError(self.log_file.read_text())
        self.started = self.events("listening")[0]
        self.address: str = self.started["address"]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def stop(self) -> None:
        """Fails if the daemon does not exit cleanly, as after a sanitizer's report."""
        if self.process.poll() is None:
            self.signal_workers(signal.SIGCONT)
            self.process.terminate()
        try:
            status = self.process.wait(60)
        finally:
            self.process.kill()
        if status not in (self.expected_status, -signal.SIGKILL):
            raise RuntimeError(f"status {status}:\n{self.log_file.read_text()[-6000:]}")

    def events(self, name: str) -> list[dict[str, Any]]:
        lines = self.log_file.read_text(errors="replace").split("\n")[:-1]
        parsed = [json.loads(line) for line in lines if line.startswith("{")]
        return [line for line in parsed if line["event"] == name]

    def workers(self) -> list[int]:
        """The worker processes, the spare among them."""
        return children_of(self.process.pid)

    def signal_workers(self, number: int) -> None:
        for pid in self.workers():
            try:
                os.kill(pid, number)
            except ProcessLookupError:
                continue

    def command(self, *arguments: object) -> list[str]:
        return list(map(str, [PROGRAMS / "passmill", *arguments, "--server", self.address]))

    def run(self, *arguments: object, **options: Any) -> subprocess.CompletedProcess[str]:
        """Runs passmill against this daemon. What the client saves goes into this folder too."""
        defaults: dict[str, Any] = {
            "env": clean_environment() | {"PASSMILL_CACHE_DIR": str(self.folder / "client")},
            "cwd": self.folder,
            "text": True,
            "timeout": 600,
        }
        return subprocess.run(
            self.command(*arguments), capture_output=True, check=False, **(defaults | options)
        )

    def stats(self) -> dict[str, Any]:
        stats: dict[str, Any] = json.loads(self.run("stats", "--json").stdout)
        return stats

"""What a daemon inherits from the process that starts it: variables, a working folder and limits.

Processes with the same description share a private daemon. The C++ client writes the same text, and
client/surroundings.cpp has the reasons for what is in it.
"""

import contextlib
import functools
import os
import re
import resource
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from passmill._typed_text import expand_home, plain_text, setting_variable

_PLACE_VARIABLES = {b"CONDA_PREFIX", b"CUDA_HOME", b"CUDA_PATH", b"ROCM_PATH", b"TMPDIR"}
_CLIENT_VARIABLES = {
    b"PASSMILL_CACHE_DIR",
    b"PASSMILL_CLIENT_CERT",
    b"PASSMILL_CLIENT_KEY",
    b"PASSMILL_NO_FALLBACK",
    b"PASSMILL_PRIORITY",
    b"PASSMILL_REQUIRE_TOOLCHAIN",
    b"PASSMILL_SERVER",
    b"PASSMILL_SERVER_CA",
    b"PASSMILL_TOKEN",
    b"PASSMILL_VERBOSE",
}
_RELATIVE_PATH = re.compile(
    rb"^[^=\n]*(CONFIG|FILE|HOME|LIBS|PATH|PREFIX)[^=\n]*=[ \t\"']*[^ \t\"'/~\n]", re.I | re.M
)
_CUDA_FILES = (
    b"/bin/ptxas",
    b"/nvvm/libdevice/libdevice.10.bc",
    b"/lib/nvidia-cuda-toolkit/libdevice/libdevice.10.bc",
)
_LIMITS = (
    resource.RLIMIT_AS,
    resource.RLIMIT_CPU,
    resource.RLIMIT_DATA,
    resource.RLIMIT_FSIZE,
    resource.RLIMIT_NOFILE,
    resource.RLIMIT_NPROC,
    resource.RLIMIT_STACK,
)


@dataclass(frozen=True)
class Surroundings:
    """The variables and the folder as they were. The limits are read when they are asked for."""

    variables: dict[bytes, bytes]
    folder: Path
    config: Path | None

    @classmethod
    def of_this_process(cls) -> Self:
        try:
            folder = Path.cwd()
        except OSError:
            folder = Path("/")
        config = setting_variable("PASSMILL_CONFIG")
        return cls(dict(os.environb), folder, folder / expand_home(config) if config else None)

    def describe(self) -> bytes:
        settings = self._settings()
        folder = bytes(self.folder) if _RELATIVE_PATH.search(settings) else b""
        home = self.variables.get(b"HOME", b"") if b"~" in settings else b""
        roots = _cuda_roots(self.variables.get(b"PATH", b""), this_second())
        return b"\n".join([settings, folder, home, *roots, _limits(), _container(this_second())])

    def _settings(self) -> bytes:
        lines = sorted(
            name + b"=" + value
            for name, value in self.variables.items()
            if (name in _PLACE_VARIABLES or name[:9] == b"PASSMILL_")
            and value
            and name not in _CLIENT_VARIABLES
        )
        with contextlib.suppress(OSError):
            if self.config and self.config.is_file():
                lines.append(plain_text(self.config.read_bytes()).encode(errors="surrogateescape"))
        return b"\n".join(lines)


def this_second() -> int:
    """As an argument, it has a cached function look at the disk again once a second.

    passmill.compile asks for its daemon at each call, and those looks would cost as much as a hit.
    """
    return int(time.monotonic())


@functools.lru_cache(maxsize=1)
def _cuda_roots(path: bytes, _second: int) -> list[bytes]:
    folders = [folder.rstrip(b"/") for folder in path.split(b":")]
    roots = dict.fromkeys(
        f.rpartition(b"/")[0].rstrip(b"/") or b"/" for f in folders if f[:1] == b"/"
    )
    return [root for root in roots if any(os.access(root + file, os.F_OK) for file in _CUDA_FILES)]


@functools.lru_cache(maxsize=1)
def _container(_second: int) -> bytes:
    text = b""
    with contextlib.suppress(OSError):
        text += Path("/proc/self/cgroup").read_bytes()
    with contextlib.suppress(OSError):
        text += bytes(Path("/proc/self/ns/mnt").readlink())
    return text


def _limits() -> bytes:
    numbers: list[int] = []
    for kind in _LIMITS:
        soft, hard = resource.getrlimit(kind)
        numbers += hard if kind == resource.RLIMIT_NOFILE else soft, hard
    numbers += os.getpriority(os.PRIO_PROCESS, 0), os.sched_getscheduler(0)
    numbers += sorted(os.sched_getaffinity(0))
    return " ".join(map(str, numbers)).encode()

"""The user's own daemon, which `passmill address` names, checks and starts."""

import contextlib
import os
import resource
import shutil
import socket
import stat
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import grpc

from passmill._errors import ServiceError
from passmill._variables import expand_home, setting_variable

_CGROUP = Path("/proc/self/cgroup")
_RESOURCES = [value for name, value in vars(resource).items() if name.startswith("RLIMIT_")]


@dataclass(frozen=True)
class PrivateDaemon:
    """What the program is run with. While two of these are equal, its answer is the same."""

    variables: tuple[tuple[bytes, bytes], ...] = field(repr=False)
    folder: Path
    # The program inherits or reads these by itself. They are only compared.
    limits: tuple[object, ...] = field(repr=False)
    files: tuple[bytes, ...] = field(repr=False)

    @classmethod
    def of_this_process(cls) -> Self:
        try:
            folder = Path.cwd()
        except OSError:
            folder = Path("/")
        config = setting_variable("PASSMILL_CONFIG")
        files = _contents(expand_home(config)) if config else b"", _contents(_CGROUP)
        return cls(tuple(os.environb.items()), folder, _limits(), files)

    def remembered_address(self) -> str:
        """The program's last answer, if it was asked in the same surroundings. Or empty."""
        asked, address = _last_answer
        return address if asked == self else ""

    def address(self, *, start: bool) -> str:
        """It is another than before if this process's limits have changed."""
        if program := self._installed_program():
            return self._ask(program, start)[0]
        # Only a daemon that is installed is started. One that the command line started will do.
        for program in dict.fromkeys(self._programs_of_running_daemons()):
            with contextlib.suppress(ServiceError):
                address, is_running = self._ask(program, start=False)
                if is_running:
                    return address
        raise _unavailable(
            "cannot start the private daemon: passmill or passmilld is not on the PATH; install"
            " both, or name a running daemon in PASSMILL_SERVER"
        )

    def _installed_program(self) -> Path | None:
        if own := _program_of_wheel():
            return own
        path = os.fsdecode(dict(self.variables).get(b"PATH", b""))
        program = shutil.which("passmill", path=path)
        if not program and (daemon := shutil.which("passmilld", path=path)):
            program = shutil.which("passmill", path=Path(daemon).resolve().parent)
        return Path(program).absolute() if program else None

    def _programs_of_running_daemons(self) -> Iterator[Path]:
        runtime = dict(self.variables).get(b"XDG_RUNTIME_DIR", b"")
        folder = Path(f"/tmp/passmill-{os.geteuid()}")
        # As the program chooses it.
        if runtime[:1] == b"/" and len(runtime) <= 60 and os.access(runtime, os.W_OK | os.X_OK):
            folder = Path(os.fsdecode(runtime), "passmill")
        for path in folder.glob("*.sock") if is_own(folder) else ():
            with contextlib.suppress(OSError), socket.socket(socket.AF_UNIX) as probe:
                probe.setblocking(False)
                probe.connect(bytes(path))
                daemon = probe.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED)
                yield Path(f"/proc/{daemon}/exe").readlink().with_name("passmill")

    def _ask(self, program: Path, start: bool) -> tuple[str, bool]:
        """The address, and whether a daemon listens on it."""
        global _last_answer
        try:
            done = subprocess.run(
                [program, "address", *([] if start else ["--no-start"])],
                stdin=subprocess.DEVNULL,
                capture_output=True,
                cwd=self.folder if os.access(self.folder, os.X_OK) else "/",
                env=dict(self.variables),
                # Ctrl-C is for the caller to handle.
                start_new_session=True,
                check=False,
            )
        except OSError as error:
            raise _unavailable(f"cannot run {program}: {error.strerror}") from None
        if done.stdout.startswith(b"unix:"):
            address = os.fsdecode(done.stdout.removesuffix(b"\n"))
            _last_answer = self, address
            return address, done.returncode == 0
        said = done.stderr.decode(errors="replace").strip()
        _, is_explained, cause = said.partition("passmill: error: ")
        if is_explained:
            raise _unavailable(cause)
        raise _unavailable(f"'{program} address' ended with status {done.returncode}: {said}")


# Running the program takes ten times as long as a cache hit, and a caller may make many clients.
_last_answer: tuple[PrivateDaemon | None, str] = None, ""


def is_own(folder: Path | str) -> bool:
    """Whoever can put a socket there gets our modules, and can hand us any binary."""
    try:
        status = os.lstat(folder)
    except OSError:
        return False
    mode = status.st_mode
    return stat.S_ISDIR(mode) and status.st_uid == os.geteuid() and not mode & 0o077


def _program_of_wheel() -> Path | None:
    """The one that was installed with this package, which need not be on the PATH."""
    packages = Path(__file__).parent.parent
    # After `pip install --target`, or else above lib/pythonX.Y/site-packages.
    for prefix in (packages, packages.parent.parent.parent):
        program = prefix / "bin/passmill"
        if os.access(prefix / "libexec/passmill", os.F_OK) and os.access(program, os.X_OK):
            return program
    return None


def _limits() -> tuple[object, ...]:
    return (
        *map(resource.getrlimit, _RESOURCES),
        os.getpriority(os.PRIO_PROCESS, 0),
        os.sched_getscheduler(0),
        frozenset(os.sched_getaffinity(0)),
    )


def _contents(path: Path) -> bytes:
    with contextlib.suppress(OSError):
        # Reading a pipe would leave nothing of it for the daemon.
        if path.is_file():
            return path.read_bytes()
    return b""


def _unavailable(message: str) -> ServiceError:
    return ServiceError(grpc.StatusCode.UNAVAILABLE, message)

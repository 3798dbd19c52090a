"""The user's own daemon, which `passmill address` names, checks and starts."""

import contextlib
import os
import resource
import shutil
import subprocess
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import grpc

from passmill._errors import ServiceError
from passmill._variables import expand_home, setting_variable

# Where the program is if this package is imported from the repository.
_BUILT_PROGRAM = Path(__file__).parent / "../../../build/bin/passmill"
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
        """The program's last answer, while the folder that it checked is as it was. Or empty."""
        asked, address, folder = _last_answer
        return address if asked == self and folder and folder == _folder_of(address) else ""

    def address(self) -> str:
        """Starts nothing."""
        return self._ask(self._installed_program() or _BUILT_PROGRAM, "--no-start")[0]

    def ensure_running(self) -> str:
        """Returns the address, which is another than before if this process's limits changed."""
        if program := self._installed_program():
            return self._ask(program)[0]
        # Only a daemon that the user has installed is started. One that `scripts/run` started will
        # do too.
        address, is_running = self._ask(_BUILT_PROGRAM, "--no-start")
        if not is_running:
            raise _not_installed()
        return address

    def _installed_program(self) -> Path | None:
        path = os.fsdecode(dict(self.variables).get(b"PATH", b""))
        program = shutil.which("passmill", path=path)
        if not program and (daemon := shutil.which("passmilld", path=path)):
            program = shutil.which("passmill", path=Path(daemon).resolve().parent)
        return Path(program).absolute() if program else None

    def _ask(self, program: Path, *flags: str) -> tuple[str, bool]:
        """The address, and whether a daemon listens on it."""
        global _last_answer
        if not os.access(program, os.F_OK):
            raise _not_installed()
        try:
            done = subprocess.run(
                [program, "address", *flags],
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
            _last_answer = self, address, _folder_of(address)
            return address, done.returncode == 0
        said = done.stderr.decode(errors="replace").strip()
        _, is_explained, cause = said.partition("passmill: error: ")
        if is_explained:
            raise _unavailable(cause)
        raise _unavailable(f"'{program} address' ended with status {done.returncode}: {said}")


# Running the program takes ten times as long as a cache hit, and a caller may make many clients.
_last_answer: tuple[PrivateDaemon | None, str, tuple[int, ...]] = None, "", ()


def _folder_of(address: str) -> tuple[int, ...]:
    try:
        status = Path(address.removeprefix("unix:")).parent.lstat()
    except OSError:
        return ()
    return status.st_dev, status.st_ino, status.st_mode, status.st_uid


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


def _not_installed() -> ServiceError:
    return _unavailable(
        "cannot start the private daemon: passmill or passmilld is not on the PATH; install both,"
        " or name a running daemon in PASSMILL_SERVER"
    )


def _unavailable(message: str) -> ServiceError:
    return ServiceError(grpc.StatusCode.UNAVAILABLE, message)

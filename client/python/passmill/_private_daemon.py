"""The user's own daemon. The names, the lock and the checks are those of the C++ client."""

import contextlib
import errno
import fcntl
import functools
import os
import pwd
import shutil
import socket
import stat
import subprocess
import threading
import time
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

import grpc

from passmill._errors import ServiceError
from passmill._surroundings import Surroundings, this_second
from passmill._typed_text import expand_home, setting_variable
from passmill._version import VERSION

_START_SECONDS = 120
# A socket's path has about 100 bytes.
_MAX_FOLDER_BYTES = 60


@dataclass(frozen=True)
class PrivateDaemon:
    socket: Path
    cache_folder: Path
    # Empty if there is none on the PATH.
    program: str
    surroundings: Surroundings = field(compare=False, repr=False)

    @classmethod
    def of_this_process(cls) -> Self:
        cache = Path(os.path.realpath(_cache_folder()))
        program = _find_daemon(os.environ.get("PATH", ""), this_second())
        surroundings = Surroundings.of_this_process()
        path = _socket_in(_runtime_folder(), cache, program, surroundings)
        return cls(path, cache, program, surroundings)

    def claim_folder(self) -> None:
        """Whoever can put a socket there can hand us any binary."""
        folder = self.socket.parent
        try:
            with contextlib.suppress(FileExistsError):
                folder.mkdir(0o700)
            status = folder.lstat()
        except OSError as error:
            raise _unavailable(f"cannot create {folder}: {error.strerror}") from None
        mode = status.st_mode
        if not stat.S_ISDIR(mode) or status.st_uid != os.geteuid() or mode & 0o077:
            raise _unavailable(f"{folder} must be a folder of yours that nobody else can enter")

    def ensure_running(self) -> Self:
        """Returns the daemon that runs: another one if this process's limits have changed."""
        path = _socket_in(self.socket.parent, self.cache_folder, self.program, self.surroundings)
        daemon = replace(self, socket=path)
        daemon._start_unless_listening()
        return daemon

    def _start_unless_listening(self) -> None:
        self.claim_folder()
        try:
            with open(self.socket.with_suffix(".lock"), "ab", opener=_for_this_user) as lock:
                fcntl.flock(lock, fcntl.LOCK_EX)
                try:
                    if not _is_listening(self.socket):
                        self._start()
                finally:
                    # Closing is not enough if another thread has forked meanwhile.
                    fcntl.flock(lock, fcntl.LOCK_UN)
        except OSError as error:
            raise _unavailable(f"cannot start the private daemon: {error}") from None

    def _start(self) -> None:
        if not self.program:
            raise OSError("passmilld is not on the PATH")
        folder = self.surroundings.folder
        errors = self.socket.with_suffix(".err")
        command = [self.program, "--private", "--listen", f"unix:{self.socket}"]
        command += ["--cache-dir", str(self.cache_folder)]
        command += ["--log-file", str(self.socket.with_suffix(".log"))]
        with open(errors, "wb", opener=_for_this_user) as output:
            # With none of our descriptors: a build tool waits for its pipes to close.
            process = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                cwd=folder if os.access(folder, os.X_OK) else "/",
                env=self.surroundings.variables,
                start_new_session=True,
            )
        deadline = time.monotonic() + _START_SECONDS
        while not _is_listening(self.socket):
            if process.poll() is not None:
                said = errors.read_text(errors="replace").strip()
                raise OSError(said or f"it ended with status {process.returncode}")
            if time.monotonic() > deadline:
                process.kill()
            time.sleep(0.002)
        # A client that outlives the daemon would otherwise keep a zombie.
        threading.Thread(target=process.wait, name="passmilld", daemon=True).start()


def _socket_in(folder: Path, cache: Path, program: str, surroundings: Surroundings) -> Path:
    setup = bytes(cache) + b"\n" + surroundings.describe()
    stem = f"{VERSION}-{_short_hash(bytes(cache))}-{_short_hash(setup)}"
    own = folder / f"{stem}{_short_hash(os.fsencode(program))}.sock"
    if program:
        return own
    # With no program of its own, a process uses whichever the command line started.
    return next(filter(_is_listening, sorted(folder.glob(f"{stem}*.sock"))), own)


@functools.lru_cache(maxsize=1)
def _find_daemon(path: str, _second: int) -> str:
    found = shutil.which("passmilld", path=path)
    return os.path.realpath(found) if found else ""


def _is_listening(path: Path) -> bool:
    with socket.socket(socket.AF_UNIX) as probe:
        probe.setblocking(False)
        # EAGAIN is a listener whose backlog is full.
        return probe.connect_ex(bytes(path)) in (0, errno.EAGAIN)


def _unavailable(message: str) -> ServiceError:
    return ServiceError(grpc.StatusCode.UNAVAILABLE, message)


def _for_this_user(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)


def _runtime_folder() -> Path:
    runtime = os.environ.get("XDG_RUNTIME_DIR", "")
    fits = len(os.fsencode(runtime)) <= _MAX_FOLDER_BYTES
    if runtime.startswith("/") and fits and os.access(runtime, os.W_OK | os.X_OK):
        return Path(runtime, "passmill")
    return Path(f"/tmp/passmill-{os.geteuid()}")


def _cache_folder() -> Path:
    if named := setting_variable("PASSMILL_CACHE_DIR"):
        return expand_home(named)
    if (xdg := Path(os.environ.get("XDG_CACHE_HOME", ""))).is_absolute():
        return xdg / "passmill"
    try:
        home = os.environ.get("HOME") or pwd.getpwuid(os.getuid()).pw_dir
    except KeyError:
        home = "/"
    return Path(home, ".cache/passmill")


@functools.lru_cache(maxsize=16)
def _short_hash(text: bytes) -> str:
    """FNV-1a."""
    value = 0x811C9DC5
    for byte in text:
        value = (value ^ byte) * 0x01000193 % 2**32
    return f"{value:08x}"

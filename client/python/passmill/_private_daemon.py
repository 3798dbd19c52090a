"""The user's own daemon. The names, the lock and the checks are those of the C++ client."""

import contextlib
import errno
import fcntl
import os
import pwd
import socket
import stat
import subprocess
import threading
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import grpc

from passmill._errors import ServiceError
from passmill._version import VERSION

_START_SECONDS = 120
# A socket's path has about 100 bytes.
_MAX_FOLDER_BYTES = 60


@dataclass(frozen=True)
class PrivateDaemon:
    socket: Path
    cache_folder: Path

    @classmethod
    def of_this_user(cls) -> Self:
        cache = Path(os.path.realpath(_cache_folder()))
        return cls(_runtime_folder() / f"{VERSION}-{_fnv1a(bytes(cache)):016x}.sock", cache)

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

    def ensure_running(self) -> None:
        self.claim_folder()
        try:
            with open(self.socket.with_suffix(".lock"), "ab", opener=_for_this_user) as lock:
                fcntl.flock(lock, fcntl.LOCK_EX)
                try:
                    if not self._is_listening():
                        self._start()
                finally:
                    # Closing is not enough if another thread has forked meanwhile.
                    fcntl.flock(lock, fcntl.LOCK_UN)
        except OSError as error:
            raise _unavailable(f"cannot start the private daemon: {error}") from None

    def _is_listening(self) -> bool:
        with socket.socket(socket.AF_UNIX) as probe:
            probe.setblocking(False)
            # EAGAIN is a listener whose backlog is full.
            return probe.connect_ex(bytes(self.socket)) in (0, errno.EAGAIN)

    def _start(self) -> None:
        errors = self.socket.with_suffix(".err")
        command = ["passmilld", "--private", "--listen", f"unix:{self.socket}"]
        command += ["--cache-dir", str(self.cache_folder)]
        command += ["--log-file", str(self.socket.with_suffix(".log"))]
        with open(errors, "wb", opener=_for_this_user) as output:
            try:
                # With none of our descriptors: a build tool waits for its pipes to close.
                process = subprocess.Popen(
                    command,
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=output,
                    start_new_session=True,
                )
            except FileNotFoundError:
                raise OSError("passmilld is not on the PATH") from None
        deadline = time.monotonic() + _START_SECONDS
        while not self._is_listening():
            if process.poll() is not None:
                said = errors.read_text(errors="replace").strip()
                raise OSError(said or f"it ended with status {process.returncode}")
            if time.monotonic() > deadline:
                process.kill()
            time.sleep(0.002)
        # A client that outlives the daemon would otherwise keep a zombie.
        threading.Thread(target=process.wait, name="passmilld", daemon=True).start()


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
    if named := os.environ.get("PASSMILL_CACHE_DIR"):
        return Path(named)
    if (xdg := Path(os.environ.get("XDG_CACHE_HOME", ""))).is_absolute():
        return xdg / "passmill"
    try:
        home = os.environ.get("HOME") or pwd.getpwuid(os.getuid()).pw_dir
    except KeyError:
        home = "/"
    return Path(home, ".cache/passmill")


def _fnv1a(text: bytes) -> int:
    value = 0xCBF29CE484222325
    for byte in text:
        value = (value ^ byte) * 0x100000001B3 % 2**64
    return value

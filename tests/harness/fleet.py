"""What a fleet has beside its daemons: Redis, tokens and certificates."""

import socket
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import Self

from harness.daemon import wait_for

PASSWORD = "redis-p@ssword"
_REDIS_SERVER = ("redis-server", "--save", "", "--requirepass", PASSWORD)


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port: int = probe.getsockname()[1]
        return port


class Redis:
    """A real redis-server on loopback, with PASSWORD unless a deployment's `command` starts it."""

    def __init__(
        self,
        folder: Path,
        *flags: object,
        command: Sequence[object] = _REDIS_SERVER,
        port: int | None = None,
    ) -> None:
        self.folder, self.port = folder, port or free_port()
        place = ["--bind", "127.0.0.1", "--port", self.port, "--dir", folder]
        self._command = list(map(str, [*command, *place, *flags]))
        (folder / "password").write_text(PASSWORD + "\n")
        (folder / "secret").write_text("the secret of this fleet\n")
        self.start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()

    def start(self) -> None:
        log = self.folder / "redis.log"
        with log.open("wb") as sink:
            self.process = subprocess.Popen(
                self._command, stdin=subprocess.DEVNULL, stdout=sink, stderr=sink
            )
        wait_for(lambda: "Ready to accept" in log.read_text() or self.process.poll() is not None)
        if self.process.poll() is not None:
            raise RuntimeError(log.read_text())

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    def ask(self, *words: object, last: bytes | None = None) -> bytes:
        """`last` is one more word, of any bytes."""
        command = ["redis-cli", "-p", self.port, "-a", PASSWORD, "--raw", *["-x"] * bool(last)]
        done = subprocess.run(
            list(map(str, [*command, *words])), input=last, capture_output=True, check=False
        )
        return done.stdout.removesuffix(b"\n")

    def names(self) -> list[str]:
        return sorted(self.ask("KEYS", "*").decode().split())

    def flags(self, port: int | None = None) -> list[object]:
        """For a daemon that uses it."""
        return [
            *["--shared-cache", f"redis://127.0.0.1:{port or self.port}"],
            *["--shared-cache-password-file", self.folder / "password"],
            *["--shared-cache-secret-file", self.folder / "secret"],
        ]


def token_of(tenant: str) -> str:
    return f"{tenant}-0123456789abcdef"


def write_tokens(file: Path, *tenants: str) -> Path:
    """Each tenant is a name, and then any options."""
    lines = [tenant.partition(" ") for tenant in tenants]
    file.write_text("".join(f"{name} {token_of(name)} {rest}\n" for name, _, rest in lines))
    return file


class Authority:
    """A CA. Its certificates are for loopback, and for the name fleet.test."""

    def __init__(self, folder: Path, name: str = "ca") -> None:
        self.folder = folder
        self.certificate, self._key = self._make(name, name)

    def issue(self, name: str) -> tuple[Path, Path]:
        """The certificate and its key."""
        names = "DNS:localhost,DNS:fleet.test,IP:127.0.0.1"
        return self._make(
            f"{self.certificate.stem}-{name}",
            name,
            *["-CA", self.certificate, "-CAkey", self._key],
            *["-addext", f"subjectAltName={names}", "-addext", "basicConstraints=CA:FALSE"],
        )

    def daemon_flags(self) -> list[object]:
        certificate, key = self.issue("daemon")
        return ["--tls-cert", certificate, "--tls-key", key]

    def _make(self, stem: str, name: str, *flags: object) -> tuple[Path, Path]:
        certificate, key = self.folder / f"{stem}.pem", self.folder / f"{stem}.key"
        command = ["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "group:P-256", "-noenc"]
        command += ["-subj", f"/CN={name}", "-out", str(certificate), "-keyout", str(key)]
        subprocess.run([*command, *map(str, flags)], capture_output=True, check=True)
        return certificate, key

"""The PEM files of a TLS connection."""

import contextlib
import os
import re
from pathlib import Path

from passmill._variables import expand_home

# Where gRPC's C++ library looks, in its order. The Python one would trust only the public CAs that
# it was released with. The ssl module does not help: under conda, it names conda's copy of those.
_CA_VARIABLES = ("GRPC_DEFAULT_SSL_ROOTS_FILE_PATH", "GRPC_SYSTEM_SSL_ROOTS_DIR")
_CA_PLACES = (
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem",
    "/etc/pki/tls/cacert.pem",
    "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
    "/etc/ssl/certs",
)


def system_authorities() -> bytes | None:
    """None if the system has no CAs, which leaves gRPC with its own."""
    for place in map(Path, filter(None, [*map(os.environ.get, _CA_VARIABLES), *_CA_PLACES])):
        with contextlib.suppress(OSError):
            files = filter(Path.is_file, place.iterdir()) if place.is_dir() else [place]
            if certificates := b"\n".join(file.read_bytes() for file in files):
                return certificates
    return None


def read_pem(path: str) -> bytes:
    """Without an editor's marks: a byte order mark, UTF-16, and other line ends than newlines."""
    try:
        contents = expand_home(path).read_bytes()
    except OSError as error:
        raise ValueError(f"cannot read {path}: {error.strerror}") from None
    encoding = "utf-16" if contents[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig"
    text = re.sub(r"\r\n?", "\n", contents.decode(encoding, errors="replace"))
    if "-----BEGIN " not in text:
        raise ValueError(f"{path} is not a PEM file")
    return text.encode()

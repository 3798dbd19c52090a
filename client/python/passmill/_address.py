"""A service's address: unix:PATH, or a list of HOST:PORT. The rules are those of the C++ client."""

import contextlib
import ipaddress
import os
import re
import socket
import urllib.parse
from typing import NamedTuple

from passmill._variables import expand_home

_DEFAULT_PORT = 7455


class Host(NamedTuple):
    # An IPv6 address keeps its brackets.
    name: str
    port: int

    def __str__(self) -> str:
        return f"{self.name}:{self.port}"

    @property
    def is_localhost(self) -> bool:
        return self.name.lower() == "localhost"

    @property
    def is_loopback(self) -> bool:
        """By its very spelling: what a name resolves to can change."""
        number = _number(self.name)
        if isinstance(number, ipaddress.IPv6Address):
            number = number.ipv4_mapped or number
        return self.is_localhost or (number is not None and number.is_loopback)

    def resolve(self) -> list[str]:
        """Its addresses with the port, as IPv6, which can spell both kinds."""
        if self.name.startswith("["):
            return [str(self)]
        name = b"127.0.0.1" if self.is_localhost else self.name.encode()
        try:
            found = socket.getaddrinfo(name, None, type=socket.SOCK_STREAM)
        except socket.gaierror:
            return []
        return [
            f"[{'::ffff:' if family == socket.AF_INET else ''}{number}]:{self.port}"
            for family, _, _, _, (number, *_) in found
        ]


def socket_target(address: str) -> str | None:
    """For unix:PATH, the address as gRPC wants it, which reads it as a URI."""
    path = address.removeprefix("unix:").removeprefix("//")
    if not address.startswith("unix:") or not path:
        return None
    return "unix:" + urllib.parse.quote(os.fsencode(os.path.normpath(expand_home(path))))


def parse_hosts(address: str) -> tuple[Host, ...]:
    items = re.sub(r"^(dns:///|ipv[46]:)", "", address).split(",")
    parsed = [_parse_host(item.strip()) for item in items if item.strip()]
    if not parsed or None in parsed:
        raise ValueError(
            f"a server is unix:PATH, HOST:PORT or a list of HOST:PORT, not '{address}'"
        )
    return tuple(filter(None, parsed))


def _parse_host(text: str) -> Host | None:
    parts = re.fullmatch(r"(\[[\w:.]+\]|[\w.-]+)(?::(\d+))?", text, re.ASCII)
    if not parts or (parts[1].startswith("[") and _number(parts[1]) is None):
        return None
    port = int(parts[2] or _DEFAULT_PORT)
    return Host(parts[1], port) if port < 1 << 16 else None


def _number(name: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    with contextlib.suppress(ValueError):
        if name.startswith("["):
            return ipaddress.IPv6Address(name[1:-1])
        return ipaddress.IPv4Address(name)
    return None

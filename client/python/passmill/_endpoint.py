"""Where the service is, and how a channel to it is made."""

import ipaddress
import json
import os
import random
import re
import socket
import urllib.parse
from dataclasses import dataclass, field
from typing import Self, TypedDict

import grpc

from passmill._errors import ServiceError
from passmill._private_daemon import PrivateDaemon
from passmill._typed_text import expand_home, plain_text, setting_variable

_CHANNEL_OPTIONS: list[tuple[str, int | str]] = [
    ("grpc.max_receive_message_length", -1),
    # Otherwise a new channel inherits the old one's wait before reconnecting.
    ("grpc.use_local_subchannel_pool", 1),
    # A build machine's http_proxy is for the internet, and must not see the code.
    ("grpc.enable_http_proxy", 0),
    ("grpc.service_config_disable_resolution", 1),
]
# A replica that says it is not serving gets no calls.
_BALANCING = {
    "loadBalancingConfig": [{"round_robin": {}}],
    "healthCheckConfig": {"serviceName": ""},
}
_BALANCED_OPTIONS: list[tuple[str, int | str]] = [
    ("grpc.service_config", json.dumps(_BALANCING)),
    # A machine that vanishes closes no connection.
    ("grpc.keepalive_time_ms", 15_000),
    ("grpc.keepalive_timeout_ms", 15_000),
    ("grpc.http2.max_pings_without_data", 0),
]
_VARIABLES = {
    "token": "PASSMILL_TOKEN",
    "tls_ca": "PASSMILL_SERVER_CA",
    "tls_cert": "PASSMILL_CLIENT_CERT",
    "tls_key": "PASSMILL_CLIENT_KEY",
}


class Credentials(TypedDict, total=False):
    """Each comes from the command line's variable if it is not given. The files are PEM."""

    token: str
    tls_ca: str | os.PathLike[str]
    tls_cert: str | os.PathLike[str]
    tls_key: str | os.PathLike[str]


@dataclass(frozen=True)
class Endpoint:
    """Plain values only: it is hashed, and pickled for the relay of a forked process."""

    address: str
    private: PrivateDaemon | None = None
    # Names and ports. Empty for a Unix socket.
    hosts: tuple[tuple[str, str], ...] = ()
    token: str = field(default="", repr=False)
    tls_ca: str = ""
    tls_cert: str = ""
    tls_key: str = ""

    @classmethod
    def of_private(cls, daemon: PrivateDaemon) -> Self:
        return cls(f"unix:{daemon.socket}", daemon)

    @classmethod
    def resolve(cls, server: str | None, credentials: Credentials | None = None) -> Self:
        address = server or setting_variable("PASSMILL_SERVER")
        if not address:
            return cls.of_private(PrivateDaemon.of_this_process())
        given = dict(credentials or {})
        values = {
            name: str(given.pop(name, "") or setting_variable(variable))
            for name, variable in _VARIABLES.items()
        }
        if given:
            raise TypeError(f"a client has no option {min(given)!r}")
        values["token"] = values["token"].removeprefix("\ufeff").strip()
        if not re.fullmatch(r"[A-Za-z0-9._~+/=-]*", values["token"]):
            raise ValueError("a token has only letters, digits and ._~+/=-")
        if bool(values["tls_cert"]) != bool(values["tls_key"]):
            raise ValueError("a client certificate and its key go together")
        return cls(address, None, _hosts_of(address), **values)

    @property
    def is_remote(self) -> bool:
        return not all(_is_loopback(name) for name, _ in self.hosts)

    @property
    def is_balanced(self) -> bool:
        return self.is_remote or len(self.hosts) > 1

    @property
    def metadata(self) -> list[tuple[str, str]]:
        return [("authorization", f"Bearer {self.token}")] if self.token else []

    def open_channel(self) -> grpc.Channel:
        if self.private:
            self.private.claim_folder()
        # Each replica's certificate is checked against this name.
        authority = ":".join(self.hosts[0]) if self.hosts else "localhost"
        options = [*_CHANNEL_OPTIONS, ("grpc.default_authority", authority)]
        options += _BALANCED_OPTIONS if self.is_balanced else []
        # There is no way to send code or a token off this machine in the clear.
        if not (self.is_remote or (self.hosts and (self.tls_ca or self.tls_cert))):
            return grpc.insecure_channel(self._target(), options)
        files = [
            _pem(path) if path else None for path in (self.tls_ca, self.tls_key, self.tls_cert)
        ]
        return grpc.secure_channel(self._target(), grpc.ssl_channel_credentials(*files), options)

    def _target(self) -> str:
        if not self.hosts:
            # gRPC reads the address as a URI.
            path = self.address.removeprefix("unix:").removeprefix("//")
            path = os.path.normpath(expand_home(path))
            return "unix:" + urllib.parse.quote(os.fsencode(path))
        if len(self.hosts) == 1:
            return "dns:///" + ":".join(self.hosts[0])
        known = [f"{number}:{port}" for name, port in self.hosts if (number := _as_ipv6(name))]
        if not known:
            raise ServiceError(grpc.StatusCode.UNAVAILABLE, f"no name in {self.address} is known")
        # A client that makes one call takes the replica that is connected first.
        random.SystemRandom().shuffle(known)
        return "ipv6:" + ",".join(known)


def _hosts_of(address: str) -> tuple[tuple[str, str], ...]:
    if address.startswith("unix:"):
        return ()
    hosts = []
    for item in re.sub(r"^(dns:///|ipv[46]:)", "", address).strip(", ").split(","):
        parts = re.fullmatch(r"\s*(\[[\w:.]+\]|[\w.-]+)(?::(\d+))?\s*", item, re.ASCII)
        if not parts:
            raise ValueError(f"a server is unix:PATH, HOST:PORT or a list of those: {address!r}")
        hosts.append((parts[1], parts[2] or "7455"))
    return tuple(hosts)


def _is_loopback(name: str) -> bool:
    try:
        return name == "localhost" or ipaddress.ip_address(name.strip("[]")).is_loopback
    except ValueError:
        return False


def _as_ipv6(name: str) -> str | None:
    try:
        host = "127.0.0.1" if name == "localhost" else name.strip("[]")
        family, _, _, _, (number, *_) = socket.getaddrinfo(host, None)[0]
    except socket.gaierror:
        return None
    return f"[::ffff:{number}]" if family == socket.AF_INET else f"[{number}]"


def _pem(path: str) -> bytes:
    text = plain_text(expand_home(path).read_bytes())
    if "-----BEGIN " not in text:
        raise ValueError(f"{path} is not a PEM file")
    return text.encode(errors="replace")

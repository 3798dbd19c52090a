"""Where the service is, and how a channel to it is made."""

import json
import os
import random
import re
from dataclasses import dataclass, field
from typing import Self, TypedDict

import grpc

from passmill._address import Host, parse_hosts, socket_target
from passmill._certificates import read_pem, system_authorities
from passmill._private_daemon import PrivateDaemon
from passmill._retries import AttemptError
from passmill._variables import setting_variable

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

    # Empty for a private daemon that has not been asked for yet.
    address: str
    private: PrivateDaemon | None = None
    # Empty for a Unix socket.
    hosts: tuple[Host, ...] = ()
    token: str = field(default="", repr=False)
    tls_ca: str = ""
    tls_cert: str = ""
    tls_key: str = ""

    @classmethod
    def resolve(cls, server: str | None, credentials: Credentials | None = None) -> Self:
        given = dict(credentials or {})
        if unknown := given.keys() - _VARIABLES.keys():
            raise TypeError(f"a client has no option {min(unknown)!r}")
        address = server or setting_variable("PASSMILL_SERVER")
        if not address:
            return cls("", PrivateDaemon.of_this_process())
        values = {
            name: str(given.get(name) or setting_variable(variable))
            for name, variable in _VARIABLES.items()
        }
        values["token"] = values["token"].removeprefix("\ufeff").strip()
        if not re.fullmatch(r"[A-Za-z0-9._~+/=-]*", values["token"]):
            raise ValueError("a token has only letters, digits and ._~+/=-")
        if bool(values["tls_cert"]) != bool(values["tls_key"]):
            raise ValueError("a client certificate and its key go together")
        return cls(address, None, () if socket_target(address) else parse_hosts(address), **values)

    @property
    def is_remote(self) -> bool:
        return not all(host.is_loopback for host in self.hosts)

    @property
    def is_balanced(self) -> bool:
        return self.is_remote or len(self.hosts) > 1

    @property
    def metadata(self) -> list[tuple[str, str]]:
        return [("authorization", f"Bearer {self.token}")] if self.token else []

    def open_channel(self, replica: str = "") -> grpc.Channel:
        """Looks the names up, and reads the certificates, anew. `replica` is from Host.resolve."""
        target = f"ipv6:{replica}" if replica else self._target()
        # Each replica's certificate is checked against this name.
        authority = str(self.hosts[0]) if self.hosts else "localhost"
        options = [*_CHANNEL_OPTIONS, ("grpc.default_authority", authority)]
        options += _BALANCED_OPTIONS if self.is_balanced else []
        # There is no way to send code or a token off this machine in the clear.
        if not (self.is_remote or (self.hosts and (self.tls_ca or self.tls_cert))):
            return grpc.insecure_channel(target, options)
        credentials = grpc.ssl_channel_credentials(
            read_pem(self.tls_ca) if self.tls_ca else system_authorities(),
            *(read_pem(path) for path in (self.tls_key, self.tls_cert) if path),
        )
        return grpc.secure_channel(target, credentials, options)

    def _target(self) -> str:
        if target := socket_target(self.address):
            return target
        first, *others = self.hosts
        if not others and first.is_localhost:
            # It is reached in the clear, so no resolver may say where it is.
            return f"ipv6:[::ffff:127.0.0.1]:{first.port},[::1]:{first.port}"
        if not others:
            # gRPC then looks the name up again as replicas come and go.
            return f"dns:///{first}"
        addresses = [address for host in self.hosts for address in host.resolve()]
        if not addresses:
            raise AttemptError(grpc.StatusCode.UNAVAILABLE, "the name is unknown")
        # A client that makes one call takes the replica that is connected first.
        random.SystemRandom().shuffle(addresses)
        return "ipv6:" + ",".join(addresses)

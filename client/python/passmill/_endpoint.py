"""Where the service is, how a channel to it is made, and when a call is tried again."""

import os
import random
import urllib.parse
from dataclasses import dataclass
from typing import Self

import grpc

from passmill._private_daemon import PrivateDaemon

_ATTEMPTS = 5
_FIRST_DELAY_SECONDS = 0.1
# A daemon that is shutting down cancels the calls that it has not yet looked at.
_PASSING = (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.CANCELLED)
_CHANNEL_OPTIONS = [
    ("grpc.max_receive_message_length", -1),
    # Otherwise a new channel inherits the old one's wait before reconnecting.
    ("grpc.use_local_subchannel_pool", 1),
    # A build machine's http_proxy is for the internet, and must not see the code.
    ("grpc.enable_http_proxy", 0),
    ("grpc.default_authority", "localhost"),
]


@dataclass(frozen=True)
class Endpoint:
    """Plain values only: it is hashed, and pickled for the relay of a forked process."""

    address: str
    private: PrivateDaemon | None = None

    @classmethod
    def resolve(cls, server: str | None) -> Self:
        if address := server or os.environ.get("PASSMILL_SERVER"):
            return cls(address)
        private = PrivateDaemon.of_this_user()
        return cls(f"unix:{private.socket}", private)

    def open_channel(self) -> grpc.Channel:
        if self.private:
            self.private.claim_folder()
        target = self.address
        if target.startswith("unix:"):
            # gRPC reads the address as a URI.
            path = os.path.normpath(target.removeprefix("unix:").removeprefix("//"))
            target = "unix:" + urllib.parse.quote(os.fsencode(path))
        return grpc.insecure_channel(target, _CHANNEL_OPTIONS)

    def retry_delay(self, error: grpc.RpcError, attempt: int) -> float | None:
        """The seconds to wait after a failed attempt, counted from 1, or None to give up."""
        if error.code() not in _PASSING or attempt >= _ATTEMPTS:
            return None
        if self.private and attempt == 1:
            return 0  # The daemon is started before the next attempt.
        # Clients that lost a daemon together should not all come back together.
        return _FIRST_DELAY_SECONDS * 2.0 ** (attempt - 1) * random.SystemRandom().uniform(0.5, 1)

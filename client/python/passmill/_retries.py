"""When a call is tried again."""

import random
import time

import grpc

from passmill._endpoint import Endpoint

# A daemon that is shutting down cancels the calls that it has not yet looked at.
PASSING = (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.CANCELLED)
_ATTEMPTS = 5
_FIRST_DELAY_SECONDS = 0.05
_OVERLOAD_PATIENCE_SECONDS = 60
# Enough to come by one replica in ten while other threads move the round on too.
_MAX_REPLICAS_TRIED = 200


class Retries:
    """Of one call."""

    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        self._failures = 0
        self._replicas = 0
        self._patience_ends = time.monotonic() + _OVERLOAD_PATIENCE_SECONDS

    def delay_after(self, error: grpc.RpcError) -> float | None:
        """The seconds to wait, or None to give up."""
        # Clients that were turned away together should not all come back together.
        spread = random.SystemRandom().uniform(1, 1.5)
        if error.code() in PASSING:
            self._failures += 1
            if self._endpoint.private and self._failures == 1:
                return 0  # The daemon is started before the next attempt.
            delay = _FIRST_DELAY_SECONDS * 2.0 ** (self._failures - 1) * spread
            return delay if self._failures < _ATTEMPTS else None
        if error.code() == grpc.StatusCode.FAILED_PRECONDITION and self._endpoint.is_balanced:
            # That replica has another toolchain.
            self._replicas += 1
            return 0.001 if self._replicas < _MAX_REPLICAS_TRIED else None
        asked = dict(error.trailing_metadata() or ()).get("grpc-retry-pushback-ms", "")
        if error.code() != grpc.StatusCode.RESOURCE_EXHAUSTED or not asked.isdigit():
            return None
        delay = int(asked) / 1000 * spread
        return delay if time.monotonic() + delay < self._patience_ends else None

"""When a call is tried again. The rules and the numbers are those of the C++ client."""

import math
import random
import time
from typing import Self

import grpc

_ATTEMPTS = 5
_FIRST_DELAY_SECONDS = 0.025
_OVERLOAD_PATIENCE_SECONDS = 60
# A call that the daemon ends in the middle of a message can have no trailer with a time to wait.
_OVERLOADED = "the daemon is overloaded"
_DELAY_AFTER_CUT_SECONDS = 1


class AttemptError(Exception):
    """The failure of one attempt. `retry_after` is what an overloaded service asks for."""

    def __init__(self, code: grpc.StatusCode, message: str, retry_after: float = 0) -> None:
        super().__init__(message)
        # A daemon that is shutting down cancels the calls that it has not yet looked at.
        self.is_lost = code in (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.CANCELLED)
        self.code = grpc.StatusCode.UNAVAILABLE if self.is_lost else code
        self.retry_after = retry_after or _DELAY_AFTER_CUT_SECONDS * message.startswith(_OVERLOADED)

    @classmethod
    def of(cls, error: grpc.RpcError) -> Self:
        asked = dict(error.trailing_metadata() or ()).get("grpc-retry-pushback-ms", "")
        return cls(error.code(), error.details() or "", int(asked) / 1000 if asked.isdigit() else 0)


class Retries:
    """Of one call."""

    def __init__(self, *, is_private: bool) -> None:
        self._is_private = is_private
        # Finding that the private daemon is not running is no failure.
        self._failures = -1 if is_private else 0
        # A request can meet overload after a long compile, so the patience starts only then.
        self._patience_ends = math.inf

    def delay_after(self, error: AttemptError) -> float | None:
        """The seconds to wait, or None to give up."""
        least = self._least_delay(error)
        # Clients that were turned away together should not all come back together.
        return least and least * random.SystemRandom().uniform(1, 1.5)

    def _least_delay(self, error: AttemptError) -> float | None:
        if error.is_lost:
            self._failures += 1
            if self._failures >= _ATTEMPTS:
                return None
            # A private daemon is started before the next attempt, so there is nothing to wait for.
            return 0 if self._is_private else _FIRST_DELAY_SECONDS * 2.0 ** (self._failures - 1)
        if error.code != grpc.StatusCode.RESOURCE_EXHAUSTED or not error.retry_after:
            return None
        now = time.monotonic()
        self._patience_ends = min(self._patience_ends, now + _OVERLOAD_PATIENCE_SECONDS)
        is_in_time = now + error.retry_after <= self._patience_ends
        return error.retry_after if is_in_time else None

"""Calls to one endpoint, blocking or awaited, with their retries.

Awaited calls use the futures of an ordinary channel. Those of grpc.aio belong to one event loop,
and a client may meet many.
"""

import asyncio
import concurrent.futures
import contextlib
import ctypes
import os
import threading
import time
import weakref
from dataclasses import dataclass
from typing import NoReturn

import grpc

from passmill._endpoint import Endpoint
from passmill._errors import ServiceError
from passmill._private_daemon import PrivateDaemon
from passmill._retries import PASSING, Retries

# gRPC's own fork handlers restart its threads in the child, and some versions then abort at the
# child's next fork. We need none of that: see _relay.py.
os.environ.setdefault("GRPC_ENABLE_FORK_SUPPORT", "0")

_channels: weakref.WeakSet[grpc.Channel] = weakref.WeakSet()


def _abandon_channels() -> None:
    """Freeing a channel in a forked child would shut down the parent's connection, or hang."""
    for channel in _channels:
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(channel))


os.register_at_fork(after_in_child=_abandon_channels)


@dataclass(frozen=True)
class Call:
    method: str
    request: bytes
    # On the clock of time.monotonic, which all processes share.
    deadline: float | None

    def seconds_left(self) -> float | None:
        return None if self.deadline is None else max(self.deadline - time.monotonic(), 0)


def too_late(endpoint: Endpoint) -> ServiceError:
    message = f"the service at {endpoint.address} did not answer in time"
    return ServiceError(grpc.StatusCode.DEADLINE_EXCEEDED, message)


class Connection:
    def __init__(self, endpoint: Endpoint) -> None:
        self.endpoint = endpoint
        self._lock = threading.Lock()
        self._channel: grpc.Channel | None = None
        self._starting: concurrent.futures.Future[None] | None = None

    def call(self, call: Call) -> bytes:
        retries = Retries(self.endpoint)
        while True:
            channel = self._open()
            try:
                reply: bytes = channel.unary_unary(call.method)(
                    call.request, call.seconds_left(), self.endpoint.metadata
                )
                return reply
            except grpc.RpcError as error:
                time.sleep(self._delay_or_raise(error, retries, call, channel))
            if self.endpoint.private:
                try:
                    self._start(self.endpoint.private).result(call.seconds_left())
                except TimeoutError:
                    raise too_late(self.endpoint) from None

    async def call_async(self, call: Call) -> bytes:
        retries = Retries(self.endpoint)
        while True:
            channel = self._open()
            try:
                return await _send(channel, call, self.endpoint)
            except grpc.RpcError as error:
                delay = self._delay_or_raise(error, retries, call, channel)
            await asyncio.sleep(delay)
            if self.endpoint.private:
                try:
                    async with asyncio.timeout(call.seconds_left()):
                        await asyncio.wrap_future(self._start(self.endpoint.private))
                except TimeoutError:
                    raise too_late(self.endpoint) from None

    def close(self) -> None:
        """The channel closes when the last call that uses it lets go."""
        self._channel = None

    def _open(self) -> grpc.Channel:
        with self._lock:
            channel = self._channel
            if channel is None:
                channel = self._channel = self.endpoint.open_channel()
                _channels.add(channel)
            return channel

    def _delay_or_raise(
        self, error: grpc.RpcError, retries: Retries, call: Call, channel: grpc.Channel
    ) -> float:
        delay = retries.delay_after(error)
        if error.code() in PASSING:
            # A new channel connects at once, and this one only after gRPC's own wait.
            with self._lock:
                if self._channel is channel:
                    self._channel = None
        left = call.seconds_left()
        if delay is None or (left is not None and left <= delay):
            self._raise(error)
        return delay

    def _raise(self, error: grpc.RpcError) -> NoReturn:
        code, message = error.code(), error.details() or ""
        if code == grpc.StatusCode.DEADLINE_EXCEEDED:
            raise too_late(self.endpoint) from None
        if code in PASSING:
            code = grpc.StatusCode.UNAVAILABLE
            message = f"no service at {self.endpoint.address}: {message}"
        raise ServiceError(code, message) from None

    def _start(self, daemon: PrivateDaemon) -> concurrent.futures.Future[None]:
        """In a thread, which sees the start through even if its callers give up."""

        def start(started: concurrent.futures.Future[None]) -> None:
            try:
                endpoint = Endpoint.of_private(daemon.ensure_running())
                with self._lock:
                    if endpoint != self.endpoint:
                        self.endpoint, self._channel = endpoint, None
                started.set_result(None)
            except Exception as error:
                started.set_exception(error)

        with self._lock:
            if self._starting is None or self._starting.done():
                self._starting = concurrent.futures.Future()
                self._starting.set_running_or_notify_cancel()
                threading.Thread(target=start, args=[self._starting], daemon=True).start()
            return self._starting


async def _send(channel: grpc.Channel, call: Call, endpoint: Endpoint) -> bytes:
    loop = asyncio.get_running_loop()
    ended = asyncio.Event()

    def wake(_: object) -> None:
        # The loop may have closed since the call was cancelled.
        with contextlib.suppress(RuntimeError):
            loop.call_soon_threadsafe(ended.set)

    future = channel.unary_unary(call.method).future(
        call.request, call.seconds_left(), endpoint.metadata
    )
    try:
        future.add_done_callback(wake)
        await ended.wait()
    finally:
        future.cancel()
    reply: bytes = future.result()
    return reply

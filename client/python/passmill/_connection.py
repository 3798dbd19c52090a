"""Calls to one endpoint, blocking or awaited, with their retries."""

import asyncio
import concurrent.futures
import ctypes
import os
import threading
import time
import weakref
from dataclasses import replace

import grpc

from passmill._call import Call, in_thread
from passmill._endpoint import Endpoint
from passmill._errors import ServiceError
from passmill._private_daemon import PrivateDaemon, is_own
from passmill._replicas import Replicas, Search
from passmill._retries import AttemptError, Retries

# gRPC's own fork handlers restart its threads in the child, and some versions then abort at the
# child's next fork. We need none of that: see _relay.py.
os.environ.setdefault("GRPC_ENABLE_FORK_SUPPORT", "0")

_CONNECTING_SECONDS = 0.002


def too_late(endpoint: Endpoint) -> ServiceError:
    service = f"service at {endpoint.address}" if endpoint.address else "private daemon"
    return ServiceError(grpc.StatusCode.DEADLINE_EXCEEDED, f"the {service} did not answer in time")


class Connection:
    def __init__(self, endpoint: Endpoint) -> None:
        if endpoint.private and not endpoint.address:
            endpoint = replace(endpoint, address=endpoint.private.remembered_address())
        self._endpoint = endpoint
        self._channel: grpc.Channel | None = None
        self._replicas = Replicas(endpoint, _grpc_objects.add)
        self._lock = threading.Lock()
        self._starting: concurrent.futures.Future[None] | None = None
        _connections.add(self)

    def address(self) -> str:
        if self._endpoint.private and not self._endpoint.address:
            self._move_to(self._endpoint.private.address(start=False))
        return self._endpoint.address

    def call(self, call: Call) -> bytes:
        retries, search, is_lost = self._retries(), self._search(call), False
        while True:
            endpoint, channel = self.locate(call, again=is_lost), None
            try:
                if channel := self._channel_for(call, search):
                    return call.send(channel, endpoint.metadata)
                delay = _CONNECTING_SECONDS
            except AttemptError as error:
                is_lost = error.is_lost
                delay = self._delay_or_raise(error, retries, search, call, channel)
            time.sleep(delay)

    async def call_async(self, call: Call) -> bytes:
        retries, search, is_lost = self._retries(), self._search(call), False
        while True:
            endpoint, channel = await self.locate_async(call, again=is_lost), None
            try:
                if channel := self._channel_for(call, search):
                    return await call.send_async(channel, endpoint.metadata)
                delay = _CONNECTING_SECONDS
            except AttemptError as error:
                is_lost = error.is_lost
                delay = self._delay_or_raise(error, retries, search, call, channel)
            await asyncio.sleep(delay)

    def locate(self, call: Call, *, again: bool = False) -> Endpoint:
        """Starts a private daemon if its address is not known yet, or `again`. Uses no gRPC."""
        if self._endpoint.private and (again or not self._endpoint.address):
            try:
                self._start(self._endpoint.private).result(call.seconds_left())
            except TimeoutError:
                raise too_late(self._endpoint) from None
        return self._endpoint

    async def locate_async(self, call: Call, *, again: bool = False) -> Endpoint:
        if self._endpoint.private and (again or not self._endpoint.address):
            try:
                async with asyncio.timeout(call.seconds_left()):
                    await asyncio.wrap_future(self._start(self._endpoint.private))
            except TimeoutError:
                raise too_late(self._endpoint) from None
        return self._endpoint

    def close(self) -> None:
        """The channel closes when the last call that uses it lets go."""
        self._channel = None
        self._replicas.close()

    def forget_threads(self) -> None:
        """For a forked child, where the thread that held the lock or started the daemon is gone."""
        self._lock, self._starting = threading.Lock(), None

    def _retries(self) -> Retries:
        return Retries(is_private=self._endpoint.private is not None)

    def _search(self, call: Call) -> Search | None:
        is_needed = call.toolchain and self._endpoint.is_balanced
        return Search(self._replicas, call.toolchain) if is_needed else None

    def _channel_for(self, call: Call, search: Search | None) -> grpc.Channel | None:
        """None while the replicas are connecting."""
        if search is None:
            return self._open()
        channel = search.next()
        if channel is None and call.seconds_left() == 0:
            raise too_late(self._endpoint)
        return channel

    def _open(self) -> grpc.Channel:
        with self._lock:
            # At each attempt, since gRPC connects again by itself, long after the program's check.
            folder = self._endpoint.address.removeprefix("unix:").rpartition("/")[0]
            if self._endpoint.private and not is_own(folder):
                raise AttemptError(grpc.StatusCode.UNAVAILABLE, f"{folder} is not this user's own")
            channel = self._channel
            if channel is None:
                channel = self._channel = self._endpoint.open_channel()
                _grpc_objects.add(channel)
            return channel

    def _delay_or_raise(
        self,
        error: AttemptError,
        retries: Retries,
        search: Search | None,
        call: Call,
        channel: grpc.Channel | None,
    ) -> float:
        if search and search.goes_on_after(error):
            return 0
        if error.code == grpc.StatusCode.DEADLINE_EXCEEDED:
            raise too_late(self._endpoint) from None
        message = str(error)
        if error.is_lost:
            message = f"no service at {self._endpoint.address}: {message}"
            # A new channel connects at once, and this one only after gRPC's own wait.
            with self._lock:
                if self._channel is channel:
                    self._channel = None
        delay, left = retries.delay_after(error), call.seconds_left()
        if delay is None and error.is_lost and search and search.refusal:
            message = f"{search.refusal}; {message}"
            raise ServiceError(grpc.StatusCode.FAILED_PRECONDITION, message) from None
        if delay is None:
            raise ServiceError(error.code, message) from None
        if left is not None and left <= delay:
            message = f"the deadline passed; {message}"
            raise ServiceError(grpc.StatusCode.DEADLINE_EXCEEDED, message) from None
        return delay

    def _start(self, daemon: PrivateDaemon) -> concurrent.futures.Future[None]:
        """Calls that need the daemon at the same time share one run of the program."""
        with self._lock:
            if self._starting is None or self._starting.done():
                self._starting = in_thread(lambda: self._move_to(daemon.address(start=True)))
            return self._starting

    def _move_to(self, address: str) -> None:
        with self._lock:
            if address != self._endpoint.address:
                self._endpoint, self._channel = replace(self._endpoint, address=address), None


_connections: weakref.WeakSet[Connection] = weakref.WeakSet()
# Channels, and calls that may be under way.
_grpc_objects: weakref.WeakSet[object] = weakref.WeakSet()


def _after_fork() -> None:
    for connection in _connections:
        connection.forget_threads()
    # Freeing a channel in a forked child would shut down the parent's connection, or hang.
    for each in _grpc_objects:
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(each))


os.register_at_fork(after_in_child=_after_fork)

"""Calls from a forked process.

gRPC's threads do not survive a fork, and its locks and descriptors do, so a child that uses it may
hang or read its parent's replies. That is so whoever used gRPC in the parent, which we cannot know.
A forked child therefore leaves gRPC alone. At its first call it starts a fresh interpreter, the
relay, which makes the calls for it and ends with it.

Each call has a socket pair. One end goes to the relay over the control socket; then the call goes
one way and the reply the other. Closing the socket cancels the call.
"""

import asyncio
import contextlib
import functools
import os
import pickle
import socket
import subprocess
import sys
import threading
from collections.abc import Iterator

import grpc

from passmill._call import Call
from passmill._connection import Connection, too_late
from passmill._endpoint import Endpoint
from passmill._errors import ServiceError

_SIZE_BYTES = 8
_CHUNK_BYTES = 1 << 20

is_needed = False
_lock = threading.Lock()
_control: socket.socket | None = None


def _after_fork() -> None:
    global is_needed, _lock, _control
    if _control:
        _control.close()
    is_needed, _lock, _control = True, threading.Lock(), None


os.register_at_fork(after_in_child=_after_fork)


def call(endpoint: Endpoint, call: Call) -> bytes:
    with _line_to_relay(endpoint) as line:
        # The relay keeps the deadline. This is for a relay that has stopped.
        if (left := call.seconds_left()) is not None:
            line.settimeout(left + 1)
        line.sendall(_encode(endpoint, call))
        return _decode(b"".join(iter(lambda: line.recv(_CHUNK_BYTES), b"")))


async def call_async(endpoint: Endpoint, call: Call) -> bytes:
    loop = asyncio.get_running_loop()
    with _line_to_relay(endpoint) as line:
        line.setblocking(False)
        async with asyncio.timeout(call.seconds_left()):
            await loop.sock_sendall(line, _encode(endpoint, call))
            reply = bytearray()
            while chunk := await loop.sock_recv(line, _CHUNK_BYTES):
                reply += chunk
        return _decode(reply)


def _encode(endpoint: Endpoint, call: Call) -> bytes:
    message = pickle.dumps((endpoint, call))
    return len(message).to_bytes(_SIZE_BYTES) + message


def _decode(message: bytes | bytearray) -> bytes:
    reply: bytes | Exception = pickle.loads(message)
    if isinstance(reply, Exception):
        raise reply
    return reply


@contextlib.contextmanager
def _line_to_relay(endpoint: Endpoint) -> Iterator[socket.socket]:
    try:
        ours, theirs = socket.socketpair()
        with ours:
            with theirs:
                _hand_over(theirs)
            yield ours
    except TimeoutError:
        raise too_late(endpoint) from None
    except (OSError, EOFError, pickle.UnpicklingError) as error:
        message = f"the relay of this forked process failed: {error}"
        raise ServiceError(grpc.StatusCode.UNAVAILABLE, message) from None


def _hand_over(line: socket.socket) -> None:
    global _control
    with _lock:
        if _control:
            with contextlib.suppress(ConnectionError):
                socket.send_fds(_control, [b"."], [line.fileno()])
                return
            _control.close()
            _control = None
        _control = _start_relay()
        socket.send_fds(_control, [b"."], [line.fileno()])


def _start_relay() -> socket.socket:
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    program = "import sys; sys.path[:] = sys.argv[1:]; import passmill._relay as r; r.serve()"
    with theirs:
        relay = subprocess.Popen(
            [sys.executable, "-c", program, *map(str, sys.path)],
            stdin=theirs.fileno(),
            stdout=subprocess.DEVNULL,
            # Ctrl-C is for the caller to handle.
            start_new_session=True,
        )
    threading.Thread(target=relay.wait, name="passmill relay", daemon=True).start()
    return ours


def serve() -> None:
    """The relay itself. Its standard input is the control socket."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, daemon=True).start()
    control = socket.socket(fileno=0)
    while True:
        message, descriptors, _, _ = socket.recv_fds(control, 1, 1)
        if not message:
            os._exit(0)
        for descriptor in descriptors:
            asyncio.run_coroutine_threadsafe(_answer(socket.socket(fileno=descriptor)), loop)


_connection_to = functools.cache(Connection)
# An event loop holds its tasks weakly.
_answering: set[object] = set()


async def _answer(line: socket.socket) -> None:
    _answering.add(task := asyncio.current_task())
    reader, writer = await asyncio.open_connection(sock=line)
    try:
        size = int.from_bytes(await reader.readexactly(_SIZE_BYTES))
        endpoint, call = pickle.loads(await reader.readexactly(size))
        answer = asyncio.create_task(_connection_to(endpoint).call_async(call))
        hung_up = asyncio.create_task(reader.read())
        hung_up.add_done_callback(lambda _: answer.cancel())
        try:
            writer.write(pickle.dumps(await answer))
        except (ServiceError, ValueError) as error:
            writer.write(pickle.dumps(error))
        hung_up.cancel()
        writer.write_eof()
    finally:
        writer.close()
        _answering.discard(task)

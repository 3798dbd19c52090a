"""Clients that hold on to a daemon: idle, stalled, or very many."""

import contextlib
import queue
import socket
from collections.abc import Iterator
from typing import Any

import grpc

from harness.api import pb
from harness.fleet import token_of
from harness.modules import kernel

COMPILE = "/passmill.v1.Compiler/Compile"
COMPILE_STREAM = "/passmill.v1.Compiler/CompileStream"
REFLECTION = "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo"
HEALTH = "/grpc.health.v1.Health/Check"

_DATA, _HEADERS, _SETTINGS = 0, 1, 4


def credentials(tenant: str | None) -> list[tuple[str, str]]:
    return [("authorization", f"Bearer {token_of(tenant)}")] if tenant else []


def large_output(megabytes: int, name: str = "probe") -> bytes:
    """A few lines, whose code object is so large."""
    zeros = f"[{megabytes * 250_000} x i32]"
    table = f"<{{ i32, {zeros} }}> <{{ i32 1, {zeros} zeroinitializer }}>"
    variable = f"@table = protected addrspace(1) externally_initialized global {table}\n"
    body = "store ptr addrspace(1) @table, ptr addrspace(1) %out"
    return (variable + kernel("gfx942", body, name)).encode()


def connect(address: str) -> socket.socket:
    if address.startswith("unix:"):
        connection = socket.socket(socket.AF_UNIX)
        connection.connect(address.removeprefix("unix:"))
        return connection
    host, _, port = address.rpartition(":")
    return socket.create_connection((host.strip("[]"), int(port)), 60)


def is_closed(connection: socket.socket) -> bool:
    connection.setblocking(False)
    try:
        while connection.recv(1 << 16):
            pass
    except BlockingIOError:
        return False
    except ConnectionError:
        pass
    return True


class BareClient:
    """Just enough HTTP/2 to open calls. It never reads, like a client that is frozen."""

    def __init__(self, address: str, tenant: str | None = None) -> None:
        self.socket, self.tenant, self.last_stream = connect(address), tenant, -1
        self.socket.sendall(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n")
        # Its windows are wide open, so the daemon writes until the socket is full.
        self._frame(_SETTINGS, 0, 0, b"\0\4" + (1 << 30).to_bytes(4))
        self._frame(8, 0, 0, (1 << 30).to_bytes(4))

    def open(self, method: str) -> int:
        headers = [(":method", "POST"), (":scheme", "http"), (":path", method)]
        headers += [(":authority", "localhost"), ("te", "trailers")]
        headers += [("content-type", "application/grpc"), *credentials(self.tenant)]
        block = b"".join(
            bytes([0, len(name)]) + name.encode() + bytes([len(value)]) + value.encode()
            for name, value in headers
        )
        self.last_stream += 2
        self._frame(_HEADERS, 4, self.last_stream, block)
        return self.last_stream

    def send(self, stream: int, message: Any, last: bool = False) -> None:
        body = message.SerializeToString()
        self._frame(_DATA, int(last), stream, b"\0" + len(body).to_bytes(4) + body)

    def _frame(self, kind: int, flags: int, stream: int, body: bytes) -> None:
        self.socket.sendall(
            len(body).to_bytes(3) + bytes([kind, flags]) + stream.to_bytes(4) + body
        )


@contextlib.contextmanager
def stalled_upload(channel: grpc.Channel, size: int, tenant: str | None = None) -> Iterator[Any]:
    """Announces a module and sends none of it. Gives the call."""
    messages: queue.Queue[Any] = queue.Queue()
    for number, announced in [(1, size), (2, 0)]:
        request = pb.CompileRequest(targets=["no-such-chip"])
        first = pb.CompileStreamRequest.Start(request=request, module_size=announced)
        messages.put(pb.CompileStreamRequest(id=number, start=first).SerializeToString())
    call = channel.stream_stream(COMPILE_STREAM)(
        iter(messages.get, None), metadata=credentials(tenant)
    )
    try:
        next(call)  # The answer to the second shows that the first is in.
        yield call
    finally:
        messages.put(None)
        call.cancel()

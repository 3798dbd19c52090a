"""One attempt at a call, blocking or awaited: in one message, or with its module in chunks.

Awaited calls use the futures of an ordinary channel. Those of grpc.aio belong to one event loop,
and a client may meet many.
"""

import asyncio
import concurrent.futures
import contextlib
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Self, TypeVar

import grpc

from passmill._retries import AttemptError
from passmill.v1 import compiler_pb2 as pb

T = TypeVar("T")
Metadata = list[tuple[str, str]]

QUERY_SECONDS = 120.0

_SERVICE = "/passmill.v1.Compiler/"
_STREAM = "CompileStream"
_CHUNK_BYTES = 1 << 20
# Past this, the daemon is asked for its limit, and the module is sent in chunks.
_SMALL_INPUT_BYTES = 4 << 20
# Sending less to a replica that refuses it costs about as much as asking first.
_MAX_UNASKED_BYTES = 256 << 10
_CODES = {code.value[0]: code for code in grpc.StatusCode}


@dataclass(frozen=True)
class Call:
    """Plain values only: it is pickled for the relay of a forked process."""

    method: str
    # For a stream, its first message.
    request: bytes
    # On the clock of time.monotonic, which all processes share.
    deadline: float | None
    # Of a compile: the toolchain that it requires, its targets, and the size of its input.
    toolchain: str = ""
    targets: tuple[str, ...] = ()
    input_bytes: int = 0
    # For a stream, what follows in chunks.
    module: bytes = b""

    @classmethod
    def compile(cls, request: pb.CompileRequest, deadline: float | None) -> Self:
        """Its reply is a CompileResponse either way. It may take the module out of the request."""
        module = request.module
        size = len(module) + sum(map(len, request.options.libraries))
        facts = deadline, request.require_toolchain, tuple(request.targets), size
        if size <= _SMALL_INPUT_BYTES:
            return cls("Compile", request.SerializeToString(), *facts)
        request.ClearField("module")
        start = pb.CompileStreamRequest.Start(request=request, module_size=len(module))
        first = pb.CompileStreamRequest(start=start).SerializeToString()
        return cls(_STREAM, first, *facts, module)

    def seconds_left(self) -> float | None:
        return None if self.deadline is None else max(self.deadline - time.monotonic(), 0)

    def send(self, channel: grpc.Channel, metadata: Metadata) -> bytes:
        if self._asks_first and (reply := self._ask_first(channel, metadata)):
            return reply
        try:
            if self.method == _STREAM:
                with self._stream(channel, metadata) as replies:
                    return _joined(replies)
            method = channel.unary_unary(_SERVICE + self.method)
            return bytes(method(self.request, self.seconds_left(), metadata))
        except grpc.RpcError as error:
            raise AttemptError.of(error) from None

    async def send_async(self, channel: grpc.Channel, metadata: Metadata) -> bytes:
        if self._asks_first:
            asked = in_thread(lambda: self._ask_first(channel, metadata))
            if reply := await asyncio.wrap_future(asked):
                return reply
        try:
            if self.method == _STREAM:
                with self._stream(channel, metadata) as replies:
                    return await asyncio.wrap_future(in_thread(lambda: _joined(replies)))
            method = channel.unary_unary(_SERVICE + self.method)
            return await _awaited(method.future(self.request, self.seconds_left(), metadata))
        except grpc.RpcError as error:
            raise AttemptError.of(error) from None

    @property
    def _asks_first(self) -> bool:
        return self.input_bytes > (_MAX_UNASKED_BYTES if self.toolchain else _SMALL_INPUT_BYTES)

    def _ask_first(self, channel: grpc.Channel, metadata: Metadata) -> bytes | None:
        """Gets a refusal without the upload. Returns the reply if the input is over the limit."""
        deadline = time.monotonic() + QUERY_SECONDS
        deadline = deadline if self.deadline is None else min(deadline, self.deadline)
        reply = Call("Describe", b"", deadline).send(channel, metadata)
        daemon = pb.DescribeResponse.FromString(reply)
        if self.toolchain and daemon.toolchain not in ("", self.toolchain):
            # The daemon words the refusal, and counts it for its operator.
            empty = pb.CompileRequest(require_toolchain=self.toolchain)
            Call.compile(empty, deadline).send(channel, metadata)
        if self.input_bytes <= daemon.limits.input_bytes:
            return None
        return _too_large(self.targets, daemon.limits.input_bytes).SerializeToString()

    @contextlib.contextmanager
    def _stream(self, channel: grpc.Channel, metadata: Metadata) -> Iterator[Iterable[bytes]]:
        method = channel.stream_stream(_SERVICE + _STREAM)
        replies = method(self._messages(), self.seconds_left(), metadata)
        try:
            yield replies
        finally:
            replies.cancel()

    def _messages(self) -> Iterator[bytes]:
        yield self.request
        for offset in range(0, len(self.module), _CHUNK_BYTES):
            chunk = self.module[offset : offset + _CHUNK_BYTES]
            yield pb.CompileStreamRequest(chunk=chunk).SerializeToString()


def in_thread(action: Callable[[], T]) -> concurrent.futures.Future[T]:
    """The thread sees the action through even if its callers give up, and delays no exit."""
    future: concurrent.futures.Future[T] = concurrent.futures.Future()
    future.set_running_or_notify_cancel()

    def run() -> None:
        try:
            future.set_result(action())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run, name="passmill", daemon=True).start()
    return future


def _too_large(targets: tuple[str, ...], limit: int) -> pb.CompileResponse:
    """What the daemon would say."""
    message = f"the input is too large: the daemon's limit is {_format_bytes(limit)}"
    error = pb.Diagnostic(severity=pb.SEVERITY_ERROR, message=f"{message} (--max-input-size)")
    return pb.CompileResponse(
        results=[
            pb.Result(target=target, outcome=pb.OUTCOME_LIMIT, diagnostics=[error])
            for target in targets or [""]
        ]
    )


def _format_bytes(count: int) -> str:
    power = max(count.bit_length() - 1, 0) // 10
    return f"{count / 1024**power:.4g} {('B', 'KiB', 'MiB', 'GiB')[power]}"


def _joined(replies: Iterable[bytes]) -> bytes:
    outputs = defaultdict(list)
    for reply in map(pb.CompileStreamResponse.FromString, replies):
        if reply.HasField("output"):
            outputs[reply.output.result].append(reply.output.chunk)
        elif reply.HasField("refusal"):
            code = _CODES.get(reply.refusal.code, grpc.StatusCode.UNKNOWN)
            raise AttemptError(code, reply.refusal.message, reply.refusal.retry_after_ms / 1000)
        elif reply.HasField("done"):
            for index, result in enumerate(reply.done.results):
                result.output = b"".join(outputs.pop(index, []))
            return reply.done.SerializeToString()
    raise AttemptError(grpc.StatusCode.UNAVAILABLE, "the stream ended without an answer")


async def _awaited(future: Any) -> bytes:
    loop = asyncio.get_running_loop()
    ended = asyncio.Event()

    def wake(_: object) -> None:
        # The loop may have closed since the call was cancelled.
        with contextlib.suppress(RuntimeError):
            loop.call_soon_threadsafe(ended.set)

    try:
        future.add_done_callback(wake)
        await ended.wait()
    finally:
        future.cancel()
    reply: bytes = future.result()
    return reply

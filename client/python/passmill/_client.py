"""The blocking client and the awaited one."""

import functools
import time
from collections.abc import Iterable
from typing import Self, Unpack

from google.protobuf.message import Message

from passmill import _relay
from passmill._call import QUERY_SECONDS, Call
from passmill._connection import Connection
from passmill._endpoint import Credentials, Endpoint
from passmill._errors import CompileError
from passmill._request import CompileOptions, Module, RequestDefaults, Targets, build_request
from passmill.v1 import compiler_pb2 as pb

# For a daemon that has stopped answering. One that works replies at the request's own timeout.
_GRACE_SECONDS = 10.0
_MAX_SECONDS = 1e8


class _Base:
    def __init__(self, server: str | None = None, **credentials: Unpack[Credentials]) -> None:
        """`server` is unix:PATH or HOST:PORT[,...]; or $PASSMILL_SERVER, or the private daemon."""
        self._connection = Connection(Endpoint.resolve(server, credentials))
        self._defaults = RequestDefaults.from_variables()

    @property
    def address(self) -> str:
        """Asking for it starts no daemon."""
        return self._connection.address()

    def close(self) -> None:
        """Disconnects once the calls in progress have ended. A later call connects again."""
        self._connection.close()

    @classmethod
    def _shared(cls, server: str | None) -> Self:
        connection = _shared_connection(Endpoint.resolve(server))
        return cls._with(connection, RequestDefaults.from_variables())

    @classmethod
    def _with(cls, connection: Connection, defaults: RequestDefaults) -> Self:
        client = cls.__new__(cls)
        client._connection, client._defaults = connection, defaults
        return client

    def _request(
        self, module: Module, targets: Targets, options: CompileOptions
    ) -> pb.CompileRequest:
        request = build_request(module, targets, options)
        self._defaults.apply(request)
        return request


_shared_connection = functools.lru_cache(maxsize=16)(Connection)


class Client(_Base):
    """A connection to the service, for any number of threads and for forked processes."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def compile(
        self,
        module: Module,
        targets: Targets = (),
        *,
        check: bool = True,
        **options: Unpack[CompileOptions],
    ) -> list[pb.Result]:
        """As passmill.compile."""
        request = self._request(module, targets, options)
        reply = self._call(Call.compile(request, _compile_deadline(request)))
        return _results(pb.CompileResponse.FromString(reply), check)

    def bundle(
        self,
        results: Iterable[pb.Result],
        *,
        compress: bool = False,
        timeout: float = _MAX_SECONDS,
    ) -> bytes:
        """Joins one vendor's binaries into an offload bundle (AMD) or a fatbin (NVIDIA)."""
        reply = self._call(_query("Bundle", _bundle_request(results, compress), timeout))
        return pb.BundleResponse.FromString(reply).bundle

    def describe(self, *, timeout: float = QUERY_SECONDS) -> pb.DescribeResponse:
        """Versions, targets, limits, and the passes and back-end options that are allowed."""
        reply = self._call(_query("Describe", pb.DescribeRequest(), timeout))
        return pb.DescribeResponse.FromString(reply)

    def stats(self, *, timeout: float = QUERY_SECONDS) -> pb.GetStatsResponse:
        """Hits, misses, the queue and the workers since the daemon started."""
        reply = self._call(_query("GetStats", pb.GetStatsRequest(), timeout))
        return pb.GetStatsResponse.FromString(reply)

    def _call(self, call: Call) -> bytes:
        if _relay.is_needed:
            return _relay.call(self._connection.locate(call), call)
        return self._connection.call(call)


class AsyncClient(_Base):
    """Client for asyncio, on any number of event loops. Cancelling a task cancels its call."""

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self.close()

    async def compile(
        self,
        module: Module,
        targets: Targets = (),
        *,
        check: bool = True,
        **options: Unpack[CompileOptions],
    ) -> list[pb.Result]:
        """As passmill.compile."""
        request = self._request(module, targets, options)
        reply = await self._call(Call.compile(request, _compile_deadline(request)))
        return _results(pb.CompileResponse.FromString(reply), check)

    async def bundle(
        self,
        results: Iterable[pb.Result],
        *,
        compress: bool = False,
        timeout: float = _MAX_SECONDS,
    ) -> bytes:
        """As Client.bundle."""
        reply = await self._call(_query("Bundle", _bundle_request(results, compress), timeout))
        return pb.BundleResponse.FromString(reply).bundle

    async def describe(self, *, timeout: float = QUERY_SECONDS) -> pb.DescribeResponse:
        """As Client.describe."""
        reply = await self._call(_query("Describe", pb.DescribeRequest(), timeout))
        return pb.DescribeResponse.FromString(reply)

    async def stats(self, *, timeout: float = QUERY_SECONDS) -> pb.GetStatsResponse:
        """As Client.stats."""
        reply = await self._call(_query("GetStats", pb.GetStatsRequest(), timeout))
        return pb.GetStatsResponse.FromString(reply)

    async def _call(self, call: Call) -> bytes:
        if _relay.is_needed:
            return await _relay.call_async(await self._connection.locate_async(call), call)
        return await self._connection.call_async(call)


def compile(
    module: Module,
    targets: Targets = (),
    *,
    server: str | None = None,
    check: bool = True,
    **options: Unpack[CompileOptions],
) -> list[pb.Result]:
    """Compiles LLVM IR, MLIR or PTX, as text, bytes or a Path. Returns a result for each target.

    With no targets, the target is the one that the module names. Raises CompileError if a target
    does not compile, unless `check` is false, and ServiceError if there is no answer or the request
    is refused.
    """
    return Client._shared(server).compile(module, targets, check=check, **options)


async def compile_async(
    module: Module,
    targets: Targets = (),
    *,
    server: str | None = None,
    check: bool = True,
    **options: Unpack[CompileOptions],
) -> list[pb.Result]:
    """As compile. Cancelling the task cancels the request."""
    return await AsyncClient._shared(server).compile(module, targets, check=check, **options)


def _query(method: str, request: Message, seconds: float) -> Call:
    return Call(method, request.SerializeToString(), _after(seconds))


def _after(seconds: float) -> float:
    return time.monotonic() + min(seconds, _MAX_SECONDS)


def _compile_deadline(request: pb.CompileRequest) -> float | None:
    return _after(request.timeout_seconds + _GRACE_SECONDS) if request.timeout_seconds else None


def _results(response: pb.CompileResponse, check: bool) -> list[pb.Result]:
    if check and any(result.outcome != pb.OUTCOME_OK for result in response.results):
        raise CompileError(response.results)
    return list(response.results)


def _bundle_request(results: Iterable[pb.Result], compress: bool) -> pb.BundleRequest:
    request = pb.BundleRequest(compress=compress)
    for result in results:
        end = result.ptx.offset if result.HasField("ptx") else None
        request.entries.add(target=result.target, binary=result.output[:end])
    return request

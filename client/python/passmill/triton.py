"""Sends Triton's stages after llir to the service.

Triton's hook for stages is not part of its cache key, so with the hook alone a kernel of either
compiler would be served as the other's. `enable` therefore also extends the `hash` method of the
two back ends, which is in the key, with the service's toolchain. Triton makes a back end for each
compile and asks for its hash before its stages. So `hash` is where it is decided whether a compile
goes to the service, and it leaves that decision on the back end for the hook. The key and the
stages then agree, even if the service comes or goes between the two. The request requires the
toolchain that is in the key, so an upgrade between the two is a fallback.
"""

import functools
import threading
import time
import warnings
from collections.abc import Callable
from typing import Any

import grpc

from passmill._client import Client
from passmill._errors import Error, ServiceError
from passmill._triton_stages import TRITON_VERSION, Stages, Unsupported, stages_by_backend
from passmill._variables import setting_variable
from passmill._version import VERSION
from passmill.v1 import compiler_pb2 as pb

__all__ = ["FallbackWarning", "Unsupported", "disable", "enable"]

# How long we go by what the service last said of itself, or by its absence.
_RECHECK_SECONDS = 30.0
_DESCRIBE_SECONDS = 30.0
_ABSENT = (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.DEADLINE_EXCEEDED)

Stage = Callable[[Any, dict[str, Any]], Any]


class FallbackWarning(UserWarning):
    """Triton's own stages compiled a kernel. The message says why."""


class _Hook:
    """One call of `enable`."""

    def __init__(self, client: Client, fallback: bool, timeout: float | None, earlier: Any) -> None:
        self.client, self.fallback, self.timeout, self.earlier = client, fallback, timeout, earlier
        self._heard: tuple[float, pb.DescribeResponse | ServiceError] | None = None

    def __call__(self, backend: Any, stages: dict[str, Stage], options: Any, *rest: Any) -> None:
        hook, service = getattr(backend, "_passmill", (None, None))
        if hook is self:
            self._replace(stages, stages_by_backend()[type(backend)](backend, options), service)
        # Last, so that it can wrap or replace our stages as it would Triton's.
        if self.earlier:
            self.earlier(backend, stages, options, *rest)

    def service(self) -> pb.DescribeResponse | ServiceError:
        heard = self._heard
        if heard and time.monotonic() < heard[0] + _RECHECK_SECONDS:
            return heard[1]
        answer: pb.DescribeResponse | ServiceError
        try:
            answer = self.client.describe(timeout=_DESCRIBE_SECONDS)
            # In a fleet, the replica that answered need not be one that may compile.
            answer.toolchain = setting_variable("PASSMILL_REQUIRE_TOOLCHAIN") or answer.toolchain
        except ServiceError as error:
            if not self.fallback:
                raise
            answer = error
        self._heard = time.monotonic(), answer
        return answer

    def _replace(
        self, stages: dict[str, Stage], ours: Stages, service: pb.DescribeResponse | ServiceError
    ) -> None:
        own_text, own_binary = stages[ours.TEXT], stages[ours.BINARY]
        # The service's binary, by the text that it was made from.
        made: dict[str, bytes | None] = {}

        def text(llir: str, metadata: dict[str, Any]) -> Any:
            try:
                result = self._compile(ours, llir, service)
                source, made_binary = ours.outputs(result)
            except Error as error:
                self._fall_back(error, metadata)
                return own_text(llir, metadata)
            metadata["name"] = result.kernels[0].symbol
            metadata["passmill"] = {"key": result.key, "toolchain": result.toolchain}
            made[source] = made_binary
            return source

        def binary(source: str, metadata: dict[str, Any]) -> Any:
            if source in made:
                return made[source] or own_binary(source, metadata)
            if "fallback" not in metadata.get("passmill", {}):
                reason = f"the {ours.TEXT} comes from a file or from another hook"
                self._fall_back(Unsupported(reason), metadata)
            return own_binary(source, metadata)

        stages[ours.TEXT], stages[ours.BINARY] = text, binary

    def _compile(
        self, ours: Stages, llir: str, service: pb.DescribeResponse | ServiceError
    ) -> pb.Result:
        if isinstance(service, ServiceError):
            raise ServiceError(service.code, service.message)
        module, target, options = ours.request(llir, service)
        options["timeout"] = self.timeout
        options["require_toolchain"] = service.toolchain
        try:
            [result] = self.client.compile(module, target, **options)
        except ServiceError as error:
            if error.code in _ABSENT and self.fallback:
                self._heard = time.monotonic(), ServiceError(error.code, error.message)
            elif error.code == grpc.StatusCode.FAILED_PRECONDITION:
                self._heard = None
            raise
        if len(result.kernels) != 1:
            raise Unsupported("the module has more than one kernel")
        return result

    def _fall_back(self, error: Error, metadata: dict[str, Any]) -> None:
        if not self.fallback:
            raise error
        metadata["passmill"] = {"fallback": str(error)}
        _warn(error)


_enabled: _Hook | None = None
_switching = threading.Lock()


def enable(
    server: str | None = None, *, fallback: bool = True, timeout: float | None = 600
) -> None:
    """Sends the kernels that Triton compiles from now on to the service.

    `server` is as for passmill.compile, and `timeout` is for each kernel. Where the service is
    down, or cannot compile a kernel as Triton would, Triton's own stages run after a
    FallbackWarning. Without `fallback`, that raises a passmill.Error.
    """
    import triton

    global _enabled
    if timeout is not None and not timeout > 0:
        raise ValueError("timeout must be more than 0, or None")
    if not triton.__version__.startswith(TRITON_VERSION + "."):
        error = Unsupported(f"this is Triton {triton.__version__}, not {TRITON_VERSION}")
        if not fallback:
            raise error
        _warn(error)
        return
    client = Client(server)
    with _switching:
        _extend_hashes()
        _remove_hook()
        runtime = triton.knobs.runtime
        _enabled = _Hook(client, fallback, timeout, runtime.add_stages_inspection_hook)
        runtime.add_stages_inspection_hook = _enabled


def disable() -> None:
    """Returns to Triton's own stages and cache entries, and to the hook that was set before."""
    with _switching:
        _remove_hook()


def _remove_hook() -> None:
    global _enabled
    if _enabled is None:
        return
    import triton

    # Under a later hook, ours stays in the chain and does nothing.
    if triton.knobs.runtime.add_stages_inspection_hook is _enabled:
        triton.knobs.runtime.add_stages_inspection_hook = _enabled.earlier
    _enabled.client.close()
    _enabled = None


@functools.cache
def _extend_hashes() -> None:
    import triton

    def extended(own_hash: Callable[[Any], str]) -> Callable[[Any], str]:
        def backend_hash(backend: Any) -> str:
            hook, key = _enabled, own_hash(backend)
            # A subclass may have other stages.
            if hook is None or type(backend) not in stages_by_backend():
                backend._passmill = None, None
                return key
            service = hook.service()
            backend._passmill = hook, service
            if isinstance(service, ServiceError):
                return key
            # What we ask of the service is part of the compiler too.
            key += f"-passmill-{VERSION}-{service.toolchain}"
            # Such an entry must never be one that Triton's stages made: after a fallback, or under
            # a later hook that does not call ours.
            if not hook.fallback:
                key += "-only"
            if triton.knobs.runtime.add_stages_inspection_hook is not hook:
                key += "-hooked"
            return key

        return backend_hash

    for backend in stages_by_backend():
        backend.hash = extended(backend.hash)


def _warn(error: Error) -> None:
    warnings.warn(f"passmill: Triton's own stages run: {error}", FallbackWarning, stacklevel=1)

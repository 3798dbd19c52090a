"""Sends Triton's stages after llir to the service.

Triton's hook for stages is not part of its cache key, so with the hook alone a kernel of either
compiler would be served as the other's. `enable` therefore also extends the `hash` method of the
two back ends, which is in the key, with the service's toolchain. Triton makes a back end for each
compile and asks for its hash before its stages. So `hash` is where it is decided whether a compile
goes to the service, and it leaves that decision on the back end for the hook. The key and the
stages then agree, even if the service comes or goes between the two. The request requires the
toolchain that is in the key, so an upgrade between the two is a fallback.

Later builds also call the hook with no arguments, for a piece of the key. They do so at every
launch and name no back end, so that call cannot make the decision.
"""

import contextlib
import functools
import os
import threading
import time
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from typing import Any, NamedTuple

import grpc

from passmill import _inductor
from passmill._call import in_thread
from passmill._client import Client
from passmill._connection import Connection
from passmill._endpoint import Endpoint
from passmill._errors import CompileError, Error, ServiceError
from passmill._request import RequestDefaults
from passmill._triton_stages import TRITON_VERSION, Request, Stages, Unsupported, stages_by_backend
from passmill._triton_sweeps import extend_autotuner, extended_inductor_sweep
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


class _Settings(NamedTuple):
    """One call of `enable`. It is pickled for Inductor's workers."""

    endpoint: Endpoint
    defaults: RequestDefaults
    fallback: bool
    timeout: float | None


class _Hook:
    def __init__(self, settings: _Settings, earlier: Any) -> None:
        self.settings, self.fallback, self.earlier = settings, settings.fallback, earlier
        self.client = Client._with(Connection(settings.endpoint), settings.defaults)
        self._heard: tuple[float, pb.DescribeResponse | ServiceError] | None = None
        # By process ID, since a forked child has none of its parent's threads.
        self._first_answers: dict[int, Future[pb.DescribeResponse | ServiceError] | None] = {}

    def __call__(self, *given: Any, **named: Any) -> Any:
        backend, stages, options = (*given, None, None, None)[:3]
        hook, service = getattr(backend, "_passmill", (None, None))
        if hook is self and service is not None:
            is_private = self.settings.endpoint.private is not None
            ours = stages_by_backend()[type(backend)](backend, options, is_private=is_private)
            self._replace(stages, ours, service)
        # Last, so that it can wrap or replace our stages as it would Triton's.
        if self.earlier:
            return self.earlier(*given, **named)
        return ("", "") if backend is None else None

    def connect_early(self) -> None:
        """Triton first hashes its own files, which takes longer than connecting does."""
        if os.getpid() not in self._first_answers:
            self._first_answers[os.getpid()] = in_thread(self._ask)

    def service(self) -> pb.DescribeResponse | ServiceError:
        if first := self._first_answers.get(os.getpid()):
            try:
                first.result()
            finally:
                self._first_answers[os.getpid()] = None
        heard = self._heard
        if heard and time.monotonic() < heard[0] + _RECHECK_SECONDS:
            return heard[1]
        return self._ask()

    def _ask(self) -> pb.DescribeResponse | ServiceError:
        answer: pb.DescribeResponse | ServiceError
        try:
            answer = self.client.describe(timeout=_DESCRIBE_SECONDS)
            # In a fleet, the replica that answered need not be one that may compile.
            answer.toolchain = self.settings.defaults.require_toolchain or answer.toolchain
        except ServiceError as error:
            if not self.fallback:
                raise
            answer = error
        self._heard = time.monotonic(), answer
        return answer

    def _replace(
        self, stages: dict[str, Stage], ours: Stages, service: pb.DescribeResponse | ServiceError
    ) -> None:
        if not {ours.TEXT, ours.BINARY} <= stages.keys():
            self.fall_back(Unsupported("this build of Triton has other stages"), {})
            return
        own_text, own_binary = stages[ours.TEXT], stages[ours.BINARY]
        # The service's binary, by the text that it was made from.
        made: dict[str, bytes | None] = {}

        def described() -> pb.DescribeResponse:
            if isinstance(service, ServiceError):
                raise ServiceError(service.code, service.message)
            return service

        def text(llir: str, metadata: dict[str, Any]) -> Any:
            try:
                with _knowing_this_build():
                    result = self._compile(ours.request(llir, described()), described())
                    if len(result.kernels) != 1:
                        raise Unsupported("the module has more than one kernel")
                    source, made_binary = ours.outputs(result)
            except Error as error:
                self.fall_back(error, metadata)
                return own_text(llir, metadata)
            metadata["name"] = result.kernels[0].symbol
            metadata["passmill"] = _origin(result)
            made[source] = made_binary
            return source

        def binary(source: str, metadata: dict[str, Any]) -> Any:
            if made.get(source) or "fallback" in metadata.get("passmill", {}):
                return made.get(source) or own_binary(source, metadata)
            try:
                with _knowing_this_build():
                    if request := ours.request_for_binary(source, described()):
                        result = self._compile(request, described())
                        metadata["passmill"] = _origin(result)
                        return ours.binary(result)
                if source not in made:
                    raise Unsupported(f"the {ours.TEXT} comes from a file or from another hook")
            except Error as error:
                self.fall_back(error, metadata)
            return own_binary(source, metadata)

        stages[ours.TEXT], stages[ours.BINARY] = text, binary

    def _compile(self, request: Request, service: pb.DescribeResponse) -> pb.Result:
        module, target, options = request
        options["timeout"] = self.settings.timeout
        options["require_toolchain"] = service.toolchain
        try:
            [result] = self.client.compile(module, target, **options)
        except ServiceError as error:
            if error.code in _ABSENT and self.fallback:
                self._heard = time.monotonic(), ServiceError(error.code, error.message)
            elif error.code == grpc.StatusCode.FAILED_PRECONDITION:
                self._heard = None
            raise
        except CompileError as error:
            if any(each.message.startswith("ptxas: ") for each in error.diagnostics):
                raise _ptxas_error()(error.results) from None
            raise
        return result

    def fall_back(self, error: Error, metadata: dict[str, Any]) -> None:
        if not self.fallback:
            raise error
        metadata["passmill"] = {"fallback": str(error)}
        _warn(str(error))


_enabled: _Hook | None = None
_switching = threading.RLock()
# In a worker of Inductor, whose own output is thrown away: the job's reasons for fallbacks.
_reasons_for_parent: list[str] | None = None


def enable(
    server: str | None = None, *, fallback: bool = True, timeout: float | None = 600
) -> None:
    """Sends the kernels that Triton compiles from now on to the service, torch.compile's included.

    `server` is as for passmill.compile, and `timeout` is for each kernel. Where the service is
    down, or cannot compile a kernel as Triton would, Triton's own stages run after a
    FallbackWarning. Without `fallback`, that raises a passmill.Error.
    """
    import triton

    if timeout is not None and not timeout > 0:
        raise ValueError("timeout must be more than 0, or None")
    try:
        if not triton.__version__.startswith(TRITON_VERSION + "."):
            raise Unsupported(f"this is Triton {triton.__version__}, not {TRITON_VERSION}")
        defaults = RequestDefaults.from_variables()
        with _knowing_this_build():
            _switch_to(_Settings(Endpoint.resolve(server), defaults, fallback, timeout))
    except Unsupported as error:
        disable()
        if not fallback:
            raise
        _warn(str(error))


def disable() -> None:
    """Returns to Triton's own stages and cache entries, and to the hook that was set before."""
    global _enabled
    with _switching:
        if _enabled is None:
            return
        import triton

        # Under a later hook, ours stays in the chain and does nothing.
        if triton.knobs.runtime.add_stages_inspection_hook is _enabled:
            triton.knobs.runtime.add_stages_inspection_hook = _enabled.earlier
        _enabled.client.close()
        _enabled = None


def _is_enabled() -> bool:
    return _enabled is not None


def _switch_to(settings: _Settings) -> None:
    import triton

    global _enabled
    with _switching:
        disable()
        runtime = triton.knobs.runtime
        hook = _Hook(settings, runtime.add_stages_inspection_hook)
        _extend_triton()
        _enabled = runtime.add_stages_inspection_hook = hook
        _extend_inductor()


@contextlib.contextmanager
def _knowing_this_build() -> Iterator[None]:
    """Builds of many commits have one version, and some lack what we call."""
    try:
        yield
    except (AttributeError, ImportError, TypeError) as error:
        raise Unsupported(f"this build of Triton is not one that we know: {error}") from error


@functools.cache
def _extend_triton() -> None:
    for backend in stages_by_backend():
        backend.__init__ = _extended_init(backend.__init__)
        backend.hash = _extended_hash(backend.hash)
        backend.add_stages = _checked_stages(backend.add_stages)
    # Without it, a sweep is only slower.
    with contextlib.suppress(AttributeError, ImportError):
        extend_autotuner(_is_enabled)


def _extended_init(own_init: Callable[..., None]) -> Callable[..., None]:
    def init(backend: Any, *given: Any, **named: Any) -> None:
        own_init(backend, *given, **named)
        if hook := _enabled:
            hook.connect_early()

    return init


def _extended_hash(own_hash: Callable[[Any], str]) -> Callable[[Any], str]:
    import triton

    def backend_hash(backend: Any) -> str:
        hook, key = _enabled, own_hash(backend)
        # A subclass may have other stages.
        service = hook.service() if hook and type(backend) in stages_by_backend() else None
        backend._passmill = hook, service
        # Such an entry must never be one that Triton's stages made.
        only = "-only" if hook and not hook.fallback else ""
        if not isinstance(service, pb.DescribeResponse):
            return key + only
        # What we ask of the service is part of the compiler too.
        key += f"-passmill-{VERSION}-{service.toolchain}{only}"
        # A later hook need not call ours.
        return key if triton.knobs.runtime.add_stages_inspection_hook is hook else key + "-hooked"

    return backend_hash


def _checked_stages(own_add_stages: Callable[..., None]) -> Callable[..., None]:
    """Without `fallback`, a compile fails at its end if none of our stages ran."""

    def add_stages(backend: Any, stages: dict[str, Stage], *rest: Any, **named: Any) -> None:
        own_add_stages(backend, stages, *rest, **named)
        hook, _ = getattr(backend, "_passmill", (None, None))
        if hook is None or hook.fallback:
            return
        name, last = list(stages.items())[-1]

        def checked(source: Any, metadata: dict[str, Any]) -> Any:
            binary = last(source, metadata)
            if "key" not in metadata.get("passmill", {}):
                raise Unsupported("another hook or back end compiled the kernel without passmill")
            return binary

        stages[name] = checked

    return add_stages


@functools.cache
def _ptxas_error() -> type[CompileError]:
    """Autotuners skip a configuration that ptxas refuses, and know it by Triton's exception."""
    from triton.runtime.errors import PTXASError

    def reduce(error: CompileError) -> tuple[type[CompileError], tuple[object]]:
        return CompileError, (error.results,)

    return type("CompileError", (CompileError, PTXASError), {"__reduce__": reduce})


@functools.cache
def _extend_inductor() -> None:
    def complain(reason: str) -> None:
        if _enabled:
            _enabled.fall_back(Unsupported(reason), {})

    _inductor.extend(
        lambda job: functools.partial(_in_worker, _enabled.settings if _enabled else None, job),
        lambda sweep: extended_inductor_sweep(sweep, _is_enabled),
        complain,
    )


def _in_worker(settings: _Settings | None, job: _inductor.Job, /, *args: Any, **kwargs: Any) -> Any:
    global _reasons_for_parent
    if settings is None:
        disable()
    elif _enabled is None or _enabled.settings != settings:
        _switch_to(settings)
    reasons = _reasons_for_parent = []
    return _ToParent(job(*args, **kwargs), reasons)


class _ToParent:
    """Unpickling it gives the warnings, and the job's result in its place."""

    def __init__(self, result: Any, reasons: list[str]) -> None:
        self._arguments = result, reasons

    def __reduce__(self) -> tuple[Any, ...]:
        return _in_parent, self._arguments


def _in_parent(result: Any, reasons: list[str]) -> Any:
    try:
        for reason in reasons:
            _warn(reason)
    except FallbackWarning as error:
        # A filter made it an error. Raised while unpickling, it would break the whole pool.
        return error
    return result


def _origin(result: pb.Result) -> dict[str, str]:
    return {"key": result.key, "toolchain": result.toolchain}


def _warn(reason: str) -> None:
    if _reasons_for_parent is not None:
        _reasons_for_parent.append(reason)
        return
    warnings.warn(f"passmill: Triton's own stages run: {reason}", FallbackWarning, stacklevel=1)

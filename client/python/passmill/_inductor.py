"""Reaches the processes in which torch.compile's back end, Inductor, runs Triton.

They may have started long before, so no variable would get there. But each job is a pickled
callable, and can be wrapped on its way. Importing PyTorch takes seconds, so a module that the
program has not imported is changed only if it does.
"""

import functools
import importlib.abc
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any, NamedTuple

Job = Callable[..., Any]


class _Method(NamedTuple):
    module: str
    owner: str
    name: str


# These take a job as their first argument.
_SENDERS = [
    _Method("torch._inductor.compile_worker.subproc_pool", "SubprocPool", "submit"),
    _Method(
        "torch._inductor.compile_worker.tracked_process_pool",
        "TrackedProcessPoolExecutor",
        "submit",
    ),
    _Method("torch._inductor.autotune_process", "TuningProcess", "put"),
]
# PyTorch 2.10 has no such pool.
_LATER_SENDER = _Method("torch._inductor.autotune_process", "AutotuneProcessPool", "submit")
_SWEEP = _Method(
    "torch._inductor.runtime.triton_heuristics", "CachingAutotuner", "_precompile_worker"
)


def extend(
    wrap_job: Callable[[Job], Job],
    wrap_sweep: Callable[[Job], Job],
    complain: Callable[[str], None],
) -> None:
    """`complain` is told of a version of PyTorch that sends its jobs in another way."""

    def wrap_sender(own: Job) -> Job:
        def send(self: Any, job: Any, /, *args: Any, **kwargs: Any) -> Any:
            sent = own(self, wrap_job(job) if callable(job) else job, *args, **kwargs)
            return _raising_warnings(sent) if isinstance(sent, Future) else sent

        return send

    wrappers = dict.fromkeys([*_SENDERS, _LATER_SENDER], wrap_sender) | {_SWEEP: wrap_sweep}

    def extend_module(module: ModuleType) -> None:
        for method in (each for each in wrappers if each.module == module.__name__):
            owner = getattr(module, method.owner, None)
            if own := getattr(owner, method.name, None):
                setattr(owner, method.name, functools.wraps(own)(wrappers[method](own)))
            elif method in _SENDERS:
                lacking = f"{method.owner}.{method.name}"
                complain(f"this PyTorch has no {lacking}, so its workers are out of reach")

    names = {method.module for method in wrappers}
    imported = names & sys.modules.keys()
    sys.meta_path.insert(0, _AfterImport(names - imported, extend_module))
    for name in imported:
        extend_module(sys.modules[name])


def _raising_warnings(future: Future[Any]) -> Future[Any]:
    """Inductor's own pools raise a result that is an exception, and Python's do not."""
    own = future.result

    def result(timeout: float | None = None) -> Any:
        if isinstance(value := own(timeout), Warning):
            raise value
        return value

    vars(future)["result"] = result
    return future


class _AfterImport(importlib.abc.MetaPathFinder):
    """Leaves the finding to the other finders."""

    def __init__(self, names: set[str], action: Callable[[ModuleType], None]) -> None:
        self._names, self._action = names, action

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in self._names:
            return None
        others = (finder for finder in sys.meta_path if finder is not self)
        spec = next(filter(None, (each.find_spec(name, path, target) for each in others)), None)
        if spec and spec.loader:
            spec.loader = _ThenAction(spec.loader, self._action)
        return spec


class _ThenAction(importlib.abc.Loader):
    def __init__(self, own: importlib.abc.Loader, action: Callable[[ModuleType], None]) -> None:
        self._own, self._action = own, action

    def exec_module(self, module: ModuleType) -> None:
        # Tracebacks ask the loader for the source.
        module.__loader__ = self._own
        if module.__spec__:
            module.__spec__.loader = self._own
        self._own.exec_module(module)
        self._action(module)

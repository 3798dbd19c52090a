"""Reaches the processes in which torch.compile's back end, Inductor, runs Triton.

They may have started long before, so no variable would get there. But each job is a pickled
callable, and can be wrapped on its way. Importing PyTorch takes seconds, so a module that the
program has not imported is changed only if it does.
"""

import functools
import importlib.abc
import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

Job = Callable[..., Any]

# By module: the class, and its method that takes a job as the first argument.
_SENDERS = {
    "torch._inductor.compile_worker.subproc_pool": ("SubprocPool", "submit"),
    "torch._inductor.compile_worker.tracked_process_pool": ("TrackedProcessPoolExecutor", "submit"),
    "torch._inductor.autotune_process": ("TuningProcess", "put"),
}


def wrap_jobs(wrap: Callable[[Job], Job], complain: Callable[[str], None]) -> None:
    """`complain` is told of a version of PyTorch that sends its jobs in another way."""

    def extend(module: ModuleType) -> None:
        class_name, method = _SENDERS[module.__name__]
        sender = getattr(module, class_name, None)
        own = getattr(sender, method, None)
        if own is None:
            complain(f"this PyTorch has no {class_name}.{method}, so its workers are out of reach")
            return

        @functools.wraps(own)
        def send(self: Any, job: Any, /, *args: Any, **kwargs: Any) -> Any:
            return own(self, wrap(job) if callable(job) else job, *args, **kwargs)

        setattr(sender, method, send)

    imported = _SENDERS.keys() & sys.modules.keys()
    sys.meta_path.insert(0, _AfterImport(_SENDERS.keys() - imported, extend))
    for name in imported:
        extend(sys.modules[name])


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

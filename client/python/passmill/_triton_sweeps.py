"""Compiles the configurations of an autotuning sweep side by side.

Triton's autotuner compiles one, times it, and goes on to the next. Here all are first compiled on
threads, by Triton's own AsyncCompileMode, and the sweep then finds them in the function's cache.
Errors are dropped: the sweep compiles such a configuration again, and treats it as it always does.

Inductor has an autotuner of its own, which compiles all of a kernel's configurations in one loop.
"""

import contextlib
import contextvars
import functools
import os
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

_MAX_THREADS = 32


def extend_autotuner(is_enabled: Callable[[], bool]) -> None:
    import triton
    from triton.runtime import _async_compile
    from triton.runtime.autotuner import Autotuner, Heuristics

    own_prune, own_bench, own_warmup = Autotuner.prune_configs, Autotuner._bench, Autotuner.warmup

    def is_ours(tuner: Any) -> bool:
        """A subclass may prune more, and a wrapper need not take `warmup` to mean no launch."""
        function = tuner.fn
        while type(function) is Heuristics:
            function = function.fn
        is_usual = type(tuner).prune_configs is prune_configs
        return is_usual and isinstance(function, triton.JITFunction) and is_enabled()

    def compile_ahead(configs: Sequence[Any], submit: Callable[[Any], object]) -> None:
        # The user may have a mode of their own, and the interpreter compiles nothing.
        is_taken = _async_compile.active_mode.get() is not None or triton.knobs.runtime.interpret
        if len(configs) > 1 and not is_taken:
            # Ctrl-C would leave the mode active in the caller's context.
            contextvars.copy_context().run(_side_by_side, configs, submit)

    @functools.wraps(own_prune)
    def prune_configs(tuner: Any, *args: Any, **kwargs: Any) -> Any:
        # The user's function may return an iterator.
        configs = list(own_prune(tuner, *args, **kwargs))
        # A sweep whose result is on the disk is pruned too, so this is too early to compile.
        tuner._passmill_sweep = configs if is_ours(tuner) else ()
        return configs

    @functools.wraps(own_bench)
    def bench(tuner: Any, *args: Any, config: Any, **meta: Any) -> Any:
        def submit(each: Any) -> None:
            current = meta | each.all_kwargs()
            # It may set the block shape of a tensor descriptor, which is part of the signature.
            if each.pre_hook:
                each.pre_hook(tuner.nargs | current)
            tuner.fn.run(*args, **current | {"warmup": True})

        compile_ahead(vars(tuner).pop("_passmill_sweep", ()), submit)
        return own_bench(tuner, *args, config=config, **meta)

    @functools.wraps(own_warmup)
    def warmup(tuner: Any, *args: Any, **kwargs: Any) -> Any:
        if is_ours(tuner):
            tuner.nargs = dict(zip(tuner.arg_names, args, strict=False))
            compile_ahead(
                list(own_prune(tuner, kwargs)),
                lambda each: tuner.fn.warmup(*args, **kwargs, **each.all_kwargs()),
            )
        return own_warmup(tuner, *args, **kwargs)

    Autotuner.prune_configs, Autotuner._bench, Autotuner.warmup = prune_configs, bench, warmup


def extended_inductor_sweep(
    own_sweep: Callable[[Any], None], is_enabled: Callable[[], bool]
) -> Callable[[Any], None]:
    """For CachingAutotuner._precompile_worker, which still takes the results in their order."""

    def sweep(tuner: Any) -> None:
        configs = getattr(tuner, "configs", None) or ()
        compile_config = getattr(tuner, "_precompile_config", None)
        is_done = getattr(tuner, "compile_results", True)
        if len(configs) < 2 or is_done or compile_config is None or not is_enabled():
            return own_sweep(tuner)
        with _threads_for(configs) as pool:
            # Inductor's settings are context variables.
            started = {
                id(each): pool.submit(contextvars.copy_context().run, compile_config, each)
                for each in configs
            }
            tuner._precompile_config = lambda config: (
                started[id(config)].result() if id(config) in started else compile_config(config)
            )
            try:
                return own_sweep(tuner)
            finally:
                del tuner._precompile_config

    return sweep


def _side_by_side(configs: Sequence[Any], submit: Callable[[Any], object]) -> None:
    import triton

    with _threads_for(configs) as pool, triton.AsyncCompileMode(pool, ignore_errors=True):
        for config in configs:
            with contextlib.suppress(Exception):
                submit(config)


@contextlib.contextmanager
def _threads_for(configs: Sequence[Any]) -> Iterator[ThreadPoolExecutor]:
    # A thread spends about half its time waiting for the service.
    threads = min(len(configs), 2 * len(os.sched_getaffinity(0)), _MAX_THREADS)
    pool = ThreadPoolExecutor(threads, thread_name_prefix="passmill sweep")
    # Triton's front end changes the filters for a while, and on threads can fail to restore them.
    with warnings.catch_warnings():
        try:
            yield pool
        finally:
            pool.shutdown(wait=False, cancel_futures=True)

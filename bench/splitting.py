"""What splitting by kernel gains, what it costs, and how it grows."""

import json
import re
import resource
import subprocess
import sys
import threading
from pathlib import Path
from typing import Any

from harness.costly_modules import SOURCES as COSTLY
from harness.costly_modules import costly_module
from harness.daemon import Daemon, children_of, status_bytes
from harness.inputs import SOURCES, modules_in, run_front_end, target_of
from harness.stock import stock_command, stock_environment
from measure import (
    compile_arguments,
    cpu_seconds_of_tree,
    medians,
    megabytes,
    milliseconds,
    print_header,
    print_row,
    timed_passmill,
    timed_stock,
)


def many_templates(folder: Path, target: str, copies: int) -> Path:
    """A module of 48 kernels for each copy of templates.cu."""
    body = (SOURCES / "templates.cu").read_text().replace('#include "gpu.h"', "")
    source = folder / f"templates_x{copies}.cu"
    spaces = [f"namespace copy{i} {{\n{body}\n}}\n" for i in range(copies)]
    source.write_text('#include "gpu.h"\n' + "".join(spaces))
    return run_front_end(source, target, folder / f"templates_x{copies}.{target}.bc")


def _result(daemon: Daemon, module: Path, *flags: str) -> dict[str, Any]:
    output = daemon.folder / ("kernels" if "--emit=kernels" in flags else "passmill.out")
    done = daemon.run(*compile_arguments(module, output, "--json", *flags))
    done.check_returncode()
    result: dict[str, Any] = json.loads(done.stdout)["results"][0]
    return result


def _case(daemon: Daemon, before: Path | None, module: Path, runs: int, *flags: str) -> None:
    def prepare() -> None:
        daemon.run("cache", "clear").check_returncode()
        if before:
            _result(daemon, before, *flags)

    def action() -> float:
        prepare()
        return timed_passmill(daemon, module, *flags)()

    stock, ours = medians([timed_stock(module, daemon.folder), action], runs)
    prepare()
    compiled = sum(not kernel["cached"] for kernel in _result(daemon, module, *flags)["kernels"])
    name = f"`{module.name}`" + (" after the original" if before else ", empty cache")
    name += "".join(f", `{flag}`" for flag in flags)
    print_row(name, milliseconds(stock), milliseconds(ours), f"{stock / ours:.2f}", compiled)


def _serial_share(daemon: Daemon, module: Path) -> None:
    """The split and the link are serial, and no worker count beats the longest part."""
    trace = daemon.folder / "trace.json"
    _result(daemon, module, "--no-cache", f"--trace={trace}")
    jobs = [e for e in json.loads(trace.read_text())["traceEvents"] if e.get("cat") == "job"]
    serial = sum(job["dur"] for job in jobs if job["name"].startswith(("split:", "link:")))
    parts = [job["dur"] for job in jobs if not job["name"].startswith(("split:", "link:"))]
    total = serial + sum(parts)
    gains = [total / (serial + max(sum(parts) / workers, *parts)) for workers in (2, 16, 64)]
    print_row(f"`{module.name}`", f"{serial / total:.1%}", *[f"{gain:.1f}" for gain in gains])


def _stock_cost(module: Path, folder: Path) -> tuple[float, int]:
    """The time, and the peak memory of the largest step."""
    seconds = timed_stock(module, folder)()
    measure = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True);"
        f"print(resource.getrusage({resource.RUSAGE_CHILDREN}).ru_maxrss * 1024)"
    )
    command = [sys.executable, "-c", measure, *stock_command(module, folder / "stock.out")]
    return seconds, int(subprocess.check_output(command, env=stock_environment()))


def _own_cost(module: Path, folder: Path, workers: int) -> tuple[float, int, float]:
    """The time, the peak memory of the largest worker or ptxas, and the time of the split."""
    with Daemon(folder / "growth", "--workers", workers) as daemon:
        peak, done = 0, threading.Event()

        def watch() -> None:
            nonlocal peak
            while not done.wait(0.1):
                for pid in [
                    p for worker in daemon.workers() for p in (worker, *children_of(worker))
                ]:
                    try:
                        peak = max(peak, status_bytes(pid, "VmHWM"))
                    except (OSError, StopIteration):
                        continue  # It has just exited.

        watcher = threading.Thread(target=watch)
        watcher.start()
        daemon.run("cache", "clear")
        seconds = timed_passmill(daemon, module)()
        done.set()
        watcher.join()
        rows = _result(daemon, module)["passes"]
    return seconds, peak, sum(row["seconds"] for row in rows if row["stage"] == "split")


def _overhead(daemon: Daemon, name: str, module: Path, runs: int) -> None:
    """The least CPU of the daemon and its workers, since a busy machine only ever adds to it."""

    def cost(*flags: str) -> tuple[float, int]:
        daemon.run("cache", "clear").check_returncode()
        before = cpu_seconds_of_tree(daemon.process.pid)
        result = _result(daemon, module, *flags)
        return cpu_seconds_of_tree(daemon.process.pid) - before, Path(
            result["output"]
        ).stat().st_size

    before = daemon.stats()["parts_compiled"]
    seconds, size = cost()
    parts = daemon.stats()["parts_compiled"] - before
    if parts == 0:
        print_row(name, target_of(module), milliseconds(seconds), "not split", "", "")
        return
    # A pipeline of the request's own keeps a module whole.
    samples = [(cost("--passes=default<O3>"), cost()) for _ in range(runs)]
    (whole_seconds, whole_size), (seconds, size) = map(min, zip(*samples, strict=True))
    ratios = f"{seconds / whole_seconds:.2f}", f"{size / whole_size:.2f}"
    print_row(name, target_of(module), milliseconds(whole_seconds), parts, *ratios)


def run_overhead(inputs: Path, folder: Path, runs: int) -> None:
    print_header(
        "Module", "Target", "Whole, CPU ms", "Parts", "CPU, split/whole", "Size, split/whole"
    )
    with Daemon(folder, "--workers", 1) as daemon:
        for module in modules_in(inputs):
            if re.search(r"_(templates|math|math_g)\.", module.name):
                _overhead(daemon, f"`{module.name}`", module, runs)
        for target in ("gfx942", "sm_80"):
            for name in COSTLY:
                _overhead(daemon, name, costly_module(name, target, folder), runs)
        for name in ("shared templates", "shared types"):
            _overhead(daemon, f"{name}, `-g`", costly_module(name, "gfx942", folder, "-g"), runs)


def run(inputs: Path, folder: Path, runs: int) -> None:
    hip, cuda = inputs / "hip_templates.gfx942.bc", inputs / "cuda_templates.sm_80.bc"
    hip_edited = inputs / "hip_templates_edited.gfx942.bc"
    cuda_edited = inputs / "cuda_templates_edited.sm_80.bc"
    with Daemon(folder) as daemon:
        print_header("Case", "Stock, ms", "passmill, ms", "Times", "Kernels compiled")
        _case(daemon, None, hip, runs)
        _case(daemon, None, cuda, runs)
        _case(daemon, hip, hip_edited, runs)
        _case(daemon, cuda, cuda_edited, runs, "--emit=kernels")
        _case(daemon, cuda, cuda_edited, runs)
        print_header(
            "Gain over one worker", "Serial share", "2 workers", "16 workers", "64 workers"
        )
        _serial_share(daemon, hip)
        _serial_share(daemon, cuda)


def run_growth(_inputs: Path, folder: Path, _runs: int) -> None:
    print_header("Module", "Stock", "1 worker", "2 workers", "Splitting")
    for target in ("gfx942", "sm_80"):
        for copies in (1, 10):
            module = many_templates(folder, target, copies)
            costs = [_stock_cost(module, folder)]
            own = [_own_cost(module, folder, workers) for workers in (1, 2)]
            costs += [(seconds, peak) for seconds, peak, _ in own]
            cells = [f"{seconds:.1f} s, {megabytes(peak)}" for seconds, peak in costs]
            print_row(f"{48 * copies} kernels, {target}", *cells, f"{milliseconds(own[0][2])} ms")

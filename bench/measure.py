"""Timing commands, and printing tables."""

import os
import statistics
import subprocess
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from harness.daemon import Daemon, children_of
from harness.inputs import flags_for, target_of
from harness.stock import stock_command, stock_environment

Action = Callable[[], float]


def timed(command: Sequence[str], environment: dict[str, str] | None = None) -> Action:
    """An action that runs the command and returns its wall time."""

    def action() -> float:
        start = time.perf_counter()
        subprocess.run(command, env=environment, stdout=subprocess.DEVNULL, check=True)
        return time.perf_counter() - start

    return action


def timed_call(action: Callable[[], object]) -> Action:
    def seconds() -> float:
        start = time.perf_counter()
        action()
        return time.perf_counter() - start

    return seconds


def timed_stock(module: Path, folder: Path) -> Action:
    return timed(stock_command(module, folder / "stock.out"), stock_environment())


def compile_arguments(module: Path, output: Path, *flags: str) -> list[object]:
    return ["compile", module, "-t", target_of(module), "-o", output, *flags_for(module), *flags]


def timed_passmill(daemon: Daemon, module: Path, *flags: str) -> Action:
    output = daemon.folder / ("kernels" if "--emit=kernels" in flags else "passmill.out")
    return timed(daemon.command(*compile_arguments(module, output, *flags)))


def medians(actions: Sequence[Action], runs: int) -> list[float]:
    """Takes turns between the actions, so that a slow moment of the machine hits all alike."""
    samples = [[action() for action in actions] for _ in range(runs)]
    return [statistics.median(column) for column in zip(*samples, strict=True)]


def own_cpu_seconds(daemon: Daemon) -> float:
    """Of the daemon itself, without its workers."""
    fields = Path(f"/proc/{daemon.process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def cpu_seconds_of_tree(pid: int) -> float:
    """What a process and its descendants have used so far, with those that have ended."""
    try:
        fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
        # What clock_getcpuclockid gives. The fields count in steps of 10 ms.
        own = time.clock_gettime(~pid << 3 | 2)
    except OSError:
        return 0
    ended = sum(map(int, fields[13:15])) / os.sysconf("SC_CLK_TCK")
    return own + ended + sum(map(cpu_seconds_of_tree, children_of(pid)))


def milliseconds(seconds: float) -> str:
    return f"{seconds * 1000:.1f}" if seconds < 0.1 else f"{seconds * 1000:,.0f}"


def megabytes(size: float) -> str:
    return f"{size / 1e6:,.0f} MB"


def print_header(*columns: str) -> None:
    print()
    print_row(*columns)
    print_row("---", *["---:"] * (len(columns) - 1))


def print_row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)

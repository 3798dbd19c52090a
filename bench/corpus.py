"""Each input through the stock tools and through passmill, not cached and cached."""

import statistics
from pathlib import Path

from harness.binaries import code_size, tool
from harness.daemon import Daemon, status_bytes, wait_for
from harness.inputs import modules_in, target_of
from harness.places import PROGRAMS
from measure import (
    medians,
    megabytes,
    milliseconds,
    print_header,
    print_row,
    timed_passmill,
    timed_stock,
)


def _compare(daemon: Daemon, inputs: Path, runs: int) -> None:
    print_header("Input", "Stock, ms", "Not cached, ms", "Times", "Hit, ms", "Times", "Code size")
    fresh_ratios, hit_ratios = [], []
    for module in modules_in(inputs):
        hit = timed_passmill(daemon, module)
        hit()
        actions = [timed_stock(module, daemon.folder), timed_passmill(daemon, module, "--no-cache")]
        stock, fresh, cached = medians([*actions, hit], runs)
        fresh_ratios.append(stock / fresh)
        hit_ratios.append(stock / cached)
        size = code_size(daemon.folder / "passmill.out") / code_size(daemon.folder / "stock.out")
        print_row(
            f"`{module.name}`",
            milliseconds(stock),
            milliseconds(fresh),
            f"{stock / fresh:.2f}",
            milliseconds(cached),
            f"{stock / cached:.0f}",
            f"{size:.3f}",
        )
    fresh_mean, hit_mean = map(statistics.geometric_mean, (fresh_ratios, hit_ratios))
    print_row("Geometric mean", "", "", f"**{fresh_mean:.2f}**", "", f"**{hit_mean:.0f}**", "")


def _hits_a_second(daemon: Daemon, inputs: Path) -> None:
    def size_of(module: Path) -> int:
        output = daemon.folder / "sized.out"
        daemon.run("compile", module, "-t", target_of(module), "-o", output).check_returncode()
        return output.stat().st_size

    small = [path for path in modules_in(inputs) if path.stat().st_size < 20_000]
    module = min(small, key=lambda path: abs(size_of(path) - 10_000))
    print_header(f"Hits of `{module.name}` ({size_of(module):,} bytes out)", "Replies a second")
    for clients in (1, 4, 16):
        rate = tool(PROGRAMS / "bench-hits", daemon.address, module, target_of(module), clients, 3)
        print_row(f"{clients} at a time", f"{float(rate):,.0f}")


def run(inputs: Path, folder: Path, runs: int) -> None:
    with Daemon(folder) as daemon:
        _compare(daemon, inputs, runs)
        _hits_a_second(daemon, inputs)
        stats = wait_for(daemon.stats)
        print_header("Resident memory after all that", "")
        beyond = status_bytes(daemon.process.pid) - stats["memory_cache_bytes"]
        print_row("The daemon, beyond its memory cache", megabytes(beyond))
        print_row("The largest idle worker", megabytes(max(map(status_bytes, daemon.workers()))))

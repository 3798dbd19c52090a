"""Triton alone beside Triton with passmill, cold and as a hit."""

import json
import statistics
import subprocess
from pathlib import Path
from typing import Any

from harness.daemon import Daemon
from harness.places import PROGRAMS, ROOT
from harness.triton import TRITON, triton_environment
from measure import milliseconds, print_header, print_row

TARGETS = ("gfx942", "sm_80", "sm_90")


def measured(timer: str, folder: Path, runs: int) -> list[dict[str, Any]]:
    if not (TRITON / "bin/python").exists():
        print("\nTriton is not installed, so it is skipped. scripts/setup --tests installs it.")
        return []
    environment = triton_environment(folder)
    environment["PYTHONPATH"] += f":{ROOT / 'bench'}:{ROOT / 'tests'}"
    with Daemon(folder) as daemon:
        command: list[object] = [TRITON / "bin/python", ROOT / "bench/sources/triton_times.py"]
        command += [timer, PROGRAMS / "passmill", daemon.address, daemon.process.pid, runs]
        output = subprocess.check_output([*map(str, command), *TARGETS], env=environment)
    return [json.loads(line) for line in output.splitlines()]


def print_table(title: str, part: str, rows: list[dict[str, Any]]) -> None:
    if rows:
        print_header(title, "Triton", "passmill, cold", "passmill, hit")
    for row in rows:
        own, *ours = (
            statistics.median(sample[part] for sample in row[way]) for way in ("own", "cold", "hit")
        )
        cells = (f"{milliseconds(seconds)} ({own / seconds:.2f} times)" for seconds in ours)
        print_row(row["name"], milliseconds(own), *cells)


def run(_inputs: Path, folder: Path, runs: int) -> None:
    rows = measured("kernels", folder, runs)
    print_table("After `llir`, ms", "tail", rows)
    print_table("All of `triton.compile`, ms", "total", rows)


def run_sweeps(_inputs: Path, folder: Path, runs: int) -> None:
    rows = measured("sweeps", folder, runs)
    print_table("Wall time, ms", "total", rows)
    print_table("CPU time, ms", "cpu", rows)

"""Triton alone beside Triton with passmill, cold and as a hit."""

import json
import statistics
import subprocess
from pathlib import Path

from harness.daemon import Daemon
from harness.places import PROGRAMS, ROOT
from harness.triton import TRITON, triton_environment
from measure import milliseconds, print_header, print_row

TIMER = ROOT / "bench/sources/triton_times.py"
TARGETS = ("gfx942", "sm_80", "sm_90")


def run(_inputs: Path, folder: Path, runs: int) -> None:
    if not (TRITON / "bin/python").exists():
        print("\nTriton is not installed, so it is skipped. scripts/setup --tests installs it.")
        return
    with Daemon(folder) as daemon:
        command: list[object] = [TRITON / "bin/python", TIMER, PROGRAMS / "passmill"]
        command += [daemon.address, runs, *TARGETS]
        output = subprocess.check_output(list(map(str, command)), env=triton_environment(folder))
    rows = [json.loads(line) for line in output.splitlines()]
    for title, part in (("After `llir`, ms", "tail"), ("All of `triton.compile`, ms", "total")):
        print_header(title, "Triton", "passmill, cold", "passmill, hit")
        for row in rows:
            own, *ours = (
                statistics.median(sample[part] for sample in row[way])
                for way in ("own", "cold", "hit")
            )
            cells = (f"{milliseconds(seconds)} ({own / seconds:.2f} times)" for seconds in ours)
            print_row(f"`{row['kernel']}`, {row['target']}", milliseconds(own), *cells)

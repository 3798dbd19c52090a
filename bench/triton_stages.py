"""Triton alone beside Triton with passmill, cold and as a hit."""

import json
import statistics
import subprocess
from pathlib import Path

from kit.daemon import Daemon, clean_environment
from kit.measure import milliseconds, print_header, print_row
from kit.places import BUILD, PROGRAMS, ROOT

TRITON = BUILD / "tools/triton"
TARGETS = ("gfx942", "sm_80", "sm_90")


def triton_environment(folder: Path) -> dict[str, str]:
    """For the Python of TRITON, with its ptxas, our package and the kernels."""
    environment = {
        name: value for name, value in clean_environment().items() if not name.startswith("TRITON_")
    }
    return environment | {
        "PATH": f"{TRITON / 'bin'}:{environment['PATH']}",
        "PYTHONPATH": f"{ROOT / 'client/python'}:{ROOT / 'bench/sources'}",
        "TRITON_CACHE_DIR": str(folder / "triton"),
    }


def run(_inputs: Path, folder: Path, runs: int) -> None:
    if not (TRITON / "bin/python").exists():
        print("\nTriton is not installed, so it is skipped. scripts/setup --tests installs it.")
        return
    with Daemon(folder) as daemon:
        command = [TRITON / "bin/python", "-m", "triton_times", PROGRAMS / "passmill"]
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

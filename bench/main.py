"""Runs benchmarks, and prints the tables of docs/performance.md."""

import argparse
import sys
import tempfile
from pathlib import Path

import corpus
import fleet
import headers
import interfaces
import jit
import launcher
import machines
import mlir
import project
import soak
import splitting
import tensors
import triton_stages
from harness.inputs import own_inputs

BENCHMARKS = {
    "corpus": corpus.run,
    "splitting": splitting.run,
    "overhead": splitting.run_overhead,
    "growth": splitting.run_growth,
    "mlir": mlir.run,
    "tensors": tensors.run,
    "fleet": fleet.run,
    "interfaces": interfaces.run,
    "jit": jit.run,
    "launcher": launcher.run,
    "machines": machines.run,
    "headers": headers.run,
    "triton": triton_stages.run,
    "sweep": triton_stages.run_sweeps,
    "soak": soak.run,
}
# For those that take long.
RUNS = {"launcher": 1, "headers": 1, "overhead": 2}


def main() -> None:
    if sys.argv[1:2] == ["project"]:
        sys.exit(project.main(sys.argv[2:]))
    parser = argparse.ArgumentParser(
        prog="scripts/bench",
        description=__doc__,
        epilog="For a project of your own, see scripts/bench project --help.",
    )
    parser.add_argument("name", choices=BENCHMARKS, nargs="+")
    parser.add_argument(
        "--inputs",
        type=Path,
        help="a folder of NAME.TARGET.ll and NAME.TARGET.bc (made by Clang from tests/sources)",
    )
    parser.add_argument("--runs", type=int, help="for each figure (5; fewer for the slow ones)")
    arguments = parser.parse_args()
    inputs = (arguments.inputs or own_inputs()).resolve()
    for name in arguments.name:
        with tempfile.TemporaryDirectory(prefix="passmill-bench-") as folder:
            runs = arguments.runs or RUNS.get(name, 5)
            BENCHMARKS[name](inputs, Path(folder), runs)


if __name__ == "__main__":
    main()

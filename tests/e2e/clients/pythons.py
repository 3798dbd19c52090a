"""Running Python programs, and those of the guides, in interpreters of their own."""

import subprocess

from harness.places import ROOT
from harness.requirements import require
from harness.triton import TRITON

PACKAGE = ROOT / "client/python"


def conda_python():
    """It has Triton, pip, and a current gRPC and protobuf."""
    return require((TRITON / "bin/python").exists() and TRITON / "bin/python", "Triton")


def run_python(python, program, environment, **options):
    """`program` is text or a path. Returns what it printed."""
    command = [python, *(["-c"] if isinstance(program, str) else []), program]
    environment = {"PYTHONPATH": str(PACKAGE)} | environment
    done = subprocess.run(
        command, env=environment, capture_output=True, text=True, timeout=300, **options
    )
    assert done.returncode == 0, done.stderr
    return done.stdout

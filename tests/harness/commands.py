"""Running a command to its end."""

import subprocess
from typing import Any

from harness.places import PROGRAMS


def output(*command: object, **options: Any) -> str:
    """What it printed. It must succeed."""
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
    done = subprocess.run(list(map(str, command)), text=True, **options)
    assert done.returncode == 0, done.stdout[-3000:] + (done.stderr or "")[-3000:]
    return str(done.stdout)


def run_passmill(
    environment: dict[str, str], *arguments: object, **options: Any
) -> subprocess.CompletedProcess[str]:
    command = list(map(str, [PROGRAMS / "passmill", *arguments]))
    return subprocess.run(
        command, env=environment, capture_output=True, text=True, timeout=300, **options
    )

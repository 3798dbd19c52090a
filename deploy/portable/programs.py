"""Running the programs that packaging needs."""

import os
import subprocess


def run(*command: object) -> str:
    """What it printed. The user's library path must not decide what is packaged."""
    environment = {name: value for name, value in os.environ.items() if not name.startswith("LD_")}
    environment.pop("DESTDIR", None)
    return subprocess.check_output(
        list(map(str, command)), env=environment | {"LC_ALL": "C"}, text=True
    )

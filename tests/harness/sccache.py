"""An sccache server in a folder of its own."""

import json
import subprocess
from pathlib import Path
from typing import Self

from harness.commands import output
from harness.daemon import clean_environment, wait_for
from harness.projects import SCCACHE


class Sccache:
    def __init__(self, folder: Path, **settings: str) -> None:
        """`settings` are more variables for the server."""
        folder.mkdir(parents=True)
        socket = folder / "socket"
        # For its clients.
        self.environment = {
            "SCCACHE_SERVER_UDS": str(socket),
            "SCCACHE_DIR": str(folder / "cache"),
            "SCCACHE_CONF": str(folder / "config"),
        }
        inherited = {k: v for k, v in clean_environment().items() if not k.startswith("SCCACHE_")}
        self._own = inherited | self.environment
        foreground = {"SCCACHE_START_SERVER": "1", "SCCACHE_NO_DAEMON": "1"}
        self.process = subprocess.Popen(
            [SCCACHE],
            env=self._own | settings | foreground | {"SCCACHE_IDLE_TIMEOUT": "0"},
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        wait_for(lambda: socket.exists() or self.process.poll() is not None)
        assert self.process.poll() is None, "sccache's server did not start"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.process.kill()
        self.process.wait()

    def hits(self) -> int:
        return self._count("cache_hits")

    def misses(self) -> int:
        return self._count("cache_misses")

    def _count(self, name: str) -> int:
        stats = json.loads(output(SCCACHE, "--show-stats", "--stats-format=json", env=self._own))
        return sum(stats["stats"][name]["counts"].values())

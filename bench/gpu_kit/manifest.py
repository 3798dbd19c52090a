"""The kit's manifest.json: for each target, commands and what they must leave in their buffers."""

import hashlib
import json
import zlib
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from gpu_kit.cases import Buffer, Numbers, holds_floats, packed

NAME = "manifest.json"
Word = Buffer | str | float


def _by_group(runs: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """So each group is reported early. Timed runs stay next to those they are compared with."""
    groups = ["timed" if "timed" in run else run["group"] for run in runs]
    return [
        run
        for wanted in dict.fromkeys(groups)
        for run, group in zip(runs, groups, strict=True)
        if group == wanted
    ]


class Manifest:
    def __init__(self, kit: Path) -> None:
        self._kit = kit
        self._runs: dict[str, list[dict[str, Any]]] = defaultdict(list)
        # By the identity of the numbers, which are kept so that it stays theirs.
        self._stored: dict[int, tuple[Numbers, str]] = {}
        (kit / "data").mkdir()

    def add(self, target: str, group: str, name: str, command: Sequence[Word]) -> None:
        words = [self._buffer(w) if isinstance(w, Buffer) else str(w) for w in command]
        self._runs[target].append({"group": group, "name": name, "command": words})

    def add_timed(
        self, target: str, by: str, name: str, size: int, command: Sequence[Word]
    ) -> None:
        """The command prints the seconds that it took to read and write `size` bytes."""
        self.add(target, f"timed, {by}", name, command)
        self._runs[target][-1]["timed"] = {"by": by, "bytes": size}

    def write(self, **facts: object) -> None:
        """Call it last: it has the checksum of every other file."""
        files = sorted(path for path in self._kit.rglob("*") if path.is_file())
        sums = {str(path.relative_to(self._kit)): zlib.crc32(path.read_bytes()) for path in files}
        targets = {target: _by_group(runs) for target, runs in self._runs.items()}
        (self._kit / NAME).write_text(json.dumps(facts | {"files": sums, "targets": targets}))

    def _buffer(self, buffer: Buffer) -> dict[str, Any]:
        described = {
            "name": buffer.name,
            "floats": holds_floats(buffer.before),
            "tolerance": buffer.tolerance,
            "repeat": buffer.repeat,
            "suffix": f":{len(buffer.before) * buffer.repeat // buffer.row}"
            if buffer.dynamic
            else "",
            "before": self._store(buffer.before),
        }
        after = "" if buffer.unspecified else self._store(buffer.after or buffer.before)
        return described | {"after": after}

    def _store(self, numbers: Numbers) -> str:
        if id(numbers) not in self._stored:
            data = packed(numbers)
            name = f"data/{hashlib.sha256(data).hexdigest()[:16]}"
            (self._kit / name).write_bytes(data)
            self._stored[id(numbers)] = numbers, name
        return self._stored[id(numbers)][1]

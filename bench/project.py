"""Builds the GPU files of a project plainly and under ccache, sccache and the launcher, and
compares each of the launcher's objects with the plain one. The objects go to a temporary folder.
The first file also pays for what each cache does once for a compiler."""

import argparse
import contextlib
import math
import os
import re
import signal
import struct
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from caches import CompileError, Cost, Way, all_ways
from compile_commands import Compile, gpu_compiles
from e2e.launcher.objects import assert_same_object, sections
from measure import print_header, print_row

FAILED = Cost(math.inf, math.inf)
DEVICE_SECTIONS = (".nv_fatbin", "__nv_relfatbin")


def _nvccs_device_code(path: Path) -> list[bytes]:
    """Empty for an object of Clang's, which has no symbol of this name."""
    data = path.read_bytes()
    own = sections(data) if b"\0fatbinData\0" in data else {}
    return [own[name] for name in DEVICE_SECTIONS if name in own]


def difference(ours: Path, plain: Path) -> str:
    """Empty if there is none."""
    if ours.read_bytes() == plain.read_bytes():
        return ""
    try:
        if theirs := _nvccs_device_code(plain):
            return "" if _nvccs_device_code(ours) == theirs else "the device code differs"
        assert_same_object(ours, plain)
    except AssertionError as error:
        return " ".join(f"differs {error}".split())[:200]
    except (struct.error, LookupError, ValueError):
        return "the bytes differ, and its format cannot be compared by kernel"
    return ""


class File:
    """One compile, and its latest object from each way."""

    def __init__(self, command: Compile, folder: Path) -> None:
        self.command, self.folder = command, folder
        folder.mkdir()

    def build(self, way: Way) -> Cost:
        # The same name each time, because Clang makes symbols of its command line.
        output = self.folder / "out.o"
        try:
            cost = way.run(self.command.writing(output), self.command.folder)
        except CompileError as error:
            if way.name in ("plain", "passmill"):
                raise
            print(error, file=sys.stderr)
            return FAILED
        for made in (output, output.with_suffix(".d")):
            if made.exists():
                made.rename(made.with_stem(way.name))
        return cost

    def reads(self, path: Path) -> bool:
        names = re.findall(r"(?:\\ |\S)+", (self.folder / "plain.d").read_text())
        return any((self.command.folder / n.replace("\\ ", " ")).resolve() == path for n in names)

    def verdict(self) -> tuple[bool, str]:
        """Whether the launcher's object is right, and that in words."""
        ours, theirs = self.folder / "passmill.o", self.folder / "plain.o"
        if not (why := difference(ours, theirs)):
            return True, "same"
        self.build(Way("again"))
        if difference(self.folder / "again.o", theirs):
            return True, "the compiler's own varies"
        return False, why


def _cells(figures: Sequence[float]) -> list[str]:
    return [f"{each:.2f}" if math.isfinite(each) else "failed" for each in figures]


def _table(title: str, files: Sequence[File], ways: Sequence[Way], *, again: bool = False) -> bool:
    """Builds the files, with the ways taking turns. Returns whether every object is right."""
    timed = ways[1:] if again else ways
    ratios = ["passmill / plain"] * (not again) + ["better cache / passmill"]
    print_header(title, *(way.name for way in timed), *ratios, "Outcome", "Object")

    def print_costs(name: str, costs: Sequence[Cost], *notes: str) -> None:
        row = [cost.wall * 1000 if again else cost.cpu for cost in costs]
        row += [row[-1] / row[0]] * (not again) + [min(row[-3:-1]) / row[-1]]
        print_row(name, *_cells(row), *notes)

    totals, right = [Cost()] * len(timed), 0
    for file in files:
        costs = [file.build(way) for way in timed]
        totals = [total + cost for total, cost in zip(totals, costs, strict=True)]
        report = ways[-1].last_report()
        is_right, verdict = file.verdict()
        right += is_right
        print_costs(file.command.source.name, costs, report.get("kind", report["outcome"]), verdict)
    print_costs("All", totals, "", f"{len(files) - right} of {len(files)} differ")
    return right == len(files)


@contextlib.contextmanager
def edited(path: Path, old: str, new: str) -> Iterator[None]:
    contents, status = path.read_bytes(), path.stat()
    try:
        path.write_bytes(contents.replace(old.encode(), new.encode(), 1))
        yield
    finally:
        path.write_bytes(contents)
        os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


def measure(compiles: Sequence[Compile], edit: Sequence[str] | None, folder: Path) -> bool:
    files = [File(each, folder / str(index)) for index, each in enumerate(compiles)]
    with all_ways(folder) as ways:
        right = _table("Cold, CPU seconds", files, ways)
        right &= _table("Unchanged, wall time in ms", files, ways, again=True)
        if edit:
            path = Path(edit[0]).resolve()
            # Clang's list leaves out what only the device code includes.
            affected = [file for file in files if file.reads(path)] or files
            with edited(path, *edit[1:]):
                right &= _table(f"After an edit of {path.name}, CPU seconds", affected, ways)
    return right


def main(words: Sequence[str]) -> int:
    """Returns 1 if a compile fails or an object differs."""
    parser = argparse.ArgumentParser(prog="scripts/bench project", description=__doc__)
    parser.add_argument("database", type=Path, metavar="COMPILE_COMMANDS.json")
    parser.add_argument(
        "--match", default="", metavar="REGEX", help="only sources whose path has it"
    )
    parser.add_argument("--limit", type=int, metavar="N", help="only the first N of them")
    parser.add_argument(
        "--edit",
        nargs=3,
        metavar=("FILE", "OLD", "NEW"),
        help="then replace the first OLD in FILE, rebuild what reads it, and put it back",
    )
    arguments = parser.parse_args(words)
    try:
        match = re.compile(arguments.match)
        compiles = [c for c in gpu_compiles(arguments.database) if match.search(str(c.source))]
        if (
            arguments.edit
            and arguments.edit[1].encode() not in Path(arguments.edit[0]).read_bytes()
        ):
            parser.error(f"{arguments.edit[0]} does not contain {arguments.edit[1]!r}")
    except re.error as error:
        parser.error(f"--match: {error}")
    except OSError as error:
        parser.error(f"cannot read {error.filename}: {error.strerror}")
    except ValueError as error:
        parser.error(f"{arguments.database} is not a compilation database: {error}")
    if not (compiles := compiles[: arguments.limit]):
        parser.error(f"{arguments.database} has no such HIP or CUDA compile")

    # So that the edit is undone.
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda number, _: sys.exit(128 + number))
    with tempfile.TemporaryDirectory(prefix="passmill-bench-") as folder:
        try:
            return 0 if measure(compiles, arguments.edit, Path(folder)) else 1
        except (CompileError, OSError) as error:
            print(f"{parser.prog}: {error}", file=sys.stderr)
            return 1

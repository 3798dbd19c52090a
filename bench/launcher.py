"""Files of examples/cmake under the plain compiler, ccache, sccache and the launcher."""

import shutil
import statistics
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from caches import Cost, Way, all_ways, launcher
from harness.daemon import Daemon
from harness.inputs import SOURCES
from harness.projects import CLANG, EXAMPLE, cuda_flags, nvcc, toolkit_flags
from measure import milliseconds, print_header, print_row

SEVEN_CHIPS = (75, 80, 86, 89, 90, 100, 120)
# A hit is repeated this often, but for no longer than HIT_SECONDS.
HITS = 15
HIT_SECONDS = 1
FIRST = '#include "project.h"\n__global__ void first(int* x) { *x = 1; }\n'
# The first also pays for what each cache does once for a compiler, such as hashing it.
FILES = {"first use": "first.cu", "one small kernel": "saxpy.cu"}
HEAVY = "primitives.cu"


def _nvcc(*chips: int) -> list[object]:
    return [nvcc(), *(f"-gencode=arch=compute_{chip},code=sm_{chip}" for chip in chips)]


def compilers() -> dict[tuple[str, str], list[object]]:
    """By its name, and that of the library that the heavy file uses under it."""
    hip = [CLANG, "-xhip", "--offload-arch=gfx942", *toolkit_flags("hip")]
    return {
        ("nvcc", "CUB"): _nvcc(80),
        ("Clang HIP", "rocPRIM"): [*hip, "-include", SOURCES / "old_hip.h"],
        ("Clang CUDA", "CUB"): [CLANG, "-xcuda", "--offload-arch=sm_80", *cuda_flags()],
    }


class Checkout:
    def __init__(self, folder: Path, compiler: Sequence[object]) -> None:
        self.folder, self.compiler = Path(shutil.copytree(EXAMPLE, folder)), compiler
        (folder / "build").mkdir()
        (folder / FILES["first use"]).write_text(FIRST)

    def edit_one_kernel(self) -> None:
        source = self.folder / HEAVY
        assert source.read_text().count("= 1.0f") == 1
        source.write_text(source.read_text().replace("= 1.0f", "= 2.0f"))

    def build(self, way: Way, source: str = HEAVY) -> Cost:
        """With a command like CMake's, and ccache set up to share between checkouts."""
        (self.folder / "build/a.o").unlink(missing_ok=True)
        flags = ["-O3", "-DNDEBUG", "-std=c++17", "-MD", "-MT", "a.o", "-MF", "a.d", "-o", "a.o"]
        command = [*self.compiler, *flags, "-c", self.folder / source]
        return way.run(command, self.folder / "build", CCACHE_BASEDIR=str(self.folder))


def _median_wall(way: Way, checkouts: Sequence[Checkout]) -> float:
    samples: list[float] = []
    for checkout in checkouts:
        if sum(samples) < HIT_SECONDS:
            samples.append(checkout.build(way).wall)
    return statistics.median(samples)


def _ran(way: Way) -> str:
    """The steps of the launcher's last command that came from no cache."""
    report = way.last_report()
    names = (step["name"] for step in report["steps"] if step["where"] != "cache")
    return ", ".join(dict.fromkeys(names)) or str(report["outcome"])


class Results:
    def __init__(self) -> None:
        # By table and row: for each run, a figure for each column.
        self.figures: dict[str, dict[str, list[list[float]]]] = defaultdict(
            lambda: defaultdict(list)
        )
        self.steps: dict[str, str] = {}

    def measure(self, name: str, library: str, compiler: list[object], folder: Path) -> None:
        own, *others = (Checkout(folder / f"checkout{n}", compiler) for n in range(HITS + 1))
        title = f"{name}, {library}"
        with all_ways(folder) as ways:
            for what, source in (FILES | {library: HEAVY}).items():
                costs = [own.build(way, source).cpu for way in ways]
                self.figures["cold"][f"{name}, {what}"].append(costs)
            for what, checkouts in (("unchanged", [own] * HITS), ("another checkout", others)):
                walls = [_median_wall(way, checkouts) for way in ways[1:]]
                self.figures["hit"][f"{title}: {what}"].append(walls)
            own.edit_one_kernel()
            self.figures["edit"][title].append([own.build(way).cpu for way in ways])
            self.steps[title] = _ran(ways[-1])

    def measure_service(self, folder: Path) -> None:
        checkout = Checkout(folder / "checkout", _nvcc(*SEVEN_CHIPS))
        with Daemon(folder / "daemon", "--toolchain", Path(str(nvcc())).parents[1]) as daemon:
            ours = launcher(folder / "client", PASSMILL_SERVER=daemon.address)
            ours.server = daemon.process.pid
            plain, served = checkout.build(Way("plain")), checkout.build(ours)
        figures = [plain.cpu, served.client, served.server]
        self.figures["service"]["nvcc, CUB, 7 chips"].append(figures)

    def medians(self, table: str) -> list[tuple[str, list[float]]]:
        return [
            (title, [statistics.median(column) for column in zip(*runs, strict=True)])
            for title, runs in self.figures[table].items()
        ]

    def show(self) -> None:
        caches = ["ccache", "sccache", "passmill"]
        print_header("Wall time, ms", *caches, "passmill / ccache")
        for title, row in self.medians("hit"):
            print_row(title, *map(milliseconds, row), f"{row[2] / row[0]:.2f}")
        print_header("Cold, CPU seconds", "plain", *caches, "passmill / plain")
        for title, row in self.medians("cold"):
            print_row(title, *(f"{each:.2f}" for each in [*row, row[3] / row[0]]))
        columns = ["plain", *caches, "better cache / passmill", "Steps that ran"]
        print_header("One kernel edited, CPU seconds", *columns)
        for title, row in self.medians("edit"):
            figures = [*row, min(row[1:3]) / row[3]]
            print_row(title, *(f"{each:.2f}" for each in figures), self.steps[title])
        print_header("On a service, CPU seconds", "plain", "client", "service", "client / plain")
        for title, row in self.medians("service"):
            print_row(title, *(f"{each:.2f}" for each in row), f"{row[1] / row[0]:.0%}")


def run(_inputs: Path, folder: Path, runs: int) -> None:
    results = Results()
    for n in range(runs):
        for index, ((name, library), compiler) in enumerate(compilers().items()):
            results.measure(name, library, compiler, folder / f"{n}-{index}")
        results.measure_service(folder / f"{n}-service")
    results.show()

"""A CMake project under plain Clang, ccache and the launcher."""

import shutil
import statistics
import subprocess
import time
from collections.abc import Callable
from pathlib import Path

from harness.daemon import Daemon, clean_environment
from harness.inputs import SOURCES
from harness.places import PROGRAMS
from harness.projects import ARCHITECTURES, CMAKE, EXAMPLE, cmake_environment
from measure import print_header, print_row

LAUNCHERS = {"Clang": "", "ccache": "ccache", "passmill": f"{PROGRAMS / 'passmill'};cc"}
CHAINED = "ccache, then passmill"
Edit = Callable[[str], str]
# Each works on the template-heavy file, after the one before.
EDITS: dict[str, Edit] = {
    "unchanged, after a clean": lambda text: text,
    "a comment edited": lambda text: text.replace("// Kernels made", "// Some kernels made"),
    "host code edited": lambda text: text.replace("blocks = 2", "blocks = 3"),
    "one kernel edited": lambda text: text.replace("= 1.0f", "= 2.0f"),
}


def configure(source: Path, build: Path, language: str, environment: dict[str, str]) -> None:
    name = language.upper()
    chips = ";".join(chip.removeprefix("sm_") for chip in ARCHITECTURES[language])
    settings = [f"-DGPU_LANGUAGE={name}", f"-DCMAKE_{name}_ARCHITECTURES={chips}"]
    subprocess.run(
        [CMAKE, "-GNinja", "-S", source, "-B", build, "-DCMAKE_BUILD_TYPE=Release", *settings],
        env=environment,
        stdout=subprocess.DEVNULL,
        check=True,
    )


def _own_templates(project: Path) -> None:
    """Puts templates.cu in the place of the library's, with the same things to edit."""
    library = (project / "primitives.cu").read_text()
    fill = next(line for line in library.splitlines() if "void fill" in line)
    host = "void runPrimitives(void*) { volatile int blocks = 2; }"
    header = '"project.h"\n__device__ int gid() { return blockIdx.x * blockDim.x + threadIdx.x; }'
    templates = (SOURCES / "templates.cu").read_text().replace('"gpu.h"', header)
    (project / "primitives.cu").write_text(f"// Kernels made here\n{templates}\n{fill}\n{host}\n")


class _Build:
    def __init__(self, folder: Path, language: str, library: bool, tool: str, server: str) -> None:
        self.project = Path(shutil.copytree(EXAMPLE, folder / "project"))
        if not library:
            _own_templates(self.project)
        self.folder = folder / "build"
        self.environment = clean_environment() | cmake_environment()
        self.environment |= {
            f"CMAKE_{language.upper()}_COMPILER_LAUNCHER": LAUNCHERS.get(tool, "ccache"),
            "CCACHE_DIR": str(folder / "ccache"),
            "PASSMILL_CACHE_DIR": str(folder / "client"),
            "PASSMILL_NO_FALLBACK": "1",
            "PASSMILL_SERVER": server,
        }
        if tool == CHAINED:
            self.environment |= {"CCACHE_PREFIX": f"{PROGRAMS}/passmill cc", "CCACHE_DEPEND": "1"}
        configure(self.project, self.folder, language, self.environment)

    def seconds(self, edit: Edit | None) -> float:
        source = self.project / "primitives.cu"
        if edit and (text := edit(source.read_text())) != source.read_text():
            source.write_text(text)
        else:
            self._ninja("clean")
        start = time.perf_counter()
        self._ninja("-j2")
        return time.perf_counter() - start

    def _ninja(self, argument: str) -> None:
        command = ["ninja", "-C", str(self.folder), argument]
        subprocess.run(command, env=self.environment, stdout=subprocess.DEVNULL, check=True)


def _one_run(folder: Path, language: str, library: bool) -> list[list[float]]:
    """The seconds by step and by tool. The tools take turns at each step."""
    with Daemon(folder / "own") as own, Daemon(folder / "chained") as chained:
        builds = [
            _Build(folder / str(index), language, library, tool, server)
            for index, (tool, server) in enumerate(
                [*((tool, own.address) for tool in LAUNCHERS), (CHAINED, chained.address)]
            )
        ]
        return [[build.seconds(edit) for build in builds] for edit in [None, *EDITS.values()]]


def run(_inputs: Path, folder: Path, runs: int) -> None:
    print_header("Seconds", *LAUNCHERS, CHAINED, "Clang / passmill", "ccache / passmill")
    for title, language, library in [
        ("rocPRIM", "hip", True),
        ("CUB", "cuda", True),
        ("HIP templates", "hip", False),
        ("CUDA templates", "cuda", False),
    ]:
        samples = [
            _one_run(folder / f"{language}{library}{n}", language, library) for n in range(runs)
        ]
        for step, rows in zip(["cold", *EDITS], zip(*samples, strict=True), strict=True):
            times = [statistics.median(column) for column in zip(*rows, strict=True)]
            ratios = [f"{baseline / times[2]:.2f}" for baseline in times[:2]]
            print_row(f"{title}: {step}", *(f"{each:.2f}" for each in times), *ratios)

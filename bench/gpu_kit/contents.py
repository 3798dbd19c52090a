"""What goes into a kit."""

import json
import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from gpu_kit import cases, tensor_cases
from gpu_kit.binaries import Binaries, Form, was_split
from gpu_kit.cases import EXAMPLES, SOURCES, Case
from gpu_kit.manifest import Manifest
from gpu_kit.programs import Programs
from harness.daemon import Daemon
from harness.inputs import run_front_end

OPTIMIZED, UNOPTIMIZED = Form("O3"), Form("O0", flags=("-O0",))
FATBIN, PTX, KERNELS = Form("fatbin", "bundle"), Form("PTX", "asm"), Form("kernels", "kernels")
# For each count of elements, from where a launch's overhead is all to well past any GPU's cache,
# how many calls are timed. They last about 0.2 s on the fastest, so most run at its full clock.
REPEATS = {1 << 16: 20001, 1 << 20: 20001, 1 << 24: 6001, 1 << 26: 2001}
# The device may be a CPU, and the host keeps its buffers in the host's memory, so large ones say
# nothing.
VULKAN_REPEATS = {1 << 16: 5, 1 << 20: 5}
# The same by the number of rows, for functions on tensors.
ROW_REPEATS, VULKAN_ROW_REPEATS = {1 << 10: 2001, 1 << 15: 201}, {64: 1}


def write_kit(kit: Path, daemon: Daemon, targets: Sequence[str]) -> None:
    programs = Programs(kit, daemon)
    try:
        _Contents(kit, daemon, programs, targets).write()
    finally:
        programs.stop()


class _Contents:
    def __init__(
        self, kit: Path, daemon: Daemon, programs: Programs, targets: Sequence[str]
    ) -> None:
        self.kit, self.daemon, self.programs, self.targets = kit, daemon, programs, targets
        self.chips = [target for target in targets if target != "vulkan"]
        self.binaries, self.manifest = Binaries(kit, daemon), Manifest(kit)

    def write(self) -> None:
        self.programs.add_hosts(bool(self.chips), "vulkan" in self.targets)
        self._examples()
        if self.chips:
            self._split_module()
            self._launcher_built()
        source = SOURCES / "cub_reduce.cu"
        cub = self.programs.add_nvcc_built("cub-reduce", source, self.chips) if self.chips else ""
        self._timed_reductions(cub)
        self._timed_tensors(cub)
        self.programs.finish()
        shutil.copy(SOURCES / "README", self.kit)
        described = json.loads(self.daemon.run("doctor", "--json").stdout)
        ptxas = next(c["version"] for c in described["components"] if c["name"] == "ptxas")
        self.manifest.write(
            passmill=described["version"],
            toolchain=described["toolchain"],
            cuda_major=int(ptxas.partition(".")[0] or 0),
        )

    def _examples(self) -> None:
        for case in cases.portable_examples():
            self._example(case, self.targets)
        if self.chips:
            self._example(cases.llvm_example(), self.chips)
            library = self._front_end(EXAMPLES / "ext_library.cu")
            for case in cases.linking_examples():
                self._example(case, self.chips, f"--link={library}")

    def _example(self, case: Case, targets: Sequence[str], *flags: str) -> None:
        forms = [(OPTIMIZED, targets), (UNOPTIMIZED, targets)]
        forms += [(FATBIN, self.chips), (PTX, self.chips)] if self.chips else []
        for form, wanted in forms:
            for result in self.binaries.compile(case.module, form, wanted, *flags):
                command = self.binaries.command(case, result)
                self.manifest.add(
                    result["target"], f"examples, {form.name}", case.module.stem, command
                )

    def _split_module(self) -> None:
        module, calls = (
            self._front_end(SOURCES / "sharing.cu", "-include", "gpu.h"),
            cases.sharing(),
        )
        for form in OPTIMIZED, UNOPTIMIZED, FATBIN, KERNELS:
            for result in self.binaries.compile(
                module, form, self.chips, "--backend-option=split-every-kernel"
            ):
                if not was_split(result):
                    raise RuntimeError(f"sharing.cu was not split for {result['target']}")
                for case in calls:
                    command = self.binaries.command(case, result)
                    self.manifest.add(
                        result["target"], f"split, {form.name}", case.function, command
                    )

    def _launcher_built(self) -> None:
        calls = cases.sharing_from_its_host()
        for level in "O3", "O0":
            program = self.programs.add_launcher_built(
                f"sharing-{level}", [SOURCES / "sharing_main.cu"], self.chips, f"-{level}"
            )
            for chip in self.chips:
                for case in calls:
                    command = [program, case.function, *case.arguments]
                    self.manifest.add(chip, f"launcher, {level}", case.function, command)
        project = EXAMPLES / "cmake"
        sources = [SOURCES / "project_main.cu", *sorted(project.glob("*.cu"))]
        program = self.programs.add_launcher_built(
            "project", sources, self.chips, "-O3", "-DONE_TYPE", f"-I{project}"
        )
        for chip in self.chips:
            self.manifest.add(chip, "launcher, O3", "examples/cmake", [program, *cases.project()])

    def _timed_reductions(self, cub: str) -> None:
        for reduction in cases.timed_reductions():
            module = self.daemon.folder / f"{reduction.name}.mlir"
            text = (SOURCES / "reduce.mlir").read_text()
            for word, value in reduction.words.items():
                text = text.replace(word, value)
            module.write_text(text)
            for result in self.binaries.compile(module, OPTIMIZED, self.targets):
                target = result["target"]
                for count, repeat in (REPEATS if target in self.chips else VULKAN_REPEATS).items():
                    name, buffers = f"{reduction.name} of {count}", reduction.buffers(count)
                    case = Case(module, "reduce", buffers)
                    command = self.binaries.command(case, result, f"--repeat={repeat}")
                    self.manifest.add_timed(target, "passmill", name, 4 * count, command)
                    if target in self.chips:
                        files = [replace(buffer, dynamic=False) for buffer in buffers]
                        command = [cub, reduction.name, repeat, count, *files]
                        self.manifest.add_timed(target, "CUB", name, 4 * count, command)

    def _timed_tensors(self, cub: str) -> None:
        for call in tensor_cases.timed_calls():
            module = self.daemon.folder / f"{call.name}.mlir"
            module.write_text(call.text)
            for result in self.binaries.compile(module, OPTIMIZED, self.targets, *call.flags):
                target = result["target"]
                repeats = ROW_REPEATS if target in self.chips else VULKAN_ROW_REPEATS
                for rows, repeat in repeats.items():
                    name, size = f"{call.name}, {rows} rows", call.bytes_moved(rows)
                    case = Case(module, "f", buffers := call.buffers(rows))
                    command = self.binaries.command(case, result, f"--repeat={repeat}")
                    self.manifest.add_timed(target, "passmill", name, size, command)
                    if target not in self.chips or call.name == "matmul":
                        continue
                    x, *_, out = (replace(buffer, dynamic=False) for buffer in buffers)
                    count = rows * tensor_cases.COLUMNS
                    copy = replace(x, name="copy", before=[0.0] * len(x.before), after=x.before)
                    command = [cub, "copy", repeat, count, x, copy]
                    self.manifest.add_timed(target, "copy", name, 8 * count, command)
                    if call.name == "row-sum":
                        command = [cub, "row-sum", repeat, count, x, out]
                        self.manifest.add_timed(target, "CUB", name, size, command)

    def _front_end(self, source: Path, *flags: str) -> Path:
        """IR for the oldest chip, which compiles for the others."""
        oldest = min(self.chips, key=lambda chip: int(chip.removeprefix("sm_")))
        return run_front_end(source, oldest, self.daemon.folder / f"{source.stem}.bc", *flags)

"""Builds the kit's executables.

A program that loads a driver cannot be static. So these link all else statically, and are built
against glibc 2.28, which scripts/setup installs with CUDA's compiler.
"""

import subprocess
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from os import cpu_count
from pathlib import Path

from gpu_kit.cases import EXAMPLES, SOURCES
from harness.daemon import Daemon, clean_environment
from harness.places import BUILD, PROGRAMS, ROOT
from harness.projects import CLANG

TOOLS = BUILD / "tools/gpu-kit"
_CUDA = TOOLS / "targets/x86_64-linux"
_TRIPLE = "x86_64-conda-linux-gnu"
_RUNTIME = _CUDA / "lib/libcudart_static.a"
# Most of their code reads JSON, and is not worth the optimizer's time.
_UNOPTIMIZED = ("host.cpp", "main.cpp")


class Programs:
    """The sources compile side by side, and `finish` links them."""

    def __init__(self, kit: Path, daemon: Daemon) -> None:
        self._kit, self._daemon = kit, daemon
        self._pool = ThreadPoolExecutor(cpu_count())
        self._links: dict[str, tuple[list[Future[Path]], Sequence[object]]] = {}
        self._objects = self._launched = 0
        [gcc] = (TOOLS / "lib/gcc" / _TRIPLE).iterdir()
        self._clang = [CLANG, f"--sysroot={TOOLS / _TRIPLE}/sysroot", f"--gcc-install-dir={gcc}"]
        self._clang.append(f"--target={_TRIPLE}")
        self._environment = clean_environment() | {
            "PASSMILL_SERVER": daemon.address,
            "PASSMILL_CACHE_DIR": str(daemon.folder / "client"),
        }
        (kit / "bin").mkdir()

    def add_hosts(self, cuda: bool, vulkan: bool) -> None:
        self._links["check"] = list(map(self._cpp, (SOURCES.parent / "check").glob("*.cpp"))), []
        shared = self._cpp(EXAMPLES / "hosts/host.cpp")
        if cuda:
            own = [self._cpp(EXAMPLES / "hosts/cuda.cpp")]
            self._links["bin/run-cuda"] = [shared, *own], [_CUDA / "lib/stubs/libcuda.so"]
        if vulkan:
            own = list(map(self._cpp, (EXAMPLES / "hosts").glob("vulkan*.cpp")))
            self._links["bin/run-vulkan"] = (
                [shared, *own],
                ["/usr/lib/x86_64-linux-gnu/libvulkan.so"],
            )

    def add_launcher_built(
        self, name: str, sources: Sequence[Path], chips: Sequence[str], *flags: str
    ) -> str:
        command = [PROGRAMS / "passmill", "cc", "--no-fallback", *self._clang, "-x", "cuda", *flags]
        command += [f"--cuda-path={self._toolkit()}", "-Wno-unknown-cuda-version", "-std=c++17"]
        command += [f"-isystem{_CUDA}/include/cccl", *(f"--offload-arch={c}" for c in chips)]
        self._launched += len(sources)
        self._links[f"bin/{name}"] = [self._compile(command, s) for s in sources], [_RUNTIME]
        return f"bin/{name}"

    def add_nvcc_built(self, name: str, source: Path, chips: Sequence[str]) -> str:
        command: list[object] = [TOOLS / "bin/nvcc", "-ccbin", TOOLS / f"bin/{_TRIPLE}-g++", "-O3"]
        command += [f"-gencode=arch=compute_{chip[3:]},code={chip}" for chip in chips]
        self._links[f"bin/{name}"] = [self._compile(command, source)], [_RUNTIME]
        return f"bin/{name}"

    def finish(self) -> None:
        flags = ["-fuse-ld=lld", "-s", "-static-libstdc++", "-static-libgcc", "-Wl,--gc-sections"]
        flags += ["-Wl,--allow-shlib-undefined", "-ldl", "-lrt", "-lpthread"]
        for name, (objects, libraries) in self._links.items():
            inputs = [each.result() for each in objects]
            self._run([*self._clang, *inputs, *libraries, *flags, "-o", self._kit / name])
        # Even --no-fallback lets a command run unchanged if it seems to have no device code.
        if (tally := self._daemon.stats()["launcher"])["served"] != self._launched:
            raise RuntimeError(f"the launcher did not compile everything: {tally}")

    def stop(self) -> None:
        self._pool.shutdown(cancel_futures=True)

    def _toolkit(self) -> Path:
        """The layout that Clang expects."""
        folder = self._daemon.folder / "cuda"
        if not folder.exists():
            folder.mkdir()
            for part in TOOLS / "bin", TOOLS / "nvvm", _CUDA / "include", _CUDA / "lib":
                (folder / part.name).symlink_to(part)
        return folder

    def _cpp(self, source: Path) -> Future[Path]:
        level = "-O0" if source.name in _UNOPTIMIZED else "-O2"
        # The libraries in /usr/include that these use are only headers.
        places = [f"-I{ROOT}", f"-isystem{_CUDA}/include", "-idirafter/usr/include"]
        return self._compile(["ccache", *self._clang, "-std=c++20", level, *places], source)

    def _compile(self, command: Sequence[object], source: Path) -> Future[Path]:
        self._objects += 1
        output = self._daemon.folder / f"{self._objects}.o"

        def run() -> Path:
            self._run([*command, "-c", source, "-o", output])
            return output

        return self._pool.submit(run)

    def _run(self, command: Sequence[object]) -> None:
        words = list(map(str, command))
        done = subprocess.run(words, env=self._environment, capture_output=True, text=True)
        if done.returncode != 0:
            raise RuntimeError(f"{' '.join(words)}\n{done.stderr}")

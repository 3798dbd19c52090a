"""A small project, built with the launcher and without it."""

import json
import re
import shutil
import subprocess

from harness.daemon import clean_environment
from harness.inputs import SOURCES
from harness.places import PROGRAMS
from harness.projects import ARCHITECTURES, CLANG, nvcc, toolkit_flags
from harness.requirements import require, require_cuda, require_rocm

# gpu.h stands in for the vendors' headers, which take seconds to read.
KERNEL = """#include "gpu.h"
#if defined(__CUDA_ARCH__) || defined(__HIP_DEVICE_COMPILE__)
#include "device only.h"
#else
#define FACTOR 0
#endif
static __device__ int calls;
static __global__ void scale(float* x) { asm volatile(""); x[1] = x[0] * FACTOR + x[2]; ++calls; }
void* NAME() { return (void*)scale; }
"""


class Checkout:
    """`language` is hip or cuda, for Clang, or nvcc."""

    def __init__(self, folder, server, language, cache=None):
        require_rocm() if language == "hip" else require_cuda()
        self.folder, self.language = folder, language
        (folder / "tmp").mkdir(parents=True)
        self.environment = clean_environment() | {
            "PASSMILL_SERVER": server,
            "PASSMILL_CACHE_DIR": str(cache or folder / "client"),
            "PASSMILL_REPORT": str(folder / "report.json"),
            "TMPDIR": str(folder / "tmp"),
            "CCACHE_DIR": str(folder / "ccache"),
        }
        shutil.copy(SOURCES / "gpu.h", folder)
        if language == "nvcc":
            self.write("gpu.h", "")
        self.write("a.cu", KERNEL)
        self.write("device only.h", "#define FACTOR 3\n")
        self.compiler = require(nvcc(), "nvcc") if language == "nvcc" else CLANG
        self.chips = ARCHITECTURES["hip" if language == "hip" else "cuda"]
        self.headers = ["-nogpuinc", "-fdeclspec"]
        self.unpacked = ["-Xcuda-fatbinary", "--compress=false"] * (language == "cuda")

    def write(self, name, text):
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / name).write_text(text)

    def script(self, name, text):
        self.write(name, f"#!/bin/bash\n{text}\n")
        (self.folder / name).chmod(0o755)
        return self.folder / name

    def flags(self, *more, source="a.cu"):
        if self.language == "nvcc":
            common = [f"-gencode=arch=compute_{chip[3:]},code={chip}" for chip in self.chips]
        else:
            chips = [f"--offload-arch={chip}" for chip in self.chips]
            common = ["-x", self.language, *chips, *toolkit_flags(self.language), *self.headers]
        return [*common, *self.unpacked, "-O2", "-c", self.folder / source, "-o", "a.o", *more]

    def run(self, *command, **options):
        options = {"capture_output": True, "text": True, "env": self.environment} | options
        return subprocess.run(list(map(str, command)), cwd=self.folder, timeout=300, **options)

    def launch(self, *command, **options):
        done = self.run(PROGRAMS / "passmill", "cc", *command, **options)
        assert not list((self.folder / "tmp").glob("passmill-cc-*"))
        return done

    def begin(self, *command):
        command = list(map(str, [PROGRAMS / "passmill", "cc", *command]))
        return subprocess.Popen(command, cwd=self.folder, env=self.environment)

    def build(self, *more, **options):
        """It fails if the command would run locally."""
        (self.folder / "a.o").unlink(missing_ok=True)
        done = self.launch("--no-fallback", self.compiler, *self.flags(*more, **options))
        assert done.returncode == 0, done.stderr
        return self.folder / "a.o"

    def compare(self, *arguments, compiler=None):
        """Runs both ways, and returns the two objects."""
        plain = self.run(compiler or self.compiler, *arguments)
        if (self.folder / "a.o").exists():
            (self.folder / "a.o").rename(self.folder / "plain.o")
        ours = self.launch(compiler or self.compiler, *arguments)
        assert (ours.returncode, ours.stdout, _without_chance(ours.stderr)) == (
            plain.returncode,
            plain.stdout,
            _without_chance(plain.stderr),
        )
        self.printed, self.status = ours.stderr, ours.returncode
        return self.folder / "a.o", self.folder / "plain.o"

    @property
    def report(self):
        """Of the last command."""
        return json.loads((self.folder / "report.json").read_text().splitlines()[-1])

    def where(self, name):
        return [step["where"] for step in self.report["steps"] if step["name"] == name]

    def tally(self):
        launcher = json.loads(self.run(PROGRAMS / "passmill", "stats", "--json").stdout)["launcher"]
        return launcher["local"] | ({"served": launcher["served"]} if launcher["served"] else {})


def _without_chance(messages):
    return re.sub(r"(/[^\n:]*/)?tmpxft_\w+", "", messages)

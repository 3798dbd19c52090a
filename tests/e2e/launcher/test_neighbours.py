"""passmill cc in front of other caches and behind them, and under its other names."""

import json
import os
import shlex
import shutil
import uuid

import pytest

from e2e.launcher.objects import sections
from harness.commands import output
from harness.daemon import clean_environment
from harness.inputs import SOURCES
from harness.places import PROGRAMS
from harness.projects import CLANG, SCCACHE, nvcc, toolkit_flags
from harness.requirements import require, require_cuda, require_rocm
from harness.sccache import Sccache

# Only the device side reads tuning.h, and it is a system header. Other caches miss that.
KERNEL = """#ifdef __clang__
#include "gpu.h"
#endif
#if defined(__CUDA_ARCH__) || defined(__HIP_DEVICE_COMPILE__)
#include <tuning.h>
#else
#define VALUE 0
#endif
__global__ void fill(int* x) { *x = VALUE; }
"""


class Machine:
    """A source, and folders of links that stand for its compiler."""

    def __init__(self, folder, server, sccache, kind):
        self.folder, self.sccache = folder, sccache
        if kind == "nvcc":
            self.compiler = require(nvcc(), "nvcc")
            self.flags = ["-gencode=arch=compute_80,code=sm_80"]
        else:
            require_cuda() if kind == "cuda" else require_rocm()
            self.compiler = CLANG
            chip = "sm_80" if kind == "cuda" else "gfx90a"
            self.flags = ["-x", kind, f"--offload-arch={chip}", "-nogpuinc", "-fdeclspec"]
            self.flags += toolkit_flags(kind)
        self.flags += ["-isystem", "vendor", "-MD", "-MF", "a.d", "-c", "a.cu", "-o", "a.o"]
        self.environment = clean_environment() | sccache.environment
        self.environment |= {
            "PASSMILL_SERVER": server,
            "PASSMILL_CACHE_DIR": str(folder / "client"),
            "PASSMILL_REPORT": str(folder / "report"),
            "CCACHE_DIR": str(folder / "objects"),
            "CCACHE_SLOPPINESS": "include_file_ctime",
        }
        self.environment.pop("CCACHE_BASEDIR", None)
        self.write("gpu.h", (SOURCES / "gpu.h").read_text())
        # Otherwise the daemon would have what an earlier test published.
        self.write("a.cu", f"{KERNEL}// {uuid.uuid4()}\n")
        self.write("plain.cpp", "int plain() { return 1; }\n")
        self.write("report", "")
        self.use_links()

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(exist_ok=True)
        path.write_text(text)
        # Other caches do not trust a file as young as themselves. They still hash it.
        os.utime(path, (1e9 + len(text), 1e9 + len(text)))
        return path

    def use_links(self, *tools, names=()):
        """Puts a folder for each on the PATH. A tool is a program, a way to link it, or a script."""
        folders = [self.folder / f"links{index}" for index in range(len(tools))]
        for folder, tool in zip(folders, tools, strict=True):
            folder.mkdir()
            for name in names or [self.compiler.name]:
                self._add_link(folder / name, tool)
        rest = [self.folder, PROGRAMS, self.compiler.parent, os.environ["PATH"], SCCACHE.parent]
        self.environment["PATH"] = ":".join(map(str, [*folders, *rest]))

    def _add_link(self, link, tool):
        if tool.startswith("exec "):
            self.write(link, f'#!/bin/sh\n{self.expand(tool)} "$@"\n').chmod(0o755)
        elif tool.startswith("hard "):
            os.link(shutil.copy(self._find(tool.split()[1]), self.folder), link)
        elif tool == "copied sccache":
            shutil.copy(SCCACHE, link)
        else:
            link.symlink_to(self._find(tool))

    def _find(self, name):
        return shutil.which(name, path=self.environment["PATH"])

    def expand(self, text):
        return text.format(path=self.compiler, name=self.compiler.name)

    def run(self, start, *arguments):
        words = shlex.split(self.expand(start))
        return output("env", *words, *arguments, cwd=self.folder, env=self.environment, timeout=120)

    def build(self, start, value):
        """Edits the header, compiles, and checks that the device code has the value."""
        self.write("vendor/tuning.h", f"#define VALUE {value}\n")
        for made in ("a.o", "a.d"):
            (self.folder / made).unlink(missing_ok=True)
        assert not self.run(start, *self.flags)
        own = sections((self.folder / "a.o").read_bytes())
        assert value.to_bytes(4, "little") in own.get(".hip_fatbin", own.get(".nv_fatbin"))
        assert "a.cu" in (self.folder / "a.d").read_text()

    def build_and_edit(self, start):
        """Returns what the launcher made of a first build, the same again, and an edit."""
        for value in (123456789, 123456789, 1987654321):
            self.build(start, value)
        reports = map(json.loads, (self.folder / "report").read_text().splitlines())
        return [
            each.get("kind", each["outcome"])
            for each in reports
            if each.get("kind") != "no_device_code"
        ]

    def hits(self, cache):
        if cache == "sccache":
            return self.sccache.hits()
        counts = dict(line.split() for line in self.run("ccache --print-stats").splitlines())
        return int(counts["direct_cache_hit"]) + int(counts["preprocessed_cache_hit"])


@pytest.fixture
def machine(shared_daemon, folder, kind):
    require(SCCACHE.exists(), "sccache")
    with Sccache(folder / "server") as sccache:
        yield Machine(folder, shared_daemon.address, sccache, kind)


# The start of the command, and the folders of links on the PATH.
SETUPS = {
    "prefix": ("CCACHE_PREFIX='passmill cc' ccache {path}", []),
    "prefix-depend": ("CCACHE_PREFIX='passmill cc' CCACHE_DEPEND=1 ccache {path}", []),
    "prefix-word": ("CCACHE_PREFIX=passmill-cc ccache {name}", []),
    "ccache-launcher": ("ccache passmill cc {name}", []),
    "ccache-launcher-path": ("ccache passmill cc {path}", []),
    "ccache-word": ("CCACHE_DEPEND=1 ccache passmill-cc {name}", []),
    "sccache-launcher": ("sccache passmill cc {path}", []),
    "sccache-word": ("sccache passmill-cc {name}", []),
    "launcher-ccache": ("passmill cc ccache {name}", []),
    "launcher-sccache": ("passmill-cc sccache {path}", []),
    "twice": ("passmill-cc ccache passmill cc {name}", []),
    "link": ("{name}", ["passmill-cc"]),
    "two-links": ("{name}", ["passmill-cc", "passmill"]),
    "ccache-link": ("ccache {name}", ["passmill-cc"]),
    "sccache-link": ("sccache {name}", ["passmill-cc"]),
    "links-ours-ccache": ("{name}", ["passmill-cc", "ccache"]),
    "links-ccache-ours": ("{name}", ["ccache", "passmill-cc"]),
    "links-ours-sccache": ("{name}", ["passmill-cc", "sccache"]),
    "links-ours-hard": ("{name}", ["passmill-cc", "hard sccache"]),
    "links-hard-ours": ("{name}", ["hard ccache", "passmill-cc"]),
    "links-sccache-ours": ("{name}", ["sccache", "passmill-cc"]),
    "launcher-ccache-links": ("passmill cc {name}", ["ccache"]),
    "script-ccache": ("{name}", ["passmill-cc", "exec ccache {name}"]),
}
# The other caches go stale most easily with Clang's CUDA, which is also the quickest to compile.
SERVED = [("cuda", setup) for setup in SETUPS]
SERVED += [("hip", setup) for setup in ("prefix", "prefix-depend", "sccache-link")]
SERVED += [("nvcc", setup) for setup in ("prefix-depend", "sccache-launcher", "links-ccache-ours")]


@pytest.mark.parametrize(("kind", "setup"), SERVED)
def test_beside_another_cache_the_launcher_compiles_and_nothing_is_stale(machine, setup):
    start, links = SETUPS[setup]
    machine.use_links(*links)
    assert machine.build_and_edit(start) == ["compiled", "hit", "compiled"]


@pytest.mark.parametrize("kind", ["nvcc"])
def test_sccache_runs_the_steps_of_a_link_to_nvcc_by_itself(machine):
    machine.use_links("passmill-cc")
    assert "compiled" not in machine.build_and_edit("sccache {name}")
    assert machine.hits("sccache")


@pytest.mark.parametrize("kind", ["cuda"])
@pytest.mark.parametrize("tool", ["exec sccache {path}", "exec sccache {name}", "copied sccache"])
def test_a_compiler_that_hides_sccache_runs_uncached(machine, tool):
    machine.use_links("passmill-cc", tool)
    assert machine.build_and_edit("{name}") == ["untraceable"] * 3


@pytest.mark.parametrize("kind", ["cuda"])
def test_ccache_does_not_store_what_the_launcher_runs_unchanged(machine):
    machine.use_links("exec sccache {path}")
    start = "CCACHE_PREFIX=passmill-cc CCACHE_DEPEND=1 ccache {name}"
    assert machine.build_and_edit(start) == ["untraceable"] * 3


@pytest.mark.parametrize("kind", ["nvcc"])
@pytest.mark.parametrize(
    ("links", "outcomes"),
    [
        (["ccache", "passmill-cc"], ["compiled", "hit", "compiled"]),
        (["passmill-cc", "sccache"], ["compiled", "hit", "compiled"]),
        (["sccache", "passmill-cc"], ["untraceable"] * 3),
    ],
)
def test_the_host_compiler_of_nvcc_may_be_a_link(machine, links, outcomes):
    machine.use_links(*links, names=["gcc", "g++"])
    assert machine.build_and_edit("passmill-cc {path}") == outcomes


@pytest.mark.parametrize("kind", ["hip"])
@pytest.mark.parametrize(
    "setup",
    [
        "prefix",
        "launcher-ccache",
        "launcher-sccache",
        "ccache-link",
        "sccache-link",
        "links-ours-ccache",
        "links-ccache-ours",
        "links-ours-sccache",
        "links-ours-hard",
        "links-sccache-ours",
    ],
)
def test_plain_cpp_is_left_to_the_other_cache(machine, setup):
    start, links = SETUPS[setup]
    machine.use_links(*links)
    for _ in range(2):
        machine.run(start, "-c", "plain.cpp", "-o", "plain.o")
    assert "plain" in machine.run("nm plain.o")
    assert machine.hits("sccache" if "sccache" in " ".join([start, *links]) else "ccache") == 1


@pytest.mark.parametrize("kind", ["hip"])
def test_what_a_user_preprocesses_through_sccache_is_unchanged(machine):
    machine.use_links("passmill-cc")
    arguments = ["-x", "cuda", "-nogpuinc", "-nogpulib", "--cuda-host-only", "-E", "a.cu"]
    assert machine.run("sccache {name}", *arguments) == machine.run("{path}", *arguments)


@pytest.mark.parametrize("kind", ["hip"])
@pytest.mark.parametrize("start", ["cc", "passmill cc cc", "passmill-cc cc", "passmill-cc own/cc"])
@pytest.mark.parametrize("arguments", [["--version"], ["--help"], ["-v", "--json", "--", "stats"]])
def test_the_words_after_the_compiler_are_its_own(machine, start, arguments):
    for script in ("cc", "own/cc"):
        machine.write(script, f'#!/bin/sh\necho {script} "$@"\n').chmod(0o755)
    machine.use_links("passmill-cc", names=["cc"])
    assert machine.run(start, *arguments).split() == [start.split()[-1], *arguments]

"""scripts/bench project, on the smallest sources. Its figures are not checked."""

import json
import shutil
import subprocess
import sys

import pytest

from harness.commands import output
from harness.daemon import clean_environment
from harness.inputs import SOURCES
from harness.places import ROOT
from harness.projects import CLANG, SCCACHE, nvcc, toolkit_flags
from harness.requirements import require, require_rocm


def python(folder, *arguments):
    path = ":".join(str(ROOT / name) for name in ("bench", "tests", "client/python"))
    return subprocess.run(
        [sys.executable, *map(str, arguments)],
        cwd=folder,
        env=clean_environment() | {"PYTHONPATH": path},
        capture_output=True,
        text=True,
    )


def bench(folder, *arguments):
    return python(folder, ROOT / "bench/main.py", "project", *arguments)


def hip():
    require_rocm()
    flags = ["-xhip", "--offload-arch=gfx90a", "-nogpuinc", "-fdeclspec", "-O2"]
    return [str(CLANG), *flags, *toolkit_flags("hip")]


def test_it_builds_the_gpu_files_and_leaves_the_project_as_it_was(folder):
    require(SCCACHE.exists(), "sccache")
    for name in ("gpu.h", "saxpy.cu", "histogram.cu"):
        shutil.copy(SOURCES / name, folder)
    (folder / "own.o").write_text("the project's")
    entries = [
        {
            "file": name,
            "arguments": ["ccache", *hip(), "-MD", "-MFown.d", "-c", name, "-o", "own.o"],
        }
        for name in ("saxpy.cu", "histogram.cu")
    ]
    entries.append({"file": "host.cpp", "command": "g++ -c host.cpp"})
    (folder / "all.json").write_text(json.dumps([each | {"directory": "."} for each in entries]))

    def state():
        return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in folder.iterdir()}

    before = state()
    done = bench(folder, "all.json", "--edit", "saxpy.cu", "+ y[i]", "- y[i]")
    assert done.returncode == 0, done.stdout + done.stderr
    assert state() == before
    rows = [line.strip("| ").split(" | ") for line in done.stdout.splitlines() if ".cu |" in line]
    assert [(row[0], *row[-2:]) for row in rows] == [
        ("saxpy.cu", "compiled", "same"),
        ("histogram.cu", "compiled", "same"),
        ("saxpy.cu", "hit", "same"),
        ("histogram.cu", "hit", "same"),
        ("saxpy.cu", "compiled", "same"),
    ]


@pytest.mark.parametrize("kind", ["nvcc", "hip"])
def test_it_tells_another_kernel_from_the_same_one(folder, kind):
    compiler = (
        [require(nvcc(), "nvcc")] if kind == "nvcc" else [*hip(), "-include", SOURCES / "gpu.h"]
    )
    (folder / "a.cu").write_text("__global__ void fill(int* x) { *x = VALUE; }\n")
    for name, value in [("first", 1), ("same", 1), ("other", 2)]:
        output(*compiler, f"-DVALUE={value}", "-c", "a.cu", "-o", "a.o", cwd=folder)
        (folder / "a.o").rename(folder / name)
    script = (
        "import pathlib, project, sys; print(project.difference(*map(pathlib.Path, sys.argv[1:])))"
    )
    assert python(folder, "-c", script, "first", "same").stdout == "\n"
    assert "differs" in python(folder, "-c", script, "first", "other").stdout


@pytest.mark.parametrize(
    ("contents", "more", "message"),
    [
        ("{", [], "is not a compilation database"),
        ('[{"file": "a.cu"}]', [], "each entry needs a directory"),
        ("[]", [], "has no such HIP or CUDA compile"),
        ("[]", ["--edit", "all.json", "old", "new"], "does not contain 'old'"),
        ("[]", ["--edit", "missing.cu", "old", "new"], "cannot read missing.cu"),
    ],
)
def test_bad_input_is_named(folder, contents, more, message):
    (folder / "all.json").write_text(contents)
    done = bench(folder, "all.json", *more)
    assert done.returncode == 2
    assert message in done.stderr

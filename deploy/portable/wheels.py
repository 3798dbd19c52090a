"""The Python package together with the programs.

pip puts a wheel's "scripts" into the environment's bin, and its "data" beside that. So the tree
keeps its layout, and the `passmill` on the PATH is the program itself.
"""

import shutil
import sys
import zipfile
from pathlib import Path

from wheel.wheelfile import WheelFile

from programs import run

_SOURCE = Path(__file__).resolve().parents[2] / "client/python"
_TAG = "py3-none-manylinux_2_28_x86_64"


def write_wheel(tree: Path, scratch: Path, *, compress: bool) -> Path:
    contents = scratch / "wheel"
    name = _unpack_pure_wheel(scratch, contents)
    (contents / f"{name}.dist-info/WHEEL").write_text(
        f"Wheel-Version: 1.0\nGenerator: passmill\nRoot-Is-Purelib: false\nTag: {_TAG}\n"
    )
    # A wheel holds no links, so passmill-cc becomes a copy.
    shutil.copytree(tree, data := contents / f"{name}.data/data")
    (data / "bin").rename(data.with_name("scripts"))

    file = scratch / f"{name}-{_TAG}.whl"
    with WheelFile(file, "w", zipfile.ZIP_DEFLATED if compress else zipfile.ZIP_STORED) as wheel:
        wheel.write_files(contents)
    return file


def _unpack_pure_wheel(scratch: Path, destination: Path) -> str:
    """Returns its name and version, as in passmill-1.0."""
    # setuptools writes into the source, and would package what an earlier build left there.
    leftovers = shutil.ignore_patterns("build", "*.egg-info")
    source = shutil.copytree(_SOURCE, scratch / "python", ignore=leftovers)
    offline = ["--no-build-isolation", "--no-deps", "--no-index"]
    run(sys.executable, "-m", "pip", "wheel", "--quiet", *offline, "--wheel-dir", source, source)
    [pure] = source.glob("*.whl")
    shutil.unpack_archive(pure, destination, "zip")
    return pure.name.removesuffix("-py3-none-any.whl")

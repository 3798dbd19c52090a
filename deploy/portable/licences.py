"""The licences of the other projects' code that a package holds."""

import shutil
from pathlib import Path

from programs import run

# Debian's packages whose archives or headers become part of the programs.
_COMPILED_IN = """
    libabsl-dev libc-ares-dev libc6-dev libcli11-dev libfmt-dev libgrpc++-dev liblld-22-dev
    libmlir-22-dev libprotobuf-dev libre2-dev libspdlog-dev libssl-dev
    libstdc++-12-dev libxxhash-dev libzstd-dev llvm-22-dev nlohmann-json3-dev spirv-headers
    spirv-tools zlib1g-dev
""".split()  # noqa: SIM905

_INTRODUCTION = """\
The programs in bin and the libraries in libexec hold code from the Debian 12 packages below.
Each has its licence in the file of its name. The texts that those files find in
/usr/share/common-licenses are in common-licenses here. AMD's licence is in share/passmill/rocm.

`apt-get source SOURCE=VERSION` fetches a package's source. The libraries in libexec/passmill differ
from Debian's only in which versions of glibc they ask for, and you may replace them with your own.

PACKAGE SOURCE=VERSION
"""


def add_licences(tree: Path, libraries: list[Path]) -> None:
    # dpkg knows some by their place in /lib, which is a link to /usr/lib.
    files = ("*" + str(library.resolve()).removeprefix("/usr") for library in libraries)
    owners = (line.partition(":")[0] for line in run("dpkg-query", "-S", *files).splitlines())
    packages = sorted({*_COMPILED_IN, *owners})

    folder = tree / "share/doc/passmill-licenses"
    shutil.copytree("/usr/share/common-licenses", folder / "common-licenses")
    for package in packages:
        shutil.copy(f"/usr/share/doc/{package}/copyright", folder / package)
    row = "${Package} ${source:Package}=${source:Version}\n"
    (folder / "README").write_text(_INTRODUCTION + run("dpkg-query", "-W", "-f", row, *packages))

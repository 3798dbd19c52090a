"""Makes the relocatable archive and the Python wheel from a finished build. Both hold one tree:

bin/                  the programs
libexec/passmill/     the shared libraries of the daemon and the worker
share/passmill/rocm/  AMD's device libraries
share/doc/            the docs, and the licences of all this
"""

import argparse
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

from libraries import carry_libraries
from licences import add_licences
from programs import run
from wheels import write_wheel


def setting_of(build: Path, name: str) -> str:
    found = re.search(rf"(?m)^{name}:\w+=(.*)$", (build / "CMakeCache.txt").read_text())
    return found[1] if found else ""


def install(build: Path, tree: Path) -> None:
    for_libraries = build / "libpassmill-glibc.so"
    if not for_libraries.exists():
        sys.exit(
            f"{build} is not linked for glibc 2.28; install micromamba, and run scripts/package"
        )
    run("cmake", "--install", build, "--strip", "--prefix", tree)
    if not (tree / "share/passmill/rocm/licenses").exists():
        sys.exit(
            f"{build} lacks AMD's device libraries; install micromamba, and run scripts/package"
        )
    # The C++ library and the systemd unit are for Debian.
    for folder in ("include", "lib"):
        shutil.rmtree(tree / folder)
    sysroot = Path(setting_of(build, "PASSMILL_SYSROOT"))
    add_licences(tree, carry_libraries(tree, sysroot, for_libraries))


def write_archive(tree: Path, file: Path, level: int) -> None:
    def for_anyone(entry: tarfile.TarInfo) -> tarfile.TarInfo:
        entry.uid = entry.gid = 0
        entry.uname = entry.gname = "root"
        entry.mode = 0o755 if entry.mode & 0o100 else 0o644
        return entry

    with tarfile.open(file, "w:gz", compresslevel=level) as archive:
        archive.add(tree, tree.name, filter=for_anyone)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("build", type=Path)
    parser.add_argument("destination", type=Path)
    parser.add_argument("--quick", action="store_true", help="do not compress, as for a test")
    arguments = parser.parse_args()
    build, destination = arguments.build.resolve(), arguments.destination.resolve()
    destination.mkdir(parents=True, exist_ok=True)
    name = f"passmill-{setting_of(build, 'CMAKE_PROJECT_VERSION')}"
    with tempfile.TemporaryDirectory(dir=destination) as scratch:
        tree = Path(scratch, name)
        install(build, tree)
        archive = Path(scratch, f"{name}-linux-x86_64.tar.gz")
        write_archive(tree, archive, 0 if arguments.quick else 6)
        wheel = write_wheel(tree, Path(scratch), compress=not arguments.quick)
        for file in (archive, wheel):
            print(file.replace(destination / file.name))


try:
    main()
except subprocess.CalledProcessError as error:
    sys.exit(f"{error}\n{error.output}")

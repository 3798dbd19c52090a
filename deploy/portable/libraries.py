"""Carrying Debian's shared libraries to a machine with glibc 2.28.

A library names a version with each function that it takes from glibc, as in
pthread_create@GLIBC_2.34, and the loader refuses a version that its glibc lacks. Most such
functions are old ones that moved into libc from libpthread or libdl. So in our copy of a library,
those references lose their versions. They then find the function wherever the machine has it, or
else in libpassmill-glibc.so, which is cmake/newer_glibc.c.

glibc itself is not carried. The daemon must see the machine's users and host names through the
machine's own modules, and its cache keys name the C library that its tools run with.
"""

import re
import shutil
import struct
import sys
from collections.abc import Iterator
from pathlib import Path

from programs import run

_NEWEST = (2, 28)
_FIRST_VERSION = "GLIBC_2.2.5"
# Of glibc, what a program or libpassmill-glibc.so loads.
_GLIBC = ("libc.so.6", "libdl.so.2", "libm.so.6", "libpthread.so.0", "libresolv.so.2", "librt.so.1",
          "libutil.so.1")  # fmt: skip
_NO_VERSION = 1
# What takes a newer version's place in a library's list, where no symbol then uses it. libc, libm
# and the loader all have it, and its name is shorter.
_OLD_VERSION, _OLD_VERSION_HASH = b"GLIBC_2.4\0", 0x0D696914


def carry_libraries(tree: Path, sysroot: Path, newer_glibc: Path) -> list[Path]:
    """Copies all that the tree's programs load. Returns the originals."""
    loaded = (run("ldd", program) for program in (tree / "bin").iterdir())
    found = dict(re.findall(r"(?m)^\t(\S+) => (/.*) \(0x", "".join(loaded)))
    originals = {name: Path(path) for name, path in found.items() if name not in _GLIBC}
    usable = _usable_without_version([newer_glibc, *(sysroot / "lib64" / name for name in _GLIBC)])

    folder = tree / "libexec/passmill"
    folder.mkdir(parents=True)
    shutil.copy(newer_glibc, folder)
    for name, original in originals.items():
        copy = Path(shutil.copy(original, folder / name))
        references = re.findall(r" U (\w+)@(\S+)", run("nm", "-D", copy))
        newer = {symbol for symbol, version in references if _is_too_new(version)}
        if lacking := ", ".join(sorted(newer - usable)):
            sys.exit(f"{name} needs {lacking}; add that to cmake/newer_glibc.c")
        _drop_new_versions(copy)
        if newer:
            run("patchelf", "--add-needed", newer_glibc.name, copy)
    return list(originals.values())


def _is_too_new(version: str) -> bool:
    number = re.fullmatch(r"GLIBC_(\d+)\.(\d+)[.\d]*", version)
    return number is not None and (int(number[1]), int(number[2])) > _NEWEST


def _usable_without_version(libraries: list[Path]) -> set[str]:
    """Such a reference gets a function's first version, which a later one may have replaced."""
    symbols = run("nm", "-D", "--defined-only", *libraries)
    current = re.findall(r"(?m) (\w+)(?:@@\S+)?$", symbols)
    replaced = re.findall(rf"(?m) (\w+)@{re.escape(_FIRST_VERSION)}$", symbols)
    return set(current) - set(replaced)


def _drop_new_versions(library: Path) -> None:
    """patchelf can clear a symbol's version, but leaves it in the list that the loader checks."""
    sections = {
        name: (int(offset, 16), int(size, 16))
        for name, offset, size in re.findall(
            r"\] (\S+) +\S+ +\w{16} (\w+) (\w+)", run("readelf", "-SW", library)
        )
    }
    if ".gnu.version_r" not in sections:
        return
    data = bytearray(library.read_bytes())
    strings = sections[".dynstr"][0]
    # Several entries may share a name, so all are read before one is overwritten.
    too_new = [
        (entry, strings + name)
        for entry, name in _needed_versions(data, sections[".gnu.version_r"][0])
        if _is_too_new(data[strings + name : data.index(0, strings + name)].decode())
    ]
    dropped = set()
    for entry, name in too_new:
        data[name : name + len(_OLD_VERSION)] = _OLD_VERSION
        struct.pack_into("<I", data, entry, _OLD_VERSION_HASH)
        dropped.add(struct.unpack_from("<6xH", data, entry)[0])
    start, size = sections[".gnu.version"]
    for place in range(start, start + size, 2):
        if struct.unpack_from("<H", data, place)[0] in dropped:
            struct.pack_into("<H", data, place, _NO_VERSION)
    library.write_bytes(data)


def _needed_versions(data: bytearray, table: int) -> Iterator[tuple[int, int]]:
    """The offset of each Elf64_Vernaux, and of its name. An Elf64_Verneed heads each list."""
    while True:
        count, to_entries, to_next = struct.unpack_from("<2xH4xII", data, table)
        entry = table + to_entries
        for _ in range(count):
            name, to_next_entry = struct.unpack_from("<8xII", data, entry)
            yield entry, name
            entry += to_next_entry
        if to_next == 0:
            return
        table += to_next

"""What is inside the host objects that Clang makes of HIP and CUDA sources."""

import re
import struct
import subprocess
from collections import namedtuple

from kit.places import LLVM

Symbol = namedtuple("Symbol", "kind binding name size")


def sections(elf):
    (table,) = struct.unpack_from("<Q", elf, 0x28)
    count, names_index = struct.unpack_from("<HH", elf, 0x3C)
    headers = [struct.unpack_from("<IIQQQQ", elf, table + 64 * i) for i in range(count)]
    names = elf[headers[names_index][4] :]
    return {
        names[name : names.index(0, name)].decode(): elf[offset : offset + size]
        for name, _, _, _, offset, size in headers
    }


def images(path):
    """The embedded device code, by architecture. PTX is under "ptx:sm_NN", and may be packed."""
    found, own = {}, sections(path.read_bytes())
    if bundle := own.get(".hip_fatbin"):
        at = 32
        for _ in range(struct.unpack_from("<Q", bundle, 24)[0]):
            offset, size, length = struct.unpack_from("<QQQ", bundle, at)
            name = bundle[at + 24 : at + 24 + length].decode()
            at += 24 + length
            if size:
                found[name.partition("--")[2]] = bundle[offset : offset + size]
    if fatbin := own.get(".nv_fatbin"):
        at, end = 16, 16 + struct.unpack_from("<Q", fatbin, 8)[0]
        while at < end:
            kind, _, header, size, chip = struct.unpack_from("<HHIQ12xI", fatbin, at)
            found[f"{'ptx:' * (kind == 1)}sm_{chip}"] = fatbin[at + header : at + header + size]
            at += header + size
    return found


def symbols(elf):
    """Without the names that only number things or hash a path."""
    listing = subprocess.run(
        [LLVM / "llvm-readelf", "-sW", "-"], input=elf, capture_output=True, check=True
    ).stdout.decode()
    rows = re.findall(r"^ *\d+: \w+ +(\d+) (FUNC|OBJECT) +(\w+) .* (\S+)$", listing, re.M)
    return {
        Symbol(kind, binding, re.sub(r"_cuid_\w+", "_cuid", name), int(size))
        for size, kind, binding, name in rows
    }


def assert_same_object(ours, plain):
    """The same host code, and for each architecture the same symbols and code about as long."""
    host = [sections(path.read_bytes()) for path in (ours, plain)]
    assert host[0].keys() == host[1].keys()
    assert host[0][".text"] == host[1][".text"]
    assert images(ours).keys() == images(plain).keys()
    for chip, image in images(plain).items():
        if chip.startswith("ptx"):
            continue
        mine, theirs = (
            {s.name: s for s in symbols(elf) if s.binding != "LOCAL" and "$" not in s.name}
            for elf in (images(ours)[chip], image)
        )
        assert {s[:3] for s in mine.values()} == {s[:3] for s in theirs.values()}
        sizes = [sum(s.size for s in each.values()) for each in (mine, theirs)]
        assert abs(sizes[0] - sizes[1]) <= 0.02 * sizes[1], (chip, sizes)


def code(path):
    """The machine code of every architecture."""
    return {
        (chip, name): contents
        for chip, image in images(path).items()
        if not chip.startswith("ptx")
        for name, contents in sections(image).items()
        if name.startswith(".text")
    }

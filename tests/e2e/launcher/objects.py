"""What is inside the host objects that Clang makes of HIP and CUDA sources."""

import itertools
import re
import struct

from harness.device_code import Elf, describe, describe_ptx

HIDDEN = 2


def sections(data):
    elf = Elf(data)
    return {section.name: elf.contents(section) for section in elf.sections}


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
    return {symbol._replace(section=None, value=None) for symbol in Elf(elf).defined()}


def _matching(described, pattern):
    """The functions with an instruction that matches."""
    return {
        name
        for (kind, name), bodies in described.items()
        if kind == "code" and any(re.search(pattern, "\n".join(body)) for body in bodies)
    }


def _callers(described, callees):
    """On AMD, the functions that reach those."""
    found = set()
    while callees:
        pattern = "|".join(rf" {re.escape(name)}\+0" for name in callees)
        callees = _matching(described, pattern) - found
        found |= callees
    return found


def _without_allocation(body):
    """AMD's instructions without register numbers, copies, spills, waits and the stack pointer."""
    lines = (line for line in body if not re.match(r"s_\w+ s32,", line))
    lines = (re.sub(r"\b([asv])(\d+|\[\d+:\d+\])", r"\1", line) for line in lines)
    moves = (
        r"[sv]_mov\w+ [sv], [sv]$|v_accvgpr|v_(read|write)lane|buffer_\w+ [av], off|s_waitcnt|s_nop"
    )
    moves += r"|s_x?or_saveexec_b64 s, -1|s_mov_b64 exec, s"
    return tuple(re.sub(r"^(s_c?branch\w*).*", r"\1", i) for i in lines if not re.match(moves, i))


def assert_same_device_code(ours, plain, ptx=({}, {})):
    """The same instructions, data, symbols and resources. Only addresses may differ, and these:

    - A private variable that no instruction names may be left out, and a weak one may be kept:
      the part that defines it cannot know that the others' uses will be optimized away.
    - Unoptimized, Clang leaves AMD's library to read its control constants, and passmill folds them.
      Such a function is not compared.
    - On AMD, a caller keeps values in the registers that it knows its callee to leave alone. So the
      callers of those functions, and of hidden ones that a part has made private, are compared without
      what the register allocator adds.
    - An AMD kernel with an indirect call reserves the most that any function of its part uses.
    - Around a call, what ptxas makes of the same PTX depends on the order of the declarations. Where
      there is `ptx`, such a kernel is compared by that.
    """
    mine, theirs = describe(ours) | ptx[0], describe(plain) | ptx[1]
    folded = _matching(theirs, r" __oclc_\w+\+")
    hidden = [{s.name for s in symbols(elf) if s.visibility == HIDDEN} for elf in (ours, plain)]
    private = hidden[1] - hidden[0]
    weak = {s.name for s in symbols(ours) if (s.kind, s.binding) == ("OBJECT", "WEAK")}
    reallocated = _callers(theirs, folded | private)
    indirect = {
        name
        for (kind, name), each in theirs.items()
        if kind == "interface" and ".uses_dynamic_stack: true" in " ".join(map(str, min(each)))
    }
    by_ptx = {
        name
        for name in _matching(theirs, r"CALL\S* `\(\$\w+\$(?!__cuda)")
        if ("PTX", name) in theirs
    }
    for kind, name in sorted(mine.keys() | theirs.keys()):
        a, b = mine.get((kind, name), set()), theirs.get((kind, name), set())
        excused = {"data": not a, "code": name in folded, "usage": name in reallocated}.get(kind)
        if (
            excused
            or (not b and name in weak)
            or (kind not in ("PTX", "symbol") and name.rpartition(".")[2] in by_ptx)
        ):
            continue
        if kind == "code" and name in reallocated:
            a, b = set(map(_without_allocation, a)), set(map(_without_allocation, b))
        if kind == "usage" and name in indirect and a and b:
            assert all(map(int.__le__, *a, *b)), f"the usage of {name} differs: {a}, {b}"
        else:
            assert a == b, f"the {kind} of {name} differs: {_first_difference(a, b)}"


def _first_difference(a, b):
    ours, plain = (next(iter(x - y or x), ()) for x, y in ((a, b), (b, a)))
    return next((pair for pair in itertools.zip_longest(ours, plain) if pair[0] != pair[1]), None)


def assert_same_object(ours, plain):
    """The same host code, and for each architecture the same device code."""
    host = [sections(path.read_bytes()) for path in (ours, plain)]
    assert host[0].keys() == host[1].keys()
    for name in host[1]:
        assert not name.startswith(".text") or host[0][name] == host[1][name], name
    mine, theirs = images(ours), images(plain)
    assert mine.keys() == theirs.keys()
    for chip in theirs:
        if not chip.startswith("ptx") and mine[chip] != theirs[chip]:
            ptx = [
                describe_ptx(path, chip) if f"ptx:{chip}" in theirs else {}
                for path in (ours, plain)
            ]
            assert_same_device_code(mine[chip], theirs[chip], ptx)


def code(path):
    """The machine code of every architecture."""
    return {
        (chip, name): contents
        for chip, image in images(path).items()
        if not chip.startswith("ptx")
        for name, contents in sections(image).items()
        if name.startswith(".text")
    }

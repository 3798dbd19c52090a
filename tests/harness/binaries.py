"""Reading outputs with LLVM's own tools."""

import re
import subprocess
from pathlib import Path

from harness.places import LLVM


def tool(*command: object) -> str:
    return subprocess.run(
        list(map(str, command)), capture_output=True, check=True, text=True, errors="replace"
    ).stdout


def is_elf(binary: Path) -> bool:
    return binary.read_bytes().startswith(b"\x7fELF")


def sections(binary: Path) -> dict[str, int]:
    """Sizes by name."""
    rows = [line.split() for line in tool(LLVM / "llvm-size", "-A", binary).splitlines()[2:]]
    return {row[0]: int(row[1]) for row in rows if len(row) == 3}


def code_size(binary: Path) -> int:
    if not is_elf(binary):
        return binary.stat().st_size
    return sum(size for name, size in sections(binary).items() if name.startswith(".text"))


def symbols(binary: Path) -> list[list[str]]:
    """Rows of value, size, type, binding, visibility, section and name, from the full table."""
    listing = tool(LLVM / "llvm-readelf", "--symbols", binary).partition("'.symtab'")[2]
    rows = [re.sub(r"\[<other: \w+>\]", "", line).split() for line in listing.splitlines()]
    return [row[1:] for row in rows if len(row) == 8 and row[0][:-1].isdigit()]


def kernel_names(binary: Path) -> set[str]:
    if not is_elf(binary):
        return set(re.findall(r'OpEntryPoint \w+ \S+ "([^"]*)"', tool("spirv-dis", binary)))
    names = {row[-1].removesuffix(".kd") for row in symbols(binary) if row[-1].endswith(".kd")}
    prefix = ".nv.constant0."
    return names | {s.removeprefix(prefix) for s in sections(binary) if s.startswith(prefix)}

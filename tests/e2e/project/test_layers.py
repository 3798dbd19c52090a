"""The #include lines keep to the layers of docs/architecture.md."""

import re
from pathlib import Path

import pytest

from harness.places import ROOT

VENDORS = [
    str(folder.relative_to(ROOT)) for folder in ROOT.glob("compiler/targets/*") if folder.is_dir()
]

# A stack lists its layers from the bottom up. A part may include itself and the parts of lower
# layers, but not those beside it. A file belongs to the innermost part that holds it.
STACKS = [
    [["support"], ["partition"], ["storage"], ["toolchain"], ["client", "server"]],
    [
        ["support"],
        ["partition"],
        ["compiler/driver/context"],
        ["compiler/resolve"],
        ["compiler/tools"],
        ["compiler/llvm"],
        ["compiler/split"],
        ["compiler/mlir"],
        VENDORS,
        ["compiler/driver"],
        ["compiler/worker", "compiler/opt"],
    ],
]
# The files at the top of targets/ are the interface that the vendors implement.
SAME_PART = {"compiler/targets": "compiler/llvm"}
# All that the server may include of the compiler.
FOR_THE_SERVER = (
    "compiler/driver/context/breadcrumb.h",
    "compiler/resolve/",
    "compiler/worker/frame.h",
    "compiler/worker/sandbox.h",
    "compiler/worker/sandbox_kind.h",
)

MAY_INCLUDE = {
    part: {part, *(lower for below in stack[:height] for lower in below)}
    for stack in STACKS
    for height, layer in enumerate(stack)
    for part in layer
}
SOURCES = sorted(
    str(path.relative_to(ROOT))
    for top in {Path(part).parts[0] for part in MAY_INCLUDE}
    for path in (ROOT / top).rglob("*")
    if path.suffix in (".cpp", ".h")
)


def part_of(file):
    folders = (SAME_PART.get(str(folder), str(folder)) for folder in Path(file).parents)
    return next((folder for folder in folders if folder in MAY_INCLUDE), None)


def included_by(file):
    """Our own headers by their paths from the root, and others by their names."""
    places = [(ROOT / file).parent, ROOT, ROOT / "client/include"]
    for name in re.findall(r'(?m)^\s*#\s*include\s*["<](.*?)[">]', (ROOT / file).read_text()):
        ours = next((place / name for place in places if (place / name).is_file()), None)
        yield str(ours.resolve().relative_to(ROOT)) if ours else name


def is_allowed(part, header):
    if part == "server" and header.startswith(FOR_THE_SERVER):
        return True
    return header not in SOURCES or part_of(header) in MAY_INCLUDE[part]


def test_every_source_is_in_a_layer():
    assert [file for file in SOURCES if not part_of(file)] == []


@pytest.mark.parametrize("part", sorted(MAY_INCLUDE))
def test_a_part_includes_only_lower_layers(part):
    files = [file for file in SOURCES if part_of(file) == part]
    assert files
    wrong = [
        f"{file} includes {header}"
        for file in files
        for header in included_by(file)
        if not is_allowed(part, header)
    ]
    assert not wrong, "\n".join(wrong)


def test_the_server_and_the_client_need_no_llvm():
    reached = [
        file
        for file in SOURCES
        if not file.startswith("compiler/") or file.startswith(FOR_THE_SERVER)
    ]
    for file in reached:
        for header in included_by(file):
            assert not header.startswith(("llvm/", "mlir/", "lld/")), f"{file} includes {header}"
            if header in SOURCES and header not in reached:
                reached.append(header)

"""Several binaries in one file."""

import pytest

from harness.binaries import tool
from harness.modules import AMD_SAXPY, NVIDIA_SAXPY, OPENCL_SAXPY, kernel
from harness.places import LLVM
from harness.requirements import require_cuda

pytestmark = pytest.mark.daemon
BUNDLER = [LLVM / "clang-offload-bundler", "--type=o"]
PREFIX = "hipv4-amdgcn-amd-amdhsa--"


@pytest.mark.parametrize("flags", [[], ["--compress"]])
def test_clang_lists_and_unpacks_an_amd_bundle(compiler, folder, flags):
    targets = ["gfx90a:xnack+", "gfx90a:xnack-", "gfx1100"]
    binaries = [compiler(AMD_SAXPY, target).bytes for target in targets]
    bundle = compiler(AMD_SAXPY, ",".join(targets), "--emit=bundle", *flags)
    assert all(result["cached"] for result in bundle.results)
    assert bundle.bytes.startswith(b"CCOB") == bool(flags)
    listed = tool(*BUNDLER, "--list", f"--input={bundle.path}").split()
    assert set(listed) == {"host-x86_64-unknown-linux-gnu-", *(PREFIX + t for t in targets)}
    for target, binary in zip(targets, binaries, strict=True):
        files = [f"--input={bundle.path}", f"--output={folder}/one"]
        tool(*BUNDLER, "--unbundle", f"--targets={PREFIX}{target}", *files)
        assert (folder / "one").read_bytes() == binary


def test_a_bundle_takes_one_input_for_each_target(compiler):
    chips = ("gfx90a", "gfx942")
    first, second = (compiler.file(kernel(c, attributes=f'"target-cpu"="{c}"')) for c in chips)
    listed = tool(
        *BUNDLER, "--list", f"--input={compiler(first, None, second, '--emit=bundle').path}"
    )
    assert all(PREFIX + chip in listed for chip in chips)


def test_a_fatbin_is_what_nvidias_tool_makes(compiler, folder):
    targets = ["sm_80", "sm_90a", "sm_100", "sm_100f", "sm_120a"]
    images = [
        f"--image3=kind=elf,sm={t[3:]},file={compiler(NVIDIA_SAXPY, t).path}" for t in targets
    ]
    tool(require_cuda() / "bin/fatbinary", "-64", f"--create={folder}/theirs", *images)
    ours = compiler(NVIDIA_SAXPY, ",".join(targets), "--emit=bundle")
    assert ours.bytes == (folder / "theirs").read_bytes()


@pytest.mark.parametrize(
    ("module", "targets", "status", "words"),
    [
        (OPENCL_SAXPY, "opencl", 2, "opencl cannot be in"),
        (AMD_SAXPY, "gfx90a,gfx90a:xnack+", 2, "one binary for each device"),
        (AMD_SAXPY, "gfx90a,opencl", 1, "triple"),
    ],
)
def test_a_bundle_is_whole_or_not_written(compiler, folder, module, targets, status, words):
    result = compiler(module, targets, "--emit=bundle")
    assert result.status == status and words in result.stderr
    assert not list(folder.glob("out*"))

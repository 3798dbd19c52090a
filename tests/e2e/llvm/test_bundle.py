"""Several binaries in one file."""

import random

import grpc
import pytest

from harness.api import pb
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


def request_for(*entries, compress=False):
    return pb.BundleRequest(
        entries=[{"target": target, "binary": binary} for target, binary in entries],
        compress=compress,
    )


ELF = b"\177ELF".ljust(64, b"\0")


@pytest.mark.parametrize(
    ("bundle", "words"),
    [
        (request_for(), "there is nothing to bundle"),
        (request_for(("gfx9420", ELF)), "unknown target 'gfx9420'; did you mean"),
        (request_for(("gfx942", ELF), ("sm_80", ELF)), "so sm_80 cannot be in this one"),
        (request_for(("gfx90a", ELF), ("GFX942", ELF[:-1])), "for gfx942 is not a binary"),
        (request_for(("sm_80", b"x" * 64)), "for sm_80 is not a binary"),
        (request_for(*[("sm_80", ELF)] * 3), "both sm_80 and sm_80 fit one"),
        (request_for(("sm_80", ELF), compress=True), "only AMD bundles can be compressed"),
    ],
    ids=["empty", "unknown", "two vendors", "short", "no ELF", "repeated", "compressed fatbin"],
)
def test_a_bad_bundle_is_an_invalid_argument(compiler, bundle, words):
    with pytest.raises(grpc.RpcError) as refused:
        compiler.api().bundle(bundle)
    assert refused.value.code() == grpc.StatusCode.INVALID_ARGUMENT
    assert words in refused.value.details()


def test_a_bundle_is_a_workers_job_in_the_queue_but_no_hit_or_miss(start):
    compiler = start("--workers", 1, "--max-queue-length", 1)
    api, bundle = compiler.api(), request_for(("gfx942", ELF))
    compiler.pause_workers()
    before = compiler.stats()
    running = api.bundle.future(bundle)
    compiler.wait_until(workers_busy=1)
    queued = api.bundle.future(bundle)
    compiler.wait_until(queued=1)
    refused = api.bundle.future(bundle)
    assert refused.code() == grpc.StatusCode.RESOURCE_EXHAUSTED
    assert "grpc-retry-pushback-ms" in dict(refused.trailing_metadata())
    queued.cancel()
    compiler.wait_until(queued=0)
    compiler.resume_workers()
    assert running.result().bundle.endswith(ELF)
    after = compiler.stats()
    for count in ("requests", "hits", "merged", "misses", "failures", "memory_cache_bytes"):
        assert after[count] == before[count], count


def test_the_commands_timeout_ends_the_wait_for_a_bundle(start):
    compiler = start()
    assert compiler(AMD_SAXPY, "gfx942").bytes
    compiler.pause_workers()
    result = compiler(AMD_SAXPY, "gfx942", "--emit=bundle", "--timeout=0.5")
    compiler.resume_workers()
    assert result.status == 1 and "the bundle was not made in time" in result.stderr


def test_a_bundle_may_be_larger_than_one_input_or_output(start):
    compiler = start("--max-queue-bytes", "1M", "--max-output-size", "1M")
    binary = ELF + random.Random(1).randbytes(1 << 20)
    bundle = compiler.api().bundle(request_for(("gfx90a", binary), ("gfx942", binary))).bundle
    assert bundle.count(binary) == 2


def test_a_damaged_cubin_is_bundled_as_it_is(compiler):
    require_cuda()
    cubin, api, rng = compiler(NVIDIA_SAXPY, "sm_100a").bytes, compiler.api(), random.Random(2)
    section_headers = int.from_bytes(cubin[40:48], "little")
    places = [*range(4, 64), *range(section_headers, len(cubin))]
    for _ in range(200):
        damaged = bytearray(cubin)
        for place in rng.sample(places, 40):
            damaged[place] = rng.randrange(256)
        damaged = bytes(damaged[: rng.choice([len(cubin), rng.randrange(64, len(cubin))])])
        assert damaged in api.bundle(request_for(("sm_100a", damaged))).bundle

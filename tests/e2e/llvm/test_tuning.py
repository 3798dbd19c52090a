"""The worker in use is the tuned one, and tuning changes no output."""

import re
import subprocess
from pathlib import Path

import pytest

import training
from harness.bare_worker import BareWorker
from harness.binaries import sections, tool
from harness.inputs import modules_in, target_of
from harness.modules import EXAMPLES
from harness.places import BUILD, LINKED_WORKER, LLVM, PROGRAMS, ROOT
from harness.requirements import require
from harness.triton import TRITON

pytestmark = pytest.mark.skipif(PROGRAMS != BUILD / "bin", reason="a sanitizer's worker")
WORKER = PROGRAMS / "passmill-worker"


@pytest.fixture
def worker(folder):
    worker = BareWorker(folder)
    yield worker
    worker.stop()


def test_the_profile_still_names_the_workers_code():
    sizes = sections(WORKER)
    assert ".bolt.org.text" in sizes, "run ninja -C build tuned-worker"
    assert sizes[".text"] > 4 << 20, "run scripts/train-worker"


def test_only_back_ends_for_gpus_are_linked():
    found = re.findall(r"LLVMInitialize(\w+)TargetInfo\n", tool(LLVM / "llvm-nm", "-gj", WORKER))
    assert found == ["AMDGPU", "NVPTX", "SPIRV"]


def test_the_hot_code_and_the_heap_ask_for_huge_pages(worker):
    require(Path("/sys/kernel/mm/transparent_hugepage").exists(), "the kernel's huge pages")
    maps = Path(f"/proc/{worker.pid}/smaps").read_text()
    mappings = re.findall(r"(?ms)^\w+-\w+ (\S+) .*?^Rss: +(\d+).*?^VmFlags:(.*?)$", maps)
    huge = {rights: int(kib) << 10 for rights, kib, flags in mappings if "hg" in flags.split()}
    assert huge["r-xp"] >= sections(WORKER)[".text"]
    assert huge["rw-p"] > 0


def test_tuning_changes_no_output(worker, folder, inputs):
    jobs = [(target_of(path), path) for path in modules_in(inputs) if "templates" not in path.name]
    jobs += [(name, EXAMPLES / "mlir/group-argmin.mlir") for name in ("gfx942", "sm_90", "vulkan")]
    plain = BareWorker(folder, LINKED_WORKER)
    for target, path in jobs:
        output = worker.compile(target, path.read_bytes())
        assert output and output == plain.compile(target, path.read_bytes()), path
    plain.stop()


def test_the_training_modules_compile(worker, folder):
    require(TRITON.exists(), "Triton")
    training.train(worker, folder)


def test_a_condensed_profile_expands_to_its_frequent_branches(folder):
    lines = ["1 f 1a 1 f 2b 0 1234", "1 f 1a 1 g/1 0 0 15", "1 f 1a 1 g/1 0 0 15"]
    lines += ["1 f 4 0 [unknown] 0 0 99", "1 f 8 1 f c 0 3", "1 g/1 0 1 g/1 4 0 1"]
    (folder / "raw").write_text("\n".join(lines))
    (folder / "profile.xz").write_bytes(training.condense(folder / "raw"))
    expand = f"xz -dc profile.xz | awk -f {ROOT}/cmake/expand_profile.awk"
    assert subprocess.check_output(expand, shell=True, cwd=folder, text=True).splitlines() == [
        "1 f 1a 1 g/1 0 0 30",
        "1 f 1a 1 f 2b 0 1200",
        "1 f 4 0 [unknown] 0 0 99",
    ]

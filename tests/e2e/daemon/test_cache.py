"""The cache, and what it survives."""

import hashlib
import os
import random
import shutil
import struct
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest

from harness.api import pb
from harness.callers import Caller
from harness.daemon import wait_for
from harness.fleet import write_tokens
from harness.modules import AMD_SAXPY, NVIDIA_SAXPY, kernel
from harness.publishing import publish, published
from harness.requirements import require_cuda, require_rocm
from harness.split_modules import EVERY_KERNEL

pytestmark = pytest.mark.daemon


def entries(compiler):
    return {path.name: path for path in compiler.daemon.cache.glob("v1/*/[0-9a-f]*")}


def counts(compiler):
    stats = compiler.stats()
    return stats["memory_hits"], stats["disk_hits"], stats["merged"], stats["misses"]


def numbered(number):
    return kernel("gfx942", f"store i32 {number}, ptr addrspace(1) %out")


def test_a_hit_comes_from_memory_and_after_a_restart_from_disk(start):
    first = start()
    compiled = first(AMD_SAXPY.read_text(), "gfx942")
    from_memory = first(AMD_SAXPY, "gfx942")
    assert counts(first) == (1, 0, 0, 1)
    first.daemon.process.kill()
    first.daemon.stop()
    second = start()
    from_disk = second(AMD_SAXPY, "gfx942")
    second(AMD_SAXPY, "gfx942")
    assert counts(second) == (1, 1, 0, 0)
    assert not compiled.cached and not compiled.kernels[0]["cached"]
    for hit in (from_memory, from_disk):
        assert hit.cached and hit.kernels[0]["cached"]
        assert (hit.bytes, hit.passes, hit.seconds) == (
            compiled.bytes,
            compiled.passes,
            compiled.seconds,
        )


def test_entries_are_compressed_and_private(start):
    compiler = start()
    result = compiler(
        "@t = addrspace(1) constant [500000 x i8] zeroinitializer\n" + numbered(1), "gfx942"
    )
    status = entries(compiler)[result.key].stat()
    assert status.st_size < len(result.bytes) / 10 and status.st_mode & 0o077 == 0


def test_32_identical_requests_at_once_compile_once(start):
    compiler = start()
    compiler.pause_workers()
    api = compiler.api()
    start_message = pb.CompileStreamRequest(
        start={"request": {"module": AMD_SAXPY.read_bytes(), "targets": ["gfx942"]}}
    )
    streams = [api.compile_stream(iter([start_message])) for _ in range(32)]
    assert all(next(stream).HasField("progress") for stream in streams)
    compiler.resume_workers()
    results = [list(stream)[-1].done.results[0] for stream in streams]
    assert sum(not result.cached for result in results) == 1
    assert counts(compiler) == (0, 0, 31, 1)


def test_no_cache_neither_reads_nor_writes(start):
    compiler = start()
    cached = [
        compiler(AMD_SAXPY, "gfx942", *flags).cached
        for flags in (["--no-cache"], [], ["--no-cache"])
    ]
    assert cached == [False] * 3 and counts(compiler) == (0, 0, 0, 3)


def test_failures_are_not_stored(start):
    compiler = start()
    compiler("define", "gfx942"), compiler("define", "gfx942")
    assert counts(compiler) == (0, 0, 0, 2) and not entries(compiler)


def test_the_disk_cache_is_bounded_and_keeps_what_is_used(start):
    compiler = start("--cache-size", "100K")
    favourite, neglected = compiler(numbered(0), "gfx942"), compiler(numbered(1), "gfx942")
    for number in range(2, 30):
        compiler(numbered(number), "gfx942")
        assert compiler(numbered(0), "gfx942").cached
    wait_for(lambda: 0 < compiler.stats()["disk_cache_bytes"] <= 100 << 10)
    assert sum(path.stat().st_size for path in entries(compiler).values()) <= 100 << 10
    assert favourite.key in entries(compiler) and neglected.key not in entries(compiler)


def test_the_memory_cache_is_bounded(start):
    compiler = start("--memory-cache-size", "100K", "--cache-size", 0)
    for number in range(12):
        compiler(numbered(number), "gfx942")
    assert 0 < compiler.stats()["memory_cache_bytes"] <= 100 << 10
    assert compiler(numbered(11), "gfx942").cached and not compiler(numbered(0), "gfx942").cached
    assert not compiler.daemon.cache.exists()


@pytest.mark.parametrize(
    ("tier", "other"),
    [("--cache-size", "--memory-cache-size"), ("--memory-cache-size", "--cache-size")],
)
def test_one_tenants_flood_leaves_the_others_their_entries(start, folder, tier, other):
    tokens = write_tokens(folder / "tokens", "quiet publish", "loud publish")
    flags = ["--token-file", tokens, "--workers", 1, tier, "1M", other, 0]
    compiler = start(*flags)
    quiet, data = Caller(folder, compiler.daemon.address, "quiet"), os.urandom(30_000)
    assert not quiet.compile().cached and publish(compiler.api(), data, "quiet") == "OK"
    if tier == "--cache-size":
        compiler.daemon.stop()
        compiler = start(*flags)
    api, keys = compiler.api(), range(100)
    assert all(publish(api, os.urandom(30_000), "loud", key) == "OK" for key in keys)
    wait_for(lambda: published(api, "loud", keys[0]) is None)
    # It has nearly all the space that the other does not need.
    assert all(published(api, "loud", key) for key in keys[-25:])
    assert quiet.compile().cached and published(api, "quiet") == data


def flip_a_bit(path, _):
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 4
    path.write_bytes(data)


DAMAGE = {
    "truncated": lambda path, _: os.truncate(path, path.stat().st_size // 2),
    "emptied": lambda path, _: os.truncate(path, 0),
    "bit flipped": flip_a_bit,
    "another's entry": lambda path, other: shutil.copy(other, path),
    "a pipe": lambda path, _: (path.unlink(), os.mkfifo(path)),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_entry_costs_one_recompile(start, damage):
    compiler = start("--memory-cache-size", 0)
    right, other = compiler(numbered(1), "gfx942"), compiler(numbered(2), "gfx942")
    DAMAGE[damage](entries(compiler)[right.key], entries(compiler)[other.key])
    again = compiler(numbered(1), "gfx942")
    assert not again.cached and again.bytes == right.bytes
    assert compiler.stats()["cache_faults"] == 1
    assert compiler(numbered(1), "gfx942").cached


def test_the_folder_may_be_deleted_underneath(start):
    compiler = start("--memory-cache-size", 0)
    compiler(AMD_SAXPY, "gfx942")
    shutil.rmtree(compiler.daemon.cache)
    assert [compiler(AMD_SAXPY, "gfx942").cached for _ in range(2)] == [False, True]


def test_a_folder_that_cannot_be_made_fails_no_compile(start, folder):
    (folder / "file").touch()
    compiler = start("--cache-dir", folder / "file/cache")
    assert [compiler(AMD_SAXPY, "gfx942").cached for _ in range(2)] == [False, True]
    assert compiler.stats()["cache_faults"] == 1
    assert wait_for(lambda: compiler.daemon.events("disk cache fault"))


@pytest.mark.parametrize("options", ["size=4k", "ro"])
def test_a_full_or_read_only_disk_fails_no_compile(start, folder, options):
    own_mounts = ["unshare", "--mount", *([] if os.geteuid() == 0 else ["--map-root-user"])]
    if subprocess.run([*own_mounts, "true"]).returncode != 0 and not os.environ.get("CI"):
        pytest.skip("this user cannot have mounts of their own")
    disk = folder / "disk"
    disk.mkdir()
    script = f'mount -t tmpfs -o {options} tmpfs {disk} && exec "$@"'
    compiler = start(
        *("--cache-dir", disk, "--memory-cache-size", 0),
        prefix=[*own_mounts, "sh", "-c", script, "sh"],
        environment={"TMPDIR": str(disk)},
    )
    outputs = [compiler(AMD_SAXPY, "gfx942").bytes for _ in range(2)]
    assert outputs[0] == outputs[1] and compiler.stats()["cache_faults"] == 2
    inside = f"/proc/{compiler.daemon.process.pid}/root{disk}"
    assert not [name for _, _, names in os.walk(inside) for name in names]


def test_kill_9_at_any_moment_leaves_no_wrong_entry(start):
    rng = random.Random(3)
    requests = [
        pb.CompileRequest(module=numbered(n).encode(), targets=["gfx942"]) for n in range(150)
    ]
    for _ in range(8):
        compiler = start()
        api = compiler.api()
        calls = [api.compile.future(request) for request in rng.sample(requests, 40)]
        calls[0].result()
        time.sleep(rng.random() / 20)
        compiler.daemon.process.kill()
        compiler.daemon.stop()
        assert all(
            call.code() in (grpc.StatusCode.OK, grpc.StatusCode.UNAVAILABLE) for call in calls
        )
    compiler = start("--verify-cache", 1)
    api = compiler.api()
    assert all(api.compile(request).results[0].outcome == pb.OUTCOME_OK for request in requests)
    api.channel.close()
    stats = compiler.stats()
    assert stats["verified_hits"] == stats["disk_hits"] >= 8
    assert stats["verify_mismatches"] == stats["cache_faults"] == 0


def test_two_daemons_share_one_folder(start, folder):
    flags = ["--cache-dir", folder / "common", "--memory-cache-size", 0, "--cache-size", "300K"]
    pair = [start(*flags, name=name) for name in ("a", "b")]
    assert [compiler(AMD_SAXPY, "gfx942").cached for compiler in pair] == [False, True]
    with ThreadPoolExecutor(4) as pool:
        outputs = list(
            pool.map(lambda i: pair[i % 2](numbered(i // 2), "gfx942").bytes, range(120))
        )
    assert outputs[0::2] == outputs[1::2] and len(set(outputs)) == 60
    assert [compiler.stats()["cache_faults"] for compiler in pair] == [0, 0]
    assert sum(path.stat().st_size for path in folder.glob("common/v1/*/*")) <= 330 << 10


@pytest.mark.parametrize("replace", [False, True])
@pytest.mark.parametrize(
    "name",
    [
        "cuda/bin/ptxas",
        "cuda/nvvm/libdevice/libdevice.10.bc",
        "rocm/ocml.bc",
        "rocm/oclc_daz_opt_on.bc",
    ],
)
def test_a_changed_tool_changes_the_key_while_the_daemon_runs(start, folder, name, replace):
    shutil.copytree(require_rocm(), folder / "rocm")
    for part in ("bin/ptxas", "nvvm/libdevice/libdevice.10.bc"):
        (folder / "cuda" / part).parent.mkdir(parents=True)
        shutil.copy(require_cuda() / part, folder / "cuda" / part)
    compiler = start("--rocm-device-libs", folder / "rocm", "--cuda-path", folder / "cuda")
    compiler.pause_workers(), compiler.resume_workers()
    before = compiler(NVIDIA_SAXPY, "sm_80")

    changed = folder / name
    if replace:
        shutil.copy(changed, folder / "new")
        (folder / "new").rename(changed)
        same = compiler(NVIDIA_SAXPY, "sm_80", "--no-cache")
        assert (same.key, same.bytes) == (before.key, before.bytes)
    wait_for(lambda: append_to(changed))
    after = compiler(NVIDIA_SAXPY, "sm_80")
    assert after.status == 0 and not after.cached
    assert after.key != before.key and after.toolchain != before.toolchain


def test_a_changed_link_on_the_way_to_a_device_library_changes_the_key_at_once(start, folder):
    for name in ("old", "new"):
        shutil.copytree(require_rocm(), folder / name)
    assert append_to(folder / "new/ocml.bc")
    (folder / "current").symlink_to("old")
    (folder / "rocm").mkdir()
    for library in (folder / "old").glob("*.bc"):
        (folder / "rocm" / library.name).symlink_to(folder / "current" / library.name)
    compiler = start("--rocm-device-libs", folder / "rocm")
    assert [compiler(NVIDIA_SAXPY, "sm_80").cached for _ in range(3)] == [False, True, True]
    (folder / "next").symlink_to("new")
    (folder / "next").rename(folder / "current")
    assert not compiler(NVIDIA_SAXPY, "sm_80").cached


def append_to(path):
    try:
        with path.open("ab") as file:
            return file.write(b"\0" * 4)
    except OSError:
        return False  # A starting worker is running it.


def test_clear_and_evict(start):
    compiler = start()
    first, _ = compiler(numbered(1), "gfx942"), compiler(numbered(2), "gfx942")
    run = compiler.daemon.run
    assert run("cache", "evict", first.key).stdout == "evicted\n"
    assert run("cache", "evict", first.key).stdout == "not in the cache\n"
    assert run("cache", "evict", "../../x").returncode == 2
    assert [compiler(numbered(n), "gfx942").cached for n in (1, 2)] == [False, True]
    assert run("cache", "clear").returncode == 0
    assert not entries(compiler) and not compiler(numbered(2), "gfx942").cached


def test_a_job_that_runs_during_a_clear_is_answered_and_not_stored(start):
    compiler = start("--workers", 1)
    compiler.pause_workers()
    running = compiler.begin(AMD_SAXPY, "gfx942")
    compiler.wait_until(workers_busy=1)
    assert compiler.daemon.run("cache", "clear").returncode == 0
    compiler.resume_workers()
    assert compiler.finish(running).status == 0
    assert [compiler(AMD_SAXPY, "gfx942").cached for _ in range(2)] == [False, True]


def test_a_request_after_a_clear_joins_no_job_from_before(start):
    compiler = start("--workers", 1)
    compiler.pause_workers()
    before = compiler.begin(AMD_SAXPY, "gfx942")
    compiler.wait_until(workers_busy=1)
    assert compiler.daemon.run("cache", "clear").returncode == 0
    after = compiler.begin(AMD_SAXPY, "gfx942")
    compiler.wait_until(queued=1)
    compiler.resume_workers()
    assert [compiler.finish(each).cached for each in (before, after)] == [False, False]
    assert compiler(AMD_SAXPY, "gfx942").cached


def plant(compiler, key, other):
    """Stores the other entry's frame under a checksum for this key, by the documented format."""
    frame = entries(compiler)[other].read_bytes()[41:]
    hashed = b"".join(struct.pack("<Q", len(f)) + f for f in (bytes.fromhex(key), frame))
    entries(compiler)[key].write_bytes(b"passmill\1" + hashlib.sha256(hashed).digest() + frame)


def verified(compiler):
    stats = compiler.stats()
    return stats["verified_hits"], stats["verify_mismatches"]


def test_verify_cache_counts_a_mismatch_and_serves_the_right_bytes(start):
    compiler = start("--verify-cache", 1, "--memory-cache-size", 0)
    right, other = compiler(numbered(1), "gfx942"), compiler(numbered(2), "gfx942")
    assert compiler(numbered(1), "gfx942").cached
    plant(compiler, right.key, other.key)
    assert compiler(numbered(1), "gfx942").bytes == right.bytes
    assert verified(compiler) == (2, 1)
    assert right.key not in entries(compiler)


def ten_parts(target, seed):
    """A module that is split. The seed changes only its first kernel."""
    steps = "".join(
        f"%v{i + 1} = {('xor', 'mul')[i % 2]} i32 %v{i}, {2 * i + 3}\n" for i in range(20)
    )
    store = "store volatile i32 %v20, ptr addrspace(1) %out"
    return "".join(
        kernel(target, f"%v0 = add i32 %n, {k or seed}\n{steps}{store}", f"k{k}") for k in range(10)
    )


@pytest.mark.parametrize("target", ["gfx942", "sm_80"])
def test_verify_cache_covers_the_parts_and_the_link_of_a_split_module(start, target):
    compiler = start("--verify-cache", 1, "--memory-cache-size", 0).always(EVERY_KERNEL)

    def compile_first_kernel(seed):
        """The result, and the keys of its own part and link, in the same order for any seed."""
        before = set(entries(compiler))
        result = compiler(ten_parts(target, seed), target)
        new = set(entries(compiler)) - before - {result.key}
        return result, sorted(new, key=lambda key: entries(compiler)[key].stat().st_size)

    assert compiler(ten_parts(target, 100), target).was_split
    others = compile_first_kernel(101)[1]
    assert len(others) == 2 and verified(compiler) == (9, 0)
    recompiled = []
    for job in range(2):
        module = ten_parts(target, 102 + job)
        right, keys = compile_first_kernel(102 + job)
        plant(compiler, keys[job], others[job])
        entries(compiler)[right.key].unlink()
        hits = verified(compiler)[0]

        again = compiler(module, target)
        assert again.bytes == right.bytes and keys[job] not in entries(compiler)
        assert verified(compiler) == (hits + 11, job + 1)
        recompiled.append(again.compiled_kernels)
        stored = compiler(module, target)
        assert stored.cached and verified(compiler) == (hits + 12, job + 1)
    assert sorted(recompiled) == [[], ["k0"]]

"""10,000 mixed requests from 64 clients, a tenth of them bad, while workers are killed."""

import os
import random
import signal
import statistics
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from harness.api import Api, pb
from harness.daemon import Daemon, status_bytes
from harness.inputs import modules_in, target_of
from harness.places import ROOT
from measure import megabytes, print_header, print_row

REQUESTS = 10_000
CLIENTS = 64
MAX_SECONDS = 1200
KILL_EVERY_SECONDS = 1.0
MAX_GROWTH_BYTES = 10e6


def _good_requests(inputs: Path) -> list[Any]:
    """Modules that take well under a second, so that one job never meets two kills."""
    modules = [m for m in modules_in(inputs) if "saxpy" in m.name or "kernels" in m.name]
    requests = [pb.CompileRequest(module=m.read_bytes(), targets=[target_of(m)]) for m in modules]
    for vendor, targets in (("amdgpu", ["gfx90a", "gfx1100"]), ("nvptx", ["sm_80", "sm_90"])):
        text = (ROOT / f"examples/saxpy.{vendor}.ll").read_bytes()
        start, end = text.index(b"define"), text.index(b"\n}") + 2
        copies = [text[start:end].replace(b"@saxpy", b"@saxpy%d" % i) for i in range(8)]
        requests.append(pb.CompileRequest(module=text, targets=targets))
        requests.append(pb.CompileRequest(module=b"\n".join([text, *copies]), targets=targets[:1]))
    return requests


def _bad_requests() -> list[Any]:
    folder = ROOT / "tests/inputs/bad"
    rows = [line.split("\t") for line in (folder / "EXPECT.tsv").read_text().splitlines()[1:]]
    return [
        pb.CompileRequest(module=(folder / name).read_bytes(), targets=[target])
        for name, target, flags, outcome, *_ in rows
        if outcome == "error" and flags == "-"
    ]


class _Soak:
    def __init__(self, daemon: Daemon, inputs: Path) -> None:
        self.daemon = daemon
        self.good = _good_requests(inputs)
        self.bad = _bad_requests()
        api = Api(daemon.address)
        self.expected = [[r.output for r in api.compile(good).results] for good in self.good]
        api.channel.close()
        self.deadline = time.monotonic() + MAX_SECONDS
        self.done = threading.Event()
        self.samples: list[tuple[int, int]] = []

    def client(self, index: int) -> Counter[str]:
        rng, api, counts = random.Random(index), Api(self.daemon.address), Counter[str]()
        for number in range(index, REQUESTS, CLIENTS):
            timeout = self.deadline - time.monotonic()
            if rng.random() < 0.1:
                result = api.compile(rng.choice(self.bad), timeout=timeout).results[0]
                counts["bad, refused" if result.outcome == pb.OUTCOME_ERROR else "WRONG"] += 1
                continue
            which = rng.randrange(len(self.good))
            request = pb.CompileRequest()
            request.CopyFrom(self.good[which])
            request.no_cache = rng.random() < 0.1
            if request.module.startswith(b";") and rng.random() < 0.5:
                # A new key for the same output, which keeps both caches evicting.
                request.module += b"\n; %d" % number
            results = api.compile(request, timeout=timeout).results
            right = (
                all(self.expected[which]) and [r.output for r in results] == self.expected[which]
            )
            counts["good, right bytes" if right else "WRONG"] += 1
        api.channel.close()
        return counts

    def kill_and_sample(self) -> int:
        rng, kills, pid = random.Random(0), 0, self.daemon.process.pid
        while not self.done.wait(KILL_EVERY_SECONDS):
            self.samples.append((status_bytes(pid), len([*Path(f"/proc/{pid}/fd").iterdir()])))
            try:
                os.kill(rng.choice(self.daemon.workers()), signal.SIGKILL)
                kills += 1
            except (ProcessLookupError, IndexError):
                continue
        return kills


def run(inputs: Path, folder: Path, _runs: int) -> None:
    limits = ["--memory-cache-size", "4M", "--cache-size", "8M"]
    with Daemon(folder, *limits) as daemon, ThreadPoolExecutor(CLIENTS + 1) as pool:
        soak = _Soak(daemon, inputs)
        killer = pool.submit(soak.kill_and_sample)
        try:
            counts = sum(pool.map(soak.client, range(CLIENTS)), Counter[str]())
        finally:
            soak.done.set()
        kills = killer.result()
        stats = daemon.stats()

    # The first quarter fills the caches and starts the threads, and in the last the clients leave.
    quarter = len(soak.samples) // 4
    early, late = (
        [statistics.median(column) for column in zip(*samples, strict=True)]
        for samples in (
            soak.samples[quarter : 2 * quarter],
            soak.samples[2 * quarter : 3 * quarter],
        )
    )
    print_header("Soak", "")
    for outcome, count in sorted(counts.items()):
        print_row(f"Requests: {outcome}", f"{count:,}")
    print_row("Seconds", len(soak.samples))
    print_row("Workers killed", kills)
    print_row(
        "Hits, merges, misses", f"{stats['hits']:,}, {stats['merged']:,}, {stats['misses']:,}"
    )
    print_row(
        "Daemon's memory, second and third quarter", f"{megabytes(early[0])}, {megabytes(late[0])}"
    )
    print_row("Descriptors, second and third quarter", f"{early[1]:.0f}, {late[1]:.0f}")
    if counts["WRONG"] or late[0] > early[0] + MAX_GROWTH_BYTES or late[1] > early[1] + 4:
        raise SystemExit("the soak failed")

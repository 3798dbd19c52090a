"""100,000 mixed requests from 64 clients, while workers are killed and nuisances take turns."""

import itertools
import os
import random
import resource
import signal
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from harness.api import Api, pb
from harness.callers import Caller
from harness.crowds import credentials
from harness.daemon import Daemon, status_bytes, wait_for
from harness.fleet import Redis, write_tokens
from harness.inputs import modules_in, target_of
from harness.places import ROOT
from harness.prometheus import fetch, metric
from measure import megabytes, print_header, print_row
from nuisances import TENANT, Nuisances

REQUESTS = 100_000
CLIENTS = 64
MAX_SECONDS = 3600
KILL_EVERY_SECONDS = 1.0
MAX_GROWTH_BYTES = 20e6
# The ledger, the transport's share, the writes to Redis, the daemon at rest, and what a flood
# may add for a moment.
MAX_PEAK_BYTES = (128 + 128 + 64 + 64 + 64) << 20
GOOD = credentials("good")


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
        self.expected = [
            [r.output for r in api.compile(good, metadata=GOOD).results] for good in self.good
        ]
        api.channel.close()
        self.deadline = time.monotonic() + MAX_SECONDS
        self.done = threading.Event()
        self.samples: list[tuple[int, int]] = []
        self.slowest_probe = 0.0

    def client(self, index: int) -> Counter[str]:
        rng, api, counts = random.Random(index), Api(self.daemon.address), Counter[str]()
        for number in range(index, REQUESTS, CLIENTS):
            timeout = self.deadline - time.monotonic()
            if rng.random() < 0.1:
                reply = api.compile(rng.choice(self.bad), timeout=timeout, metadata=GOOD)
                result = reply.results[0]
                counts["bad, refused" if result.outcome == pb.OUTCOME_ERROR else "WRONG"] += 1
                continue
            which = rng.randrange(len(self.good))
            request = pb.CompileRequest()
            request.CopyFrom(self.good[which])
            request.no_cache = rng.random() < 0.03
            if request.module.startswith(b";") and rng.random() < 0.15:
                # A new key for the same output, which keeps both caches evicting.
                request.module += b"\n; %d" % number
            results = api.compile(request, timeout=timeout, metadata=GOOD).results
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
            asked = time.monotonic()
            assert fetch(self.daemon.started["metrics_port"], "/readyz")[0] == 200
            self.slowest_probe = max(self.slowest_probe, time.monotonic() - asked)
            try:
                os.kill(rng.choice(self.daemon.workers()), signal.SIGKILL)
                kills += 1
            except (ProcessLookupError, IndexError):
                continue
        return kills

    def annoy(self, nuisances: Nuisances) -> int:
        turns = itertools.cycle(nuisances.all())
        count = 0
        while not self.done.wait(1):
            nuisances.suffer(next(turns))
            count += 1
        return count


def _start(folder: Path, redis: Redis) -> Daemon:
    tokens = write_tokens(folder / "tokens", "good", TENANT, "ops admin")
    flags = ["--listen", "127.0.0.1:0", "--metrics-listen", "127.0.0.1:0", "--token-file", tokens]
    flags += ["--memory-cache-size", "4M", "--cache-size", "8M"]
    flags += ["--memory-budget", "1G", "--request-memory", "128M"]
    return Daemon(folder, *flags, *redis.flags(), prefix=["prlimit", "--nofile=1024"])


def run(inputs: Path, folder: Path, _runs: int) -> None:
    descriptors = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (descriptors, descriptors))
    folder.mkdir(parents=True, exist_ok=True)
    with (
        Redis(folder, "--maxmemory", "32mb", "--maxmemory-policy", "allkeys-lru") as redis,
        _start(folder, redis) as daemon,
        ThreadPoolExecutor(CLIENTS + 2) as pool,
    ):
        soak = _Soak(daemon, inputs)
        killer = pool.submit(soak.kill_and_sample)
        annoyer = pool.submit(soak.annoy, Nuisances(daemon, redis))
        try:
            counts = sum(pool.map(soak.client, range(CLIENTS)), Counter[str]())
        finally:
            soak.done.set()
        kills, nuisances = killer.result(), annoyer.result()
        stats = Caller(folder, daemon.address, "good").stats()
        peak = status_bytes(daemon.process.pid, "VmHWM")
        cut_off = metric(daemon, "clients_cut_off_total")
        wait_for(lambda: metric(daemon, "request_memory_bytes") == 0)
        wait_for(lambda: metric(daemon, "shared_cache_up") == 1)

    # The first quarter fills the caches and starts the threads, and in the last the clients leave.
    # The least is what stays between two nuisances.
    quarter = len(soak.samples) // 4
    early, late = (
        [min(column) for column in zip(*samples, strict=True)]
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
    print_row("Nuisances, and their calls and connections cut off", f"{nuisances}, {cut_off:,.0f}")
    print_row("Slowest `/readyz`, s", f"{soak.slowest_probe:.2f}")
    print_row(
        "Hits, merges, misses", f"{stats['hits']:,}, {stats['merged']:,}, {stats['misses']:,}"
    )
    print_row("Daemon's peak memory", megabytes(peak))
    print_row(
        "Its least memory, second and third quarter", f"{megabytes(early[0])}, {megabytes(late[0])}"
    )
    print_row("Its fewest descriptors, likewise", f"{early[1]}, {late[1]}")
    grew = late[0] > early[0] + MAX_GROWTH_BYTES or late[1] > early[1] + 8
    if counts["WRONG"] or grew or peak > MAX_PEAK_BYTES:
        raise SystemExit("the soak failed")

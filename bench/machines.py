"""A new CI machine's hits, under sccache and under the launcher, both through one Redis."""

import contextlib
import shutil
import statistics
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from caches import Cost, Way, launcher
from harness.ci_jobs import job_variables
from harness.daemon import Daemon
from harness.fleet import PASSWORD, Redis, token_of, write_tokens
from harness.projects import SCCACHE
from harness.sccache import Sccache
from launcher import FILES, HEAVY, Checkout, compilers
from measure import milliseconds, print_header, print_row

FIRST, SMALL = FILES.values()
# For the caches' servers to finish writing to Redis.
STORE_SECONDS = 1


class Fleet:
    """The main branch's machine has one replica, and those of pull requests the other."""

    def __init__(self, folder: Path, redis: Redis, replicas: dict[str, Daemon]) -> None:
        self.folder, self.redis, self.replicas = folder, redis, replicas

    @contextlib.contextmanager
    def machine(
        self, tenant: str, compiler: Sequence[object]
    ) -> Iterator[tuple[Checkout, list[Way]]]:
        """All is new but the checkout's path, without which sccache has no hit."""
        home, replica = self.folder / "machine", self.replicas[tenant]
        variables = job_variables(home)
        ours = launcher(
            home / "passmill", PASSMILL_SERVER=replica.address, PASSMILL_TOKEN=token_of(tenant)
        )
        ours.environment |= variables
        ours.server = replica.process.pid
        through_redis = {
            "SCCACHE_REDIS_ENDPOINT": f"redis://127.0.0.1:{self.redis.port}",
            "SCCACHE_REDIS_PASSWORD": PASSWORD,
        }
        with Sccache(home / "sccache", **through_redis) as sccache:
            theirs = Way("sccache", [SCCACHE], sccache.environment | variables, sccache.process.pid)
            yield Checkout(home / "checkout", compiler), [theirs, ours]
            if tenant == "main":
                time.sleep(STORE_SECONDS)
            else:
                assert sccache.hits() and not sccache.misses(), "sccache compiled"
        shutil.rmtree(home)

    def publish(self, compiler: Sequence[object]) -> None:
        with self.machine("main", compiler) as (checkout, ways):
            for way in ways:
                for source in (FIRST, SMALL, HEAVY):
                    checkout.build(way, source)

    def last_hit(self, compiler: Sequence[object], sources: Sequence[str]) -> list[Cost]:
        """Of a new machine that builds these, for each way."""
        with self.machine("pull", compiler) as (checkout, ways):
            costs = [[checkout.build(way, source) for source in sources][-1] for way in ways]
            assert ways[-1].last_report().get("cache") == "fleet", "passmill compiled"
        return costs


def _show(figures: dict[str, list[list[Cost]]]) -> None:
    columns = [
        f"{what}: {who}" for what in ("Wall", "CPU") for who in ("sccache", "passmill", "speed-up")
    ]
    print_header("A new machine's hit, ms", *columns)
    for title, runs in figures.items():
        cells = []
        for what in ("wall", "cpu"):
            theirs, ours = (
                statistics.median(getattr(cost, what) for cost in way)
                for way in zip(*runs, strict=True)
            )
            cells += [milliseconds(theirs), milliseconds(ours), f"{theirs / ours:.1f}"]
        print_row(title, *cells)


def run(_inputs: Path, folder: Path, runs: int) -> None:
    tokens = write_tokens(folder / "tokens", "main publish namespace=ci", "pull namespace=ci")
    figures: dict[str, list[list[Cost]]] = {}
    with Redis(folder) as redis:
        flags = [*redis.flags(), "--token-file", tokens, "--listen", "127.0.0.1:0"]
        with Daemon(folder / "main", *flags) as main, Daemon(folder / "pull", *flags) as pull:
            fleet = Fleet(folder, redis, {"main": main, "pull": pull})
            for (name, library), compiler in compilers().items():
                if name == "Clang CUDA":
                    continue
                fleet.publish(compiler)
                for what, source in (("one small kernel", SMALL), (library, HEAVY)):
                    for when, sources in (("first", [source]), ("later", [FIRST, source])):
                        figures[f"{name}, {what}: {when} command"] = [
                            fleet.last_hit(compiler, sources) for _ in range(runs)
                        ]
    _show(figures)

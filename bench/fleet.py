"""What a fleet adds: Redis, TLS, many clients and many tenants."""

import itertools
import statistics
import subprocess
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import passmill
from harness.daemon import Daemon, clean_environment, wait_for
from harness.fleet import Authority, Redis, token_of, write_tokens
from harness.inputs import target_of
from harness.places import ROOT
from measure import medians, own_cpu_seconds, print_header, print_row, timed_call

SMALL, MEDIUM, LARGE = "hip_saxpy.gfx942", "hip_matmul.gfx942", "hip_templates.gfx942"
LOAD_SECONDS = 20


def _tiers(inputs: Path, folder: Path) -> None:
    print_header("A hit, in ms", "Entry", "Memory", "Disk", "Redis", "Redis - disk")
    alone = ["--memory-cache-size", 0]
    with (
        Redis(folder) as redis,
        Daemon(folder / "memory") as memory,
        Daemon(folder / "disk", *alone) as disk,
        Daemon(folder / "redis", *alone, "--cache-size", 0, *redis.flags()) as shared,
    ):
        for name in (SMALL, MEDIUM, LARGE):
            module = (inputs / f"{name}.bc").read_bytes()

            def hit(daemon: Daemon, module: bytes = module) -> Callable[[], float]:
                client = passmill.Client(daemon.address)
                wait_for(lambda: client.compile(module, "gfx942")[0].cached)
                return timed_call(lambda: client.compile(module, "gfx942"))

            times = medians([hit(memory), hit(disk), hit(shared)], 500)
            key = passmill.compile(module, "gfx942", server=disk.address)[0].key
            size = next(disk.cache.glob(f"v1/*/{key}")).stat().st_size
            cells = [f"{1000 * seconds:.2f}" for seconds in [*times, times[2] - times[1]]]
            print_row(name, f"{size / 1000:.0f} KB", *cells)
        assert shared.stats()["shared_hits"] >= 1500


class _Secured:
    """A daemon as in a fleet: TLS, tokens and Redis."""

    def __init__(self, folder: Path, redis: Redis, authority: Authority) -> None:
        self.tenants = [f"tenant{n}" for n in range(8)]
        tokens = write_tokens(folder / "tokens", "ops admin", *self.tenants)
        flags = ["--listen", "127.0.0.1:0", "--token-file", tokens, *authority.daemon_flags()]
        self.daemon = Daemon(folder / "secured", *flags, *redis.flags())
        self._ca = authority.certificate

    def client(self, tenant: str) -> passmill.Client:
        return passmill.Client(self.daemon.address, token=token_of(tenant), tls_ca=self._ca)

    def start(self, tenant: str, module: Path, output: Path) -> subprocess.Popen[bytes]:
        command = self.daemon.command("compile", module, "-t", target_of(module), "-o", output)
        variables = {"PASSMILL_TOKEN": token_of(tenant), "PASSMILL_SERVER_CA": str(self._ca)}
        return subprocess.Popen(command, env=clean_environment() | variables)


def _many_clients(service: _Secured, folder: Path) -> None:
    """Each is a process with a connection and a module of its own."""
    text = (ROOT / "examples/saxpy.amdgpu.ll").read_text()
    modules = [folder / f"client{n}.gfx942.ll" for n in range(256)]
    for module in modules:
        module.write_text(text.replace("@saxpy", "@" + module.name.partition(".")[0]))
    start = time.perf_counter()
    clients = [
        service.start(tenant, module, module.with_suffix(".out"))
        for tenant, module in zip(itertools.cycle(service.tenants), modules)
    ]
    right = sum(
        client.wait() == 0
        and module.name.partition(".")[0].encode() + b".kd"
        in module.with_suffix(".out").read_bytes()
        for client, module in zip(clients, modules, strict=True)
    )
    print_row("256 clients at once", f"{right} right, in {time.perf_counter() - start:.1f} s")


def _busy_share(service: _Secured, inputs: Path, name: str) -> None:
    module = (inputs / f"{name}.bc").read_bytes()
    numbers, admin = itertools.count(), service.client("ops")

    def load(tenant: str, seconds: float) -> int:
        client, end, done = service.client(tenant), time.perf_counter() + seconds, 0
        while time.perf_counter() < end:
            # An option that changes the key and nothing else, so that each result is stored too.
            client.compile(module, "gfx942", remarks=f"none{next(numbers)}")
            done += 1
        return done

    with ThreadPoolExecutor(len(service.tenants)) as pool:
        list(pool.map(load, service.tenants, itertools.repeat(2)))
        before, start = admin.stats(), time.perf_counter()
        cpu = own_cpu_seconds(service.daemon)
        counts = list(pool.map(load, service.tenants, itertools.repeat(LOAD_SECONDS)))
        after, wall = admin.stats(), time.perf_counter() - start
        cpu = own_cpu_seconds(service.daemon) - cpu
    compiling = after.seconds_compiling - before.seconds_compiling
    print_row(
        f"8 tenants, {name}",
        f"workers {compiling / wall / after.workers:.1%} busy compiling; "
        f"{1000 * compiling / sum(counts):.0f} ms a compile, "
        f"and {1000 * cpu / sum(counts):.2f} ms of the daemon's CPU; "
        f"{min(counts)} to {max(counts)} compiles a tenant",
    )


def _cost_of_a_hit(service: _Secured, inputs: Path, folder: Path) -> None:
    module, client = inputs / f"{MEDIUM}.bc", service.client(service.tenants[0])
    contents = module.read_bytes()
    ways: list[tuple[str, int, Callable[[], object]]] = [
        ("an open connection", 5000, lambda: client.compile(contents, "gfx942")),
        ("a new connection", 500, lambda: service.start("tenant0", module, folder / "o").wait()),
    ]
    client.compile(contents, "gfx942")
    for name, count, hit in ways:
        before = own_cpu_seconds(service.daemon)
        wall = statistics.median(timed_call(hit)() for _ in range(count))
        cpu = (own_cpu_seconds(service.daemon) - before) / count
        print_row(
            f"A hit on {name}", f"{1000 * wall:.2f} ms; {1000 * cpu:.2f} ms of the daemon's CPU"
        )


def run(inputs: Path, folder: Path, _runs: int) -> None:
    _tiers(inputs, folder)
    print_header("With TLS, tokens and Redis", "")
    with Redis(folder) as redis:
        service = _Secured(folder, redis, Authority(folder))
        with service.daemon:
            _many_clients(service, folder)
            for name in (SMALL, MEDIUM):
                _busy_share(service, inputs, name)
            _cost_of_a_hit(service, inputs, folder)

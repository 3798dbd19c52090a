"""Every feature through every interface, as a miss and as a hit, small and ten times as large."""

import os
import random
import statistics
import subprocess
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import passmill
from harness.binaries import tool
from harness.daemon import Daemon, clean_environment, wait_for
from harness.fleet import Authority, token_of, write_tokens
from harness.inputs import run_front_end
from harness.places import PROGRAMS, ROOT
from measure import medians, print_header, print_row, timed, timed_call
from passmill import pb

KERNELS, TABLE_BYTES, HITS = 4, 1 << 20, 25
CHIPS = ("gfx942", "gfx90a", "gfx1100")
STENCIL = """KERNEL stencil{k}(int n, const float *in, float *out) {{
  int i = gid();
  float sum = 0;
  for (int d = 0; d < {taps}; d++) if (i + d < n) sum += expf(in[i + d]) * (d + {k}.5f);
  out[i] = sum;
}}
"""
FIRST_CALL = """import sys, passmill
if sys.argv[1:]: passmill.compile(open(sys.argv[2], "rb").read(), "gfx942", server=sys.argv[1])"""


@dataclass
class Case:
    name: str
    module: Path
    targets: tuple[str, ...] = CHIPS[:1]
    # The kernels whose first argument is given.
    specialized: tuple[str, ...] = ()

    @property
    def is_bundle(self) -> bool:
        return len(self.targets) > 1

    def specializations(self) -> list[pb.Specialization]:
        return [pb.Specialization(kernel=kernel, value="4096") for kernel in self.specialized]


# Makes a case's call so many times, and returns the seconds of each.
Interface = Callable[[Case, int], list[float]]


def _cases(folder: Path, scale: int) -> Iterator[Case]:
    kernels = range(KERNELS * scale)
    source = folder / "stencils.cu"
    stencils = "".join(STENCIL.format(k=k, taps=3 + k % 5) for k in kernels)
    source.write_text('#include "gpu.h"\n' + stencils)
    plain = run_front_end(source, CHIPS[0], folder / "plain.ll")
    yield Case("LLVM IR", plain)
    yield Case("`-g`", run_front_end(source, CHIPS[0], folder / "debug.ll", "-g"))
    yield Case("Specialized", plain, specialized=tuple(f"stencil{k}" for k in kernels))

    saxpy, mlir = (ROOT / "examples/mlir/bind-saxpy.mlir").read_text(), folder / "loops.mlir"
    copies = (saxpy.replace("@saxpy", f"@saxpy{k}").replace("1000", f"{900 + k}") for k in kernels)
    mlir.write_text("".join(copies))
    yield Case("MLIR", mlir)
    yield Case("Bundle of 3 chips", mlir, CHIPS)

    size, data = TABLE_BYTES * scale, folder / "data.ll"
    table = f'[{size} x i8] c"{random.Random(0).randbytes(size // 2).hex()}"'
    kernel = (ROOT / "examples/saxpy.amdgpu.ll").read_text()
    data.write_text(f"{kernel}@table = addrspace(1) externally_initialized global {table}\n")
    yield Case("Constant data", data)


def _command(daemon: Daemon, variables: dict[str, str]) -> Interface:
    def call(case: Case, count: int) -> list[float]:
        flags = ["-t", ",".join(case.targets), "-o", daemon.folder / "out"]
        flags += ["--emit=bundle"] if case.is_bundle else []
        flags += [f"--specialize={s.kernel}:0={s.value}" for s in case.specializations()]
        run = timed(daemon.command("compile", case.module, *flags), clean_environment() | variables)
        return [run() for _ in range(count)]

    return call


def _library(daemon: Daemon) -> Interface:
    def call(case: Case, count: int) -> list[float]:
        options = pb.Options(specializations=case.specializations())
        request = pb.CompileRequest(
            module=case.module.read_bytes(), targets=case.targets, options=options
        )
        file = daemon.folder / "request"
        file.write_bytes(request.SerializeToString())
        bundle = ["bundle"] if case.is_bundle else []
        lines = tool(PROGRAMS / "bench-call", daemon.address, file, count, *bundle)
        return list(map(float, lines.split()))

    return call


def _python(client: passmill.Client) -> Interface:
    def call(case: Case, count: int) -> list[float]:
        module, specializations = case.module.read_bytes(), case.specializations()

        def once() -> None:
            results = client.compile(module, case.targets, specializations=specializations)
            if case.is_bundle:
                client.bundle(results)

        return [timed_call(once)() for _ in range(count)]

    return call


def _cell(daemon: Daemon, interface: Interface, case: Case, count: int) -> str:
    """The median time, and how much of it was outside the daemon's handling of the compile."""
    before = len(daemon.events("request"))
    totals = interface(case, count)
    requests = wait_for(lambda: (new := daemon.events("request")[before:])[count - 1 :] and new)
    assert all(r["cached"] == (count > 1) for request in requests for r in request["results"])
    outside = [total - request["seconds"] for total, request in zip(totals, requests, strict=True)]
    return f"{1000 * statistics.median(totals):,.1f} ({1000 * statistics.median(outside):.1f})"


def _print_python_start(daemon: Daemon, runs: int) -> None:
    print_header("A new Python process", "ms")
    python, module = [sys.executable, "-c"], ROOT / "examples/saxpy.amdgpu.ll"
    ways = {
        "that does nothing": [*python, ""],
        "that imports gRPC and protobuf": [*python, "import grpc, google.protobuf.descriptor_pool"],
        "that imports passmill": [*python, FIRST_CALL],
        "that also has one hit": [*python, FIRST_CALL, daemon.address, str(module)],
    }
    # An installed package is byte-compiled.
    variables = os.environ | {"PYTHONPYCACHEPREFIX": str(daemon.folder / "compiled")}
    variables.pop("PYTHONDONTWRITEBYTECODE", None)
    subprocess.run(ways["that also has one hit"], env=variables, check=True)
    times = medians([timed(command, variables) for command in ways.values()], 3 * runs)
    for name, seconds in zip(ways, times, strict=True):
        print_row(name, f"{1000 * seconds:.0f}")


def run(_inputs: Path, folder: Path, runs: int) -> None:
    authority, tokens = Authority(folder), write_tokens(folder / "tokens", "ops admin")
    secure = ["--listen", "127.0.0.1:0", "--token-file", tokens, *authority.daemon_flags()]
    token, ca = token_of("ops"), str(authority.certificate)
    variables = {"PASSMILL_TOKEN": token, "PASSMILL_SERVER_CA": ca}
    with Daemon(folder / "local") as local, Daemon(folder / "tls", *secure) as tls:
        python = passmill.Client(local.address)
        python_tls = passmill.Client(tls.address, token=token, tls_ca=ca)
        interfaces = {
            "Command": (local, _command(local, {})),
            "Command, TLS": (tls, _command(tls, variables)),
            "C++": (local, _library(local)),
            "Python": (local, _python(python)),
            "Python, TLS": (tls, _python(python_tls)),
        }
        for scale, title in ((1, "Small"), (10, "Ten times as large")):
            print_header(f"{title}: ms (overhead)", "Input", *interfaces)
            for case in _cases(folder, scale):
                # This opens the connections, and has the workers read what the case needs.
                for client in (python, python_tls):
                    client.compile(case.module, case.targets, no_cache=True)
                misses, hits = [], []
                for daemon, interface in interfaces.values():
                    cleared = daemon.run("cache", "clear", env=clean_environment() | variables)
                    cleared.check_returncode()
                    misses.append(_cell(daemon, interface, case, 1))
                    hits.append(_cell(daemon, interface, case, HITS))
                print_row(
                    f"{case.name}, miss", f"{case.module.stat().st_size / 1000:,.0f} KB", *misses
                )
                print_row(f"{case.name}, hit", "", *hits)
        _print_python_start(local, runs)

"""Usage: triton_times PASSMILL SERVER RUNS TARGET... Prints JSON for each kernel and target."""

import json
import subprocess
import sys
import time

import triton
from triton_kernels import KERNELS, build

import passmill


def timed(name, target):
    stages = []
    triton.knobs.compilation.listener = lambda times, **_: stages.extend(times.lowering_stages)
    start = time.perf_counter()
    build(name, target)
    total = time.perf_counter() - start
    return {"total": total, "tail": sum(micros for _, micros in stages[-2:]) / 1e6}


def main(command_line, server, runs, *targets):
    triton.knobs.compilation.always_compile = True
    client = passmill.Client(server)
    for target in targets:
        build("vecadd", target)
        for name in KERNELS:
            row = {"kernel": name, "target": target, "own": [], "cold": [], "hit": []}
            for _ in range(int(runs)):
                passmill.triton.disable()
                row["own"].append(timed(name, target))
                passmill.triton.enable(server, fallback=False)
                # A process connects and asks for the toolchain once, not for each kernel.
                build("vecadd", target)
                subprocess.check_output([command_line, "cache", "clear", "--server", server])
                hits = client.stats().hits
                row["cold"].append(timed(name, target))
                row["hit"].append(timed(name, target))
                assert client.stats().hits == hits + 1
            print(json.dumps(row), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])

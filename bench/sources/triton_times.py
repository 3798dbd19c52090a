"""Usage: triton_times kernels|sweeps PASSMILL SERVER DAEMON_PID RUNS TARGET...

Prints a line of JSON for each case and target.
"""

import functools
import json
import os
import subprocess
import sys
import time

import triton
from triton_kernels import KERNELS, MATMUL_CONFIGS, build, sweep

import passmill
from measure import cpu_seconds_of_tree

# By name: what compiles for a target, and how many kernels that is.
CASES = {
    "kernels": {f"`{name}`": (functools.partial(build, name), 1) for name in KERNELS},
    "sweeps": {
        name: (functools.partial(sweep, "matmul", configs=MATMUL_CONFIGS[:count]), count)
        for name, count in (("Ten configurations", 10), ("One configuration", 1))
    },
}


def timed(action, daemon):
    def cpu_seconds():
        return cpu_seconds_of_tree(os.getpid()) + cpu_seconds_of_tree(daemon)

    stages = []
    triton.knobs.compilation.listener = lambda times, **_: stages.extend(times.lowering_stages)
    cpu, start = cpu_seconds(), time.perf_counter()
    action()
    return {
        "total": time.perf_counter() - start,
        "cpu": cpu_seconds() - cpu,
        "tail": sum(micros for _, micros in stages[-2:]) / 1e6,
    }


def main(cases, command_line, server, daemon, runs, *targets):
    triton.knobs.compilation.always_compile = True
    client = passmill.Client(server)
    for target in targets:
        build("vecadd", target)
        for name, (compile_for, count) in CASES[cases].items():
            sample = functools.partial(timed, functools.partial(compile_for, target), int(daemon))
            row = {"name": f"{name}, {target}", "own": [], "cold": [], "hit": []}
            for _ in range(int(runs)):
                passmill.triton.disable()
                row["own"].append(sample())
                passmill.triton.enable(server, fallback=False)
                # A process connects and asks for the toolchain once, not for each kernel.
                build("vecadd", target)
                subprocess.check_output([command_line, "cache", "clear", "--server", server])
                hits = client.stats().hits
                row["cold"].append(sample())
                row["hit"].append(sample())
                assert client.stats().hits == hits + count
            print(json.dumps(row), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])

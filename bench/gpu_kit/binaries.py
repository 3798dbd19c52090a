"""Compiles the cases' modules into the kit, each with a plan that an example host can follow."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gpu_kit.cases import Buffer, Case
from gpu_kit.manifest import Word
from harness.daemon import Daemon

Result = dict[str, Any]


@dataclass(frozen=True)
class Form:
    """One way to ask for a module."""

    name: str
    emit: str = "binary"
    flags: tuple[str, ...] = ()


class Binaries:
    def __init__(self, kit: Path, daemon: Daemon) -> None:
        self._kit, self._daemon = kit, daemon

    def compile(
        self, module: Path, form: Form, targets: Sequence[str], *flags: str
    ) -> list[Result]:
        """The outputs' names are relative to the kit."""
        folder = Path("compiled", module.name.partition(".")[0], form.name)
        arguments = [module, "-t", ",".join(targets), f"--emit={form.emit}", *form.flags, *flags]
        # One result's kernels go straight into the folder that is given.
        alone = targets[0] if form.emit == "kernels" and len(targets) == 1 else ""
        (self._kit / folder).mkdir(parents=True, exist_ok=True)
        done = self._daemon.run(
            "compile", *arguments, "--json", "-o", f"{folder / alone}/", cwd=self._kit
        )
        if done.returncode != 0:
            raise RuntimeError(f"{module.name} did not compile:\n{done.stderr}")
        results: list[Result] = json.loads(done.stdout)["results"]
        return results

    def command(self, case: Case, result: Result, *options: str) -> list[Word]:
        """Writes the plan. Returns the command that follows it."""
        output = Path(result["output"])
        plan = output.parent / f"{case.function}.{result['target']}.json"
        if (self._kit / output).is_dir():
            output /= f"{case.function}.cubin"
        planned = {key: result[key] for key in result.keys() - {"input", "passes", "diagnostics"}}
        planned |= {"output": str(output)} | ({} if result["functions"] else _plan(case, result))
        (self._kit / plan).write_text(json.dumps({"results": [planned]}, sort_keys=True))
        host = "bin/run-vulkan" if result["vendor"] == "spirv" else "bin/run-cuda"
        sizes = f"--grid={case.grid}", f"--block={case.block}"
        return [host, *sizes, *options, "--", str(plan), case.function, *case.arguments]


def was_split(result: Result) -> bool:
    return any(row["name"] == "write-parts" for row in result["passes"])


def _plan(case: Case, result: Result) -> Result:
    """For a kernel in LLVM IR, what passmill says of one in MLIR."""
    kernel = next(k for k in result["kernels"] if k["name"] == case.function)
    launch = {
        "function": case.function,
        "kernel": case.function,
        "grid": [],
        "block": [],
        "shared_bytes": case.shared_bytes,
        "arguments": [a | {"value": f"arg{i}"} for i, a in enumerate(kernel["arguments"])],
    }
    function = {"name": case.function, "parameters": list(_parameters(case)), "scratch": []}
    return {"kernels": [kernel], "functions": [function], "launches": [launch]}


def _parameters(case: Case) -> Iterator[dict[str, Any]]:
    for argument in case.arguments:
        shape = [len(argument.before)] if isinstance(argument, Buffer) else []
        first = argument.before[0] if isinstance(argument, Buffer) else argument
        kind = "f32" if isinstance(first, float) else "i32"
        yield {"type": kind, "bytes": 4, "buffer": bool(shape), "shape": shape}

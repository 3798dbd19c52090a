"""Steps of a build: through the Build service's API, and through the launcher."""

import json
import subprocess
from dataclasses import dataclass, field
from typing import Any

from harness.api import build_pb
from harness.places import LLVM

CLANG_ROOT = LLVM.parent
HIP = ["-x", "hip", "--offload-arch=gfx90a", "-nogpuinc", "-nogpulib", "--cuda-device-only", "-O2"]


@dataclass
class Call:
    kind: str
    arguments: list[str]
    inputs: dict[str, bytes]
    outputs: list[str]
    # More fields of RunToolRequest.Start.
    fields: dict[str, Any] = field(default_factory=dict)

    def messages(self, digest):
        start = build_pb.RunToolRequest.Start(
            tool={"kind": self.kind, "digest": digest},
            arguments=[word.encode() for word in self.arguments],
            inputs=[
                {"name": name.encode(), "size": len(data)} for name, data in self.inputs.items()
            ],
            outputs=[name.encode() for name in self.outputs],
            **self.fields,
        )
        yield build_pb.RunToolRequest(start=start)
        data = b"".join(self.inputs.values())
        for offset in range(0, len(data), 100_000):
            yield build_pb.RunToolRequest(chunk=data[offset : offset + 100_000])

    def run_here(self, program, folder):
        """What the same call gives in a plain, new folder."""
        folder.mkdir()
        for name, data in self.inputs.items():
            (folder / name).write_bytes(data)
        done = subprocess.run([program, *self.arguments], cwd=folder, capture_output=True)
        return build_pb.ToolOutput(
            exit_status=done.returncode,
            standard_output=done.stdout,
            standard_error=done.stderr,
            files=[(folder / name).read_bytes() for name in self.outputs if done.returncode == 0],
        )


@dataclass
class Answer:
    result: Any
    output: Any
    heartbeats: int

    @property
    def error(self):
        return self.result.diagnostics[0].message


def clang_call(module, *more, **fields):
    line = "-cc1 -triple amdgcn-amd-amdhsa -target-cpu gfx942 -O3 -emit-obj -o a.o -x ir a.ll"
    fields = {"target": "gfx942"} | fields
    return Call("clang", [*line.split(), *more], {"a.ll": module.encode()}, ["a.o"], fields)


def digest_of(api, kind):
    (digest,) = (
        tool.digest for tool in api.greet(build_pb.GreetRequest()).tools if tool.kind == kind
    )
    return digest


def begin_tool(api, call, digest=None, **options):
    return api.run_tool(call.messages(digest or digest_of(api, call.kind)), **options)


def finish_tool(stream):
    messages = list(stream)
    output = build_pb.ToolOutput.FromString(b"".join(message.chunk for message in messages))
    return Answer(messages[-1].done, output, sum(not message.ByteSize() for message in messages))


def run_tool(api, call, digest=None, **options):
    return finish_tool(begin_tool(api, call, digest, **options))


def launch(caller, *command, flags=()):
    """Runs `passmill cc`, which must succeed, and returns its report."""
    report = caller.folder / "report.jsonl"
    done = caller.run("cc", "--report", report, *flags, *command)
    assert done.returncode == 0, done.stderr
    return json.loads(report.read_text().splitlines()[-1])


def places_of(report, *names):
    return {step["where"] for step in report["steps"] if step["name"] in names}

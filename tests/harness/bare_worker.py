"""A worker without a daemon, which shows the parts that a reply never has."""

import functools
import importlib
import os
import socket
import struct
import sys

from harness.binaries import tool
from harness.places import PROGRAMS, ROOT
from harness.requirements import require_cuda, require_rocm


@functools.cache
def _protocol(folder):
    tool("/usr/bin/protoc", f"-I{ROOT / 'proto'}", f"--python_out={folder}", "worker/worker.proto")
    sys.path.append(str(folder / "worker"))
    return importlib.import_module("worker_pb2")


class BareWorker:
    def __init__(self, folder, program=PROGRAMS / "passmill-worker"):
        self.protocol = _protocol(folder)
        self.socket, theirs = socket.socketpair()
        breadcrumb = os.memfd_create("breadcrumb")
        os.ftruncate(breadcrumb, 1 << 16)
        # Both are first moved above the descriptors that they must become.
        moves = [(theirs.fileno(), 900), (breadcrumb, 901), (900, 3), (901, 4)]
        self.pid = os.posix_spawn(
            program, [program], {}, file_actions=[(os.POSIX_SPAWN_DUP2, *move) for move in moves]
        )
        theirs.close(), os.close(breadcrumb)
        self.stream = self.socket.makefile("rwb")
        setup = self.protocol.Setup(
            vendor_files={
                "rocm-device-libs": bytes(require_rocm()),
                "ptxas": bytes(require_cuda() / "bin/ptxas"),
                "libdevice": bytes(require_cuda() / "nvvm/libdevice/libdevice.10.bc"),
            },
            limits={"output_bytes": 1 << 26, "nesting": 256},
        )
        self.exchange(self.protocol.Hello, setup.SerializeToString())

    def exchange(self, answer, *frames):
        for frame in frames:
            self.stream.write(struct.pack("<I", len(frame)) + frame)
        self.stream.flush()
        return answer.FromString(self.stream.read(*struct.unpack("<I", self.stream.read(4))))

    def run(self, kind, target, module, **options):
        return self.run_job(self.protocol.Job(kind=kind, target=target, options=options), module)

    def run_job(self, job, module):
        reply = self.exchange(self.protocol.JobResult, job.SerializeToString(), module)
        assert not reply.result.diagnostics or reply.result.output or reply.continuation.steps, (
            reply.result
        )
        return reply

    def compile(self, target, module, **options):
        """The binary, after all the steps that it takes."""
        usual = {"opt_level": 3, "emit": "EMIT_BINARY", "fp_contract": "FP_CONTRACT_ON"}
        reply = self.run("KIND_COMPILE", target, module, **usual | options)
        results = [reply.result]
        for step in reply.continuation.steps:
            needed = [results[index + 1] for index in step.needs]
            joined = self.protocol.StepInput(input=step.input, needed=needed)
            step_input = joined.SerializeToString() if needed else step.input
            results.append(self.run_job(step.job, step_input).result)
        return results[-1].output

    def optimized_parts(self, module, target, **options):
        """The IR of each part, as it goes to the back end."""
        split = self.run("KIND_COMPILE", target, module.encode(), emit="EMIT_BINARY", **options)
        return [
            self.run("KIND_PART", target, part.input, emit="EMIT_LLVM", **options).result.output
            for part in split.continuation.steps[:-1]
        ]

    def stop(self):
        """Also waits for any process that it forked."""
        self.socket.shutdown(socket.SHUT_WR)
        os.waitpid(self.pid, 0)
        self.stream.read()
        self.stream.close(), self.socket.close()

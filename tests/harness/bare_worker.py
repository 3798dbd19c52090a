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
    def __init__(self, folder):
        self.protocol = _protocol(folder)
        self.socket, theirs = socket.socketpair()
        breadcrumb = os.memfd_create("breadcrumb")
        os.ftruncate(breadcrumb, 1 << 16)
        # Both are first moved above the descriptors that they must become.
        moves = [(theirs.fileno(), 900), (breadcrumb, 901), (900, 3), (901, 4)]
        program = PROGRAMS / "passmill-worker"
        self.pid = os.posix_spawn(
            program, [program], {}, file_actions=[(os.POSIX_SPAWN_DUP2, *move) for move in moves]
        )
        theirs.close(), os.close(breadcrumb)
        self.stream = self.socket.makefile("rwb")
        setup = self.protocol.Setup(
            vendor_files={
                "rocm-device-libs": bytes(require_rocm()),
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
        job = self.protocol.Job(kind=kind, target=target, options=options)
        reply = self.exchange(self.protocol.JobResult, job.SerializeToString(), module)
        assert not reply.result.diagnostics or reply.result.output or reply.continuation.steps, (
            reply.result
        )
        return reply

    def optimized_parts(self, module, target, **options):
        """The IR of each part, as it goes to the back end."""
        split = self.run("KIND_COMPILE", target, module.encode(), emit="EMIT_BINARY", **options)
        return [
            self.run("KIND_PART", target, part.input, emit="EMIT_LLVM", **options).result.output
            for part in split.continuation.steps[:-1]
        ]

    def stop(self):
        self.stream.close(), self.socket.close()
        os.waitpid(self.pid, 0)

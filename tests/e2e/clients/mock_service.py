"""A Compiler service that records what it receives, and answers as it is told."""

import random
import time
from concurrent.futures import ThreadPoolExecutor

import grpc

from harness.api import pb
from harness.fleet import free_port

MIB = 1 << 20


class MockService:
    """The keywords are those of `mock` in cases.toml. `tls` is a certificate and its key."""

    def __init__(
        self, socket, hosts=("127.0.0.1",), tls=None, refusals=(), limit_mib=64, output_mib=0
    ):
        self.port, self.received = free_port(), []
        self.output = random.Random(1).randbytes(int(output_mib * MIB) or 64)
        self._refusals = iter(refusals)
        self.description = pb.DescribeResponse(limits={"input_bytes": int(limit_mib * MIB)})
        methods = {
            name: shape(
                method,
                getattr(pb, f"{name}Request").FromString,
                getattr(pb, f"{name}Response").SerializeToString,
            )
            for name, shape, method in [
                ("Compile", grpc.unary_unary_rpc_method_handler, self._compile),
                ("CompileStream", grpc.stream_stream_rpc_method_handler, self._compile_stream),
                ("Describe", grpc.unary_unary_rpc_method_handler, lambda *_: self.description),
            ]
        }
        self._server = grpc.server(
            ThreadPoolExecutor(2),
            [grpc.method_handlers_generic_handler("passmill.v1.Compiler", methods)],
            options=[("grpc.max_receive_message_length", 4 * MIB + 1024)],
        )
        self._server.add_insecure_port(f"unix:{socket}")
        for address in (f"{host}:{self.port}" for host in hosts):
            if tls:
                pair = tuple(file.read_bytes() for file in reversed(tls))
                self._server.add_secure_port(address, grpc.ssl_server_credentials([pair]))
            else:
                self._server.add_insecure_port(address)

    def __enter__(self):
        self._server.start()
        return self

    def __exit__(self, *_):
        self._server.stop(0).wait()

    def _receive(self, rpc, request, context):
        """Returns the status to refuse it with, if any, and the delay to ask for."""
        authorization = dict(context.invocation_metadata()).get("authorization", "")
        self.received.append(
            {
                "time": time.monotonic(),
                "rpc": rpc,
                "module": request.module,
                "targets": list(request.targets),
                "token": authorization.removeprefix("Bearer "),
                "priority": pb.Priority.Name(request.priority).removeprefix("PRIORITY_").lower(),
                "require_toolchain": request.require_toolchain,
            }
        )
        name, _, delay = next(self._refusals, "").partition(" ")
        return name and grpc.StatusCode[name], delay

    def _compile(self, request, context):
        status, delay = self._receive("Compile", request, context)
        if delay:
            context.set_trailing_metadata([("grpc-retry-pushback-ms", delay)])
        if status:
            context.abort(status, "refused")
        return _response(self.output)

    def _compile_stream(self, messages, context):
        first, *rest = messages
        request = first.start.request
        request.module += b"".join(message.chunk for message in rest)
        assert first.start.module_size == len(request.module)
        status, delay = self._receive("CompileStream", request, context)
        if status:
            refusal = {"code": status.value[0], "message": "refused"}
            yield pb.CompileStreamResponse(refusal=refusal | {"retry_after_ms": int(delay or 0)})
            return
        yield pb.CompileStreamResponse(progress={"jobs_total": 1})
        for offset in range(0, len(self.output), MIB):
            yield pb.CompileStreamResponse(output={"chunk": self.output[offset : offset + MIB]})
        yield pb.CompileStreamResponse(done=_response(b""))


def _response(output):
    result = pb.Result(target="gfx942", outcome=pb.OUTCOME_OK, output=output)
    return pb.CompileResponse(results=[result])

"""The gRPC API, from Python."""

from typing import Any

import grpc

from passmill.v1 import compiler_pb2 as pb

__all__ = ["Api", "pb"]


class Api:
    """One connection to the Compiler service."""

    def __init__(self, address: str) -> None:
        self.channel = grpc.insecure_channel(
            address,
            options=[
                ("grpc.max_receive_message_length", -1),
                ("grpc.use_local_subchannel_pool", 1),
                ("grpc.enable_http_proxy", 0),
                ("grpc.default_authority", "localhost"),
            ],
        )
        self.compile = self._method("Compile")
        self.compile_stream = self._method("CompileStream", "stream_stream")
        self.bundle = self._method("Bundle")
        self.describe = self._method("Describe")
        self.get_stats = self._method("GetStats")

    def _method(self, name: str, shape: str = "unary_unary") -> Any:
        return getattr(self.channel, shape)(
            f"/passmill.v1.Compiler/{name}",
            request_serializer=getattr(pb, f"{name}Request").SerializeToString,
            response_deserializer=getattr(pb, f"{name}Response").FromString,
        )

"""The gRPC API, from Python."""

from typing import Any

import grpc

from passmill.v1 import build_pb2 as build_pb
from passmill.v1 import compiler_pb2 as pb

__all__ = ["Api", "build_pb", "pb"]


class Api:
    """One connection to the Compiler and Build services."""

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
        self.greet = self._method("Greet")
        self.run_tool = self._method("RunTool", "stream_stream")
        self.publish = self._method("Publish", "stream_stream")
        self.get_published = self._method("GetPublished", "unary_stream")
        self.count_command = self._method("CountCommand")

    def _method(self, name: str, shape: str = "unary_unary") -> Any:
        service, messages = (
            ("Compiler", pb) if hasattr(pb, f"{name}Request") else ("Build", build_pb)
        )
        return getattr(self.channel, shape)(
            f"/passmill.v1.{service}/{name}",
            request_serializer=getattr(messages, f"{name}Request").SerializeToString,
            response_deserializer=getattr(messages, f"{name}Response").FromString,
        )

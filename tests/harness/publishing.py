"""Published entries, through the API."""

import grpc

from harness.api import build_pb
from harness.fleet import token_of

KEY = "ab" * 32


def as_tenant(name):
    return {"metadata": [("authorization", f"Bearer {token_of(name)}")]} if name else {}


def publish(api, data, tenant=None, key=KEY):
    start = build_pb.PublishRequest(start={"key": key, "size": len(data)})
    try:
        list(api.publish(iter([start, build_pb.PublishRequest(chunk=data)]), **as_tenant(tenant)))
    except grpc.RpcError as error:
        return error.code().name
    return "OK"


def published(api, tenant=None, key=KEY):
    request = build_pb.GetPublishedRequest(keys=["00" * 32, key])
    pieces = [p for p in api.get_published(request, **as_tenant(tenant)) if p.HasField("chunk")]
    assert all(piece.key == 1 for piece in pieces)
    return b"".join(piece.chunk for piece in pieces) if pieces else None

"""Published entries, through the API."""

import grpc

from harness.api import build_pb
from harness.fleet import token_of

KEY = "ab" * 32
# Asked for first, so that an answer must say which key it is for.
_ABSENT = "ff" * 32


def as_tenant(name):
    return {"metadata": [("authorization", f"Bearer {token_of(name)}")]} if name else {}


def _spelled(key):
    return f"{key:064x}" if isinstance(key, int) else key


def publish(api, data, tenant=None, key=KEY):
    """The name of the call's status. A key is its digits, or a number."""
    messages = [build_pb.PublishRequest(start={"key": _spelled(key), "size": len(data)})]
    chunks = (data[at : at + (1 << 20)] for at in range(0, len(data), 1 << 20))
    messages += [build_pb.PublishRequest(chunk=chunk) for chunk in chunks]
    try:
        list(api.publish(iter(messages), timeout=60, **as_tenant(tenant)))
    except grpc.RpcError as error:
        return error.code().name
    return "OK"


def published(api, tenant=None, key=KEY):
    request = build_pb.GetPublishedRequest(keys=[_ABSENT, _spelled(key)])
    replies = api.get_published(request, timeout=60, **as_tenant(tenant))
    pieces = [reply for reply in replies if reply.HasField("chunk")]
    assert all(piece.key == 1 for piece in pieces)
    return b"".join(piece.chunk for piece in pieces) if pieces else None

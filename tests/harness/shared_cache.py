"""Watching and using a daemon's shared cache."""

from harness.api import build_pb
from harness.fleet import token_of
from harness.prometheus import fetch

# A busy test machine must not pass for a slow server.
PATIENT = ["--metrics-listen", "127.0.0.1:0", "--shared-cache-timeout", 10]
# No tier but the shared one.
BARE = ["--cache-size", 0, "--memory-cache-size", 0]


def metric(compiler, name):
    lines = fetch(compiler.daemon.started["metrics_port"], "/metrics")[1].splitlines()
    return next(float(line.split()[-1]) for line in lines if line.startswith(f"passmill_{name}"))


def errors(compiler, kind):
    return metric(compiler, f'shared_cache_errors_total{{kind="{kind}"}}')


def causes(compiler):
    """What the log says went wrong."""
    return "\n".join(line["cause"] for line in compiler.daemon.events("shared cache fault"))


def _call_of(tenant):
    return {"metadata": [("authorization", f"Bearer {token_of(tenant)}")] if tenant else []}


def publish(api, number, data, tenant=None):
    """An entry without a compile."""
    messages = [build_pb.PublishRequest(start={"key": f"{number:064x}", "size": len(data)})]
    chunks = (data[at : at + (1 << 20)] for at in range(0, len(data), 1 << 20))
    messages += [build_pb.PublishRequest(chunk=chunk) for chunk in chunks]
    list(api.publish(iter(messages), timeout=60, **_call_of(tenant)))


def published(api, number, tenant=None):
    request = build_pb.GetPublishedRequest(keys=[f"{number:064x}"])
    replies = api.get_published(request, timeout=60, **_call_of(tenant))
    return b"".join(reply.chunk for reply in replies) or None

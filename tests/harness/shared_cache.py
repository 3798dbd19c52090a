"""Watching a daemon's shared cache."""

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

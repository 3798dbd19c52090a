"""What a fleet's daemon meets beside its good clients. Each lasts a few seconds, on loopback."""

import contextlib
import signal
import time
from collections.abc import Callable

import grpc

from harness.api import Api, pb
from harness.callers import Caller
from harness.crowds import (
    COMPILE,
    COMPILE_STREAM,
    HEALTH,
    REFLECTION,
    BareClient,
    connect,
    credentials,
    large_output,
    stalled_upload,
)
from harness.daemon import Daemon
from harness.fleet import Redis

TENANT = "rude"
HOLD_SECONDS = 3
CHIPS = ["gfx900", "gfx906", "gfx908", "gfx90a", "gfx942", "gfx950", "gfx1030", "gfx1100"]


class Nuisances:
    def __init__(self, daemon: Daemon, redis: Redis) -> None:
        self.daemon, self.redis = daemon, redis

    def all(self) -> list[Callable[[contextlib.ExitStack], None]]:
        """What each enters into the stack is held for a while."""
        return [
            self.silent_connections,
            self.idle_calls,
            self.unread_replies,
            self.stalled_upload,
            self.large_outputs,
            self.endless_message,
            self.frozen_redis,
            self.redis_failover,
            self.clear_and_reload,
        ]

    def suffer(self, nuisance: Callable[[contextlib.ExitStack], None]) -> None:
        # The daemon may refuse it, or hang up.
        with contextlib.ExitStack() as held, contextlib.suppress(grpc.RpcError, ConnectionError):
            nuisance(held)
            time.sleep(HOLD_SECONDS)

    def _channel(self, held: contextlib.ExitStack) -> Api:
        api = Api(self.daemon.address)
        held.callback(api.channel.close)
        return api

    def _bare_client(self, held: contextlib.ExitStack, tenant: str | None) -> BareClient:
        client = BareClient(self.daemon.address, tenant)
        held.enter_context(client.socket)
        return client

    def silent_connections(self, held: contextlib.ExitStack) -> None:
        metrics = f"127.0.0.1:{self.daemon.started['metrics_port']}"
        for address in [self.daemon.address] * 1100 + [metrics] * 100:
            held.enter_context(connect(address))

    def idle_calls(self, held: contextlib.ExitStack) -> None:
        for tenant, method in [(TENANT, COMPILE_STREAM), (None, REFLECTION)]:
            client = self._bare_client(held, tenant)
            for _ in range(700):
                client.open(method)

    def unread_replies(self, held: contextlib.ExitStack) -> None:
        client = self._bare_client(held, TENANT)
        for chip in CHIPS:
            request = pb.CompileRequest(module=large_output(16), targets=[chip])
            client.send(client.open(COMPILE), request, last=True)
        time.sleep(3 * HOLD_SECONDS)

    def stalled_upload(self, held: contextlib.ExitStack) -> None:
        held.enter_context(stalled_upload(self._channel(held).channel, 40 << 20, TENANT))

    def large_outputs(self, held: contextlib.ExitStack) -> None:
        request = pb.CompileRequest(module=large_output(16), targets=CHIPS, no_cache=True)
        self._channel(held).compile(request, metadata=credentials(TENANT))

    def endless_message(self, held: contextlib.ExitStack) -> None:
        self._channel(held).channel.unary_unary(HEALTH)(bytes(500 << 20))

    def frozen_redis(self, held: contextlib.ExitStack) -> None:
        self.redis.process.send_signal(signal.SIGSTOP)
        held.callback(self.redis.process.send_signal, signal.SIGCONT)

    def redis_failover(self, held: contextlib.ExitStack) -> None:
        # As its own replica it takes no writes.
        self.redis.ask("REPLICAOF", "127.0.0.1", self.redis.port)
        held.callback(self.redis.ask, "REPLICAOF", "NO", "ONE")

    def clear_and_reload(self, _held: contextlib.ExitStack) -> None:
        self.daemon.process.send_signal(signal.SIGHUP)
        Caller(self.daemon.folder, self.daemon.address, "ops").run("cache", "clear")

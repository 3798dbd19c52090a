"""Finds a replica that has a call's toolchain. client/replicas.h has the terms and the rules."""

import itertools
import random
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import grpc

from passmill._endpoint import Endpoint
from passmill._retries import AttemptError

# How long a refusal, and the addresses of the names, are believed.
_MEMORY_SECONDS = 30
# With a replica that does not connect, once another has answered.
_PATIENCE_SECONDS = 2


@dataclass(eq=False)
class _Link:
    channel: grpc.Channel
    # A health check, which ends when the channel has connected or failed. Watching the channel's
    # state would take a thread that never ends.
    check: Any

    @property
    def has_failed(self) -> bool:
        return bool(self.check.done() and self.check.code() == grpc.StatusCode.UNAVAILABLE)


@dataclass(eq=False)
class _Member:
    name: str
    address: str
    # None until it is wanted, and after it has failed.
    link: _Link | None = None
    # When it refused, by toolchain.
    refused: dict[str, float] = field(default_factory=dict)
    last_turn: int = 0

    def lacks(self, toolchain: str) -> bool:
        when = self.refused.get(toolchain)
        return when is not None and time.monotonic() < when + _MEMORY_SECONDS


class Replicas:
    """`track` is told of each gRPC object that is made."""

    def __init__(self, endpoint: Endpoint, track: Callable[[Any], None]) -> None:
        self.lock = threading.Lock()
        self.turns = itertools.count(1)
        self._endpoint, self._track = endpoint, track
        self._members: list[_Member] = []
        self._next_lookup = 0.0

    def close(self) -> None:
        for member in self._members:
            member.link = None

    def members(self, *, anew: bool) -> list[_Member]:
        if anew or time.monotonic() >= self._next_lookup:
            known = {member.address: member for member in self._members}
            names = {each: str(host) for host in self._endpoint.hosts for each in host.resolve()}
            members = [known.get(each) or _Member(name, each) for each, name in names.items()]
            random.SystemRandom().shuffle(members)
            # A name server that is down must not take the replicas with it.
            self._members = members or self._members
            self._next_lookup = time.monotonic() + _MEMORY_SECONDS
            for member in self._members:
                if member.link and member.link.has_failed:
                    member.link = None
        return self._members

    def link_to(self, member: _Member) -> _Link:
        link = member.link
        if link is None:
            channel = self._endpoint.open_channel(member.address)
            check = channel.unary_unary("/grpc.health.v1.Health/Check").future(b"")
            self._track(channel)
            self._track(check)
            link = member.link = _Link(channel, check)
        return link


class Search:
    """One call's way through the replicas."""

    def __init__(self, replicas: Replicas, toolchain: str) -> None:
        self._replicas, self._toolchain = replicas, toolchain
        # Not yet asked in this round. None between two rounds.
        self._left: list[_Member] | None = None
        # The addresses that no later round asks.
        self._done: set[str] = set()
        self._asked: tuple[_Member, _Link] | None = None
        self._waiting_since = 0.0
        self._lost: AttemptError | None = None
        self._refusal = self._silent = ""

    def next(self) -> grpc.Channel | None:
        """None while no replica is connected. At the end of a round it raises AttemptError."""
        with self._replicas.lock:
            self._asked = None
            if self._left is None:
                members = self._replicas.members(anew=self._lost is not None)
                self._left = [each for each in members if each.address not in self._done]
                self._lost, self._waiting_since = None, time.monotonic()
            if not self._left:
                self._left = None
                raise self._failure()
            return self._choose(self._left)

    def goes_on_after(self, error: AttemptError) -> bool:
        """Takes the error of the replica that was asked. Whether to ask another."""
        if self._asked is None or self._left is None:
            return False
        member, link = self._asked
        with self._replicas.lock:
            if error.code == grpc.StatusCode.FAILED_PRECONDITION:
                self._waiting_since = time.monotonic()
                member.refused = {k: when for k, when in member.refused.items() if member.lacks(k)}
                member.refused[self._toolchain] = self._waiting_since
                self._done.add(member.address)
                self._refusal = str(error)
            elif error.is_lost:
                # A new channel connects at once, and this one only after gRPC's own wait.
                if member.link is link:
                    member.link = None
                self._lost = error
            else:
                return False
        self._left.remove(member)
        return True

    @property
    def refusal(self) -> str:
        """Empty if no replica has refused."""
        return self._refusal

    def _choose(self, left: list[_Member]) -> grpc.Channel | None:
        hopeful = [each for each in left if not each.lacks(self._toolchain)] or left
        links = {member: self._replicas.link_to(member) for member in hopeful}

        # A call to one that has failed ends at once, and tells why.
        def order(member: _Member) -> tuple[bool, bool, int]:
            return links[member].has_failed, not links[member].check.done(), member.last_turn

        best = min(hopeful, key=order)
        if links[best].check.done():
            best.last_turn = next(self._replicas.turns)
            # If it refuses again, that is noted again.
            best.refused.pop(self._toolchain, None)
            self._asked = best, links[best]
            return links[best].channel
        some_answer = self._refusal or len(hopeful) < len(left)
        if some_answer and time.monotonic() > self._waiting_since + _PATIENCE_SECONDS:
            self._done.add(best.address)
            left.remove(best)
            self._silent = f"; {best.name} does not answer"
        return None

    def _failure(self) -> AttemptError:
        if self._lost:
            return self._lost
        if self._refusal:
            return AttemptError(grpc.StatusCode.FAILED_PRECONDITION, self._refusal + self._silent)
        cause = self._silent.removeprefix("; ") or "the name is unknown"
        self._lost = AttemptError(grpc.StatusCode.UNAVAILABLE, cause)
        return self._lost

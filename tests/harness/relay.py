"""A TCP proxy on loopback, which keeps what is sent, and can move, be cut or hold requests up."""

import contextlib
import itertools
import re
import socket
import threading


class Relay:
    def __init__(self, target):
        # The port that new connections lead to.
        self.target = target
        self._holds = lambda _: False
        self._spared = None
        self.held = []
        # To the target.
        self.sent = bytearray()
        # While it is set, connections are closed.
        self.is_cut = False
        self._released = threading.Event()
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self.address = f"127.0.0.1:{self.port}"
        threading.Thread(target=self._accept, daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.is_cut = True
        self.release()
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def hold(self, word, after=0):
        """Requests with that word wait for `release`, but for the first `after`.

        A daemon's own routine goes on: its pings, and what it asked for before the first `hold`.
        """
        if self._spared is None:
            self._spared = {b"/ping ", *re.findall(rb"(?<=[/:])[0-9a-f]{64}", bytes(self.sent))}
        seen = itertools.count()
        self._holds = lambda data: (
            word in data and not any(name in data for name in self._spared) and next(seen) >= after
        )

    def hold_no_more(self):
        self._holds = lambda _: False

    def release(self):
        self._released.set()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                client = self._listener.accept()[0]
                threading.Thread(target=self._serve, args=[client], daemon=True).start()

    def _serve(self, client):
        target = ("127.0.0.1", self.target)
        with contextlib.suppress(OSError), client, socket.create_connection(target) as server:
            back = threading.Thread(target=self._pass_on, args=[server, client, False], daemon=True)
            back.start()
            self._pass_on(client, server, True)
            back.join()

    def _pass_on(self, source, sink, is_request):
        with contextlib.suppress(OSError):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while (data := source.recv(1 << 16)) and not self.is_cut:
                if is_request:
                    self.sent.extend(data)
                if is_request and self._holds(data):
                    self.held.append(data)
                    self._released.wait()
                sink.sendall(data)
        with contextlib.suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)

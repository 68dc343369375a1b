"""A TCP proxy on loopback that fails as a mobile link does, and counts what it carries."""

import contextlib
import select
import socket
import threading


class Proxy:
    """`mode` is "up"; "down", which hangs up on callers; or "blackhole", which swallows all."""

    def __init__(self, port):
        self.mode = "up"
        self.bytes = self.packets = self.calls = 0
        self._port, self._peers, self._closed = port, {}, False
        self._swallowed = set()  # a stream with a hole in it can never be used again
        self._abandoned = []
        self._lock = threading.Lock()
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"mqtt://127.0.0.1:{self._listener.getsockname()[1]}"
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()

    def cut(self):
        """Hang up on all, and stay down."""
        with self._lock:
            self.mode = "down"
            for end in self._peers:
                with contextlib.suppress(OSError):
                    end.shutdown(socket.SHUT_RDWR)

    def abandon(self):
        """Hang up on the callers alone, and stay down. Returns the broker's ends, still open."""
        with self._lock:
            self.mode, ends, self._peers = "down", list(self._peers), {}
            held = [end for end in ends if end.getsockname() != self._listener.getsockname()]
            for end in set(ends) - set(held):
                with contextlib.suppress(OSError):
                    end.shutdown(socket.SHUT_RDWR)
            self._abandoned += ends
            return held

    def close(self):
        self._closed = True
        self._thread.join()
        for end in (self._listener, *self._peers, *self._abandoned):
            end.close()

    def _serve(self):
        while not self._closed:
            for end in select.select([self._listener, *self._peers], [], [], 0.05)[0]:
                with self._lock:
                    if end is self._listener:
                        self._answer()
                    elif end in self._peers:
                        self._carry(end)

    def _answer(self):
        caller, _ = self._listener.accept()
        self.calls += 1
        if self.mode != "down":
            with contextlib.suppress(ConnectionError):  # the broker may be down
                callee = socket.create_connection(("127.0.0.1", self._port))
                self._peers |= {caller: callee, callee: caller}
                return
        caller.close()

    def _carry(self, end):
        peer = self._peers[end]
        if self.mode == "blackhole":
            self._swallowed |= {end, peer}
        with contextlib.suppress(OSError):
            if data := end.recv(65_536):
                if end not in self._swallowed:
                    peer.sendall(data)
                    self.bytes += len(data)
                    self.packets += -(-len(data) // 1400)
                return
        for each in (end, peer):
            del self._peers[each]
            self._swallowed.discard(each)
            each.close()

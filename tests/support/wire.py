"""A relay between two ports of loopback, which counts bytes and can break its connections."""

import socket
import threading
from contextlib import suppress


class Wire:
    """Leads from `port` to `target`. Breaks all its connections as the count passes each cut."""

    def __init__(self, target: int) -> None:
        self.bytes = 0  # In both directions.
        self.cuts: list[int] = []
        self.stays_down = False  # After the next cut.
        self._is_down = False
        self._target = target
        self._lock = threading.Lock()
        self._ends: list[socket.socket] = []
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port: int = self._listener.getsockname()[1]
        threading.Thread(target=self._accept, daemon=True).start()

    def mend(self) -> None:
        self._is_down = self.stays_down = False

    def close(self) -> None:
        _hang_up(self._listener)
        with self._lock:
            self._break()

    def _accept(self) -> None:
        with suppress(OSError), self._listener:
            while True:
                near, _ = self._listener.accept()
                if self._is_down:
                    near.close()
                    continue
                far = socket.create_connection(("127.0.0.1", self._target))
                with self._lock:
                    self._ends += [near, far]
                for ends in ((near, far), (far, near)):
                    ends[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    threading.Thread(target=self._pump, args=ends, daemon=True).start()

    def _pump(self, source: socket.socket, sink: socket.socket) -> None:
        with suppress(OSError):
            while data := source.recv(1 << 18):
                sink.sendall(data)
                self._count(len(data))
        _hang_up(sink)

    def _count(self, size: int) -> None:
        with self._lock:
            self.bytes += size
            if self.cuts and self.bytes >= self.cuts[0]:
                del self.cuts[0]
                self._is_down = self.stays_down
                self._break()

    def _break(self) -> None:
        for end in self._ends:
            _hang_up(end)
            end.close()
        self._ends.clear()


def _hang_up(end: socket.socket) -> None:
    with suppress(OSError):
        end.shutdown(socket.SHUT_RDWR)

"""Lets the caller's own loopback lead to a port on the loopback of a namespace."""

import errno
import select
import socket
import socketserver
import threading
from contextlib import suppress
from typing import Self

from lab.namespace import Namespace

LOOPBACK = "127.0.0.1"


class Passage(socketserver.BaseRequestHandler):
    server: "Relay"

    def handle(self) -> None:
        with suppress(OSError), self.server.connect() as inner:
            other = {self.request: inner, inner: self.request}
            while True:
                for end in select.select(list(other), [], [])[0]:
                    if not (data := end.recv(65536)):
                        return
                    other[end].sendall(data)


class Relay(socketserver.ThreadingTCPServer):
    """Listens on `port` if that is free, and otherwise on any. Serves inside a `with` block."""

    allow_reuse_address = daemon_threads = True
    request_queue_size = 64

    def __init__(self, namespace: Namespace, port: int) -> None:
        self._namespace, self._port = namespace, port
        super().__init__((LOOPBACK, port), Passage)
        self.port: int = self.server_address[1]

    def server_bind(self) -> None:
        try:
            super().server_bind()
        except OSError as error:
            if error.errno != errno.EADDRINUSE:
                raise
            self.server_address = (LOOPBACK, 0)
            super().server_bind()

    def connect(self) -> socket.socket:
        with self._namespace.entered():
            return socket.create_connection((LOOPBACK, self._port))

    def __enter__(self) -> Self:
        threading.Thread(target=self.serve_forever, args=[0.1], daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()

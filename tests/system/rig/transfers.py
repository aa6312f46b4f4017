"""Real TCP between two hosts."""

import socket
import struct
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from random import Random

from lab.waiting import PATIENCE

BLOCK = Random(1).randbytes(1_000_003)  # a prime, so that no misplaced segment fits
WINDOW = 128 << 10  # which the queues of virtual ports can hold


@contextmanager
def connected(client, server, listening, dialled=None):
    """Yields the two sockets. `dialled` is the address and port that the client uses, if other."""
    domain = socket.AF_INET6 if ":" in listening[0] else socket.AF_INET
    with server.open_socket(domain) as listener, client.open_socket(domain) as near:
        for end in (listener, near):
            end.settimeout(PATIENCE)
            end.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, WINDOW)
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind(listening)
        listener.listen()
        near.connect(dialled or listener.getsockname())
        with listener.accept()[0] as far:
            far.settimeout(PATIENCE)
            yield near, far


def transfer(sender, receiver, megabytes):
    """Every byte must arrive, and in its place."""
    def send():
        for _ in range(megabytes):
            sender.sendall(BLOCK)

    block = bytearray(len(BLOCK))
    with ThreadPoolExecutor(1) as pool:
        sending = pool.submit(send)
        for number in range(megabytes):
            rest = memoryview(block)
            while rest:
                size = receiver.recv_into(rest)
                assert size, f"the stream ended in megabyte {number}"
                rest = rest[size:]
            is_same = block == BLOCK  # apart, or pytest would print them
            assert is_same, f"megabyte {number} arrived changed"
        sending.result()


def reset(end):
    end.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    end.close()

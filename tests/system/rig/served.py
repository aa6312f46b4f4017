"""fwd with services, and Linux hosts to be their clients."""

import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from lab.waiting import PATIENCE, wait_for

from rig.hosts import attach_host
from rig.plan import ROUTER, V4
from rig.routers import FwdRouter

ECHO, DISCARD, FILE, IPERF3, TBENCH = 7, 9, 8000, 5201, 7003


def service(kind, port, **keys):
    return {"type": kind, "listen": f"*:{port}", **keys}


class ServingRouter(FwdRouter):
    """`west` is a host on em0, and `east` one on em1."""

    def __init__(self, services, tcp=None, sections=None, **options):
        named = {f"service {name}": keys for name, keys in services.items()}
        super().__init__(sections={**named, "tcp": tcp or {}, **(sections or {})}, **options)

    def start(self):
        super().start()
        self.west, self.east = attach_host(self, 0), attach_host(self, 1)

    def __exit__(self, kind, *rest):
        try:
            if kind is None and hasattr(self, "east"):
                assert self.daemon.stop() == 0, self.daemon.log()
        finally:
            super().__exit__(kind, *rest)

    def _taken_by_linux(self):
        """Replies go to Linux through a socket, and not through a twin."""
        punts = self.stats()["totals"]["punts"]
        return super()._taken_by_linux() + punts["reply_unresolved"] + punts["reply_slow_route"]

    def service(self, name):
        return next(one for one in self.stats()["services"] if one["name"] == name)

    def tcp(self):
        return self.stats()["tcp"]

    def await_service(self, name, **wanted):
        return self._await(f"service {name}", lambda: self.service(name), wanted)

    def await_tcp(self, **wanted):
        return self._await("TCP", self.tcp, wanted)

    def _await(self, what, read, wanted):
        """Waits for fields to equal numbers, or to satisfy functions."""
        seen = {}

        def arrived():
            seen.update(read())
            return all(goal(seen[key]) if callable(goal) else seen[key] == goal
                       for key, goal in wanted.items())

        try:
            wait_for(f"{what} to reach {wanted}", arrived)
        except Exception as error:
            error.add_note(f"it has: { {key: value for key, value in seen.items() if value} }")
            raise
        return seen

    def await_release(self):
        """Every connection has gone, and has given back all that it held."""
        self.await_tcp(connections=0, mbufs=0, receive_memory=0, send_memory=0)
        self.at_rest()

    def client(self, family=V4, kind=socket.SOCK_STREAM, host=None):
        domain = socket.AF_INET if family is V4 else socket.AF_INET6
        client = (host or self.west).open_socket(domain, kind)
        client.settimeout(PATIENCE)
        return client

    def connect(self, port, family=V4, host=None, rcvbuf=None, kind=socket.SOCK_STREAM):
        client = self.client(family, kind, host)
        try:
            if rcvbuf:
                client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, rcvbuf)
            client.connect((family.near(0, ROUTER), port))
        except OSError:
            client.close()
            raise
        return client

    @contextmanager
    def losing(self, which):
        """The switch on em0 drops the frames, in each direction, that an nftables match picks."""
        self.outside.run("nft", "-f", "-", stdin="table netdev loss {\n" + "".join(
            f"chain {end} {{ type filter hook ingress device {end} priority 0; {which} drop; }}\n"
            for end in ("wire0", "host0")) + "}\n")
        try:
            yield
        finally:
            self.outside.run("nft", "delete table netdev loss")


def read_all(client):
    return b"".join(iter(lambda: client.recv(1 << 20), b""))


def read_exactly(client, size):
    data = b""
    while len(data) < size:
        more = client.recv(size - len(data))
        assert more, f"the stream ended after {len(data)} of {size} bytes"
        data += more
    return data


def converse(client, data, before_reading=lambda: None):
    """Sends `data` and a FIN, and returns all that comes back meanwhile."""
    def write():
        for start in range(0, len(data), 1 << 20):  # The timeout is for each call.
            client.sendall(data[start:start + (1 << 20)])
        client.shutdown(socket.SHUT_WR)

    with client, ThreadPoolExecutor(1) as pool:
        writing = pool.submit(write)
        before_reading()
        answer = read_all(client)
        writing.result()
    return answer


def echoes(client, data=b"still there"):
    client.sendall(data)
    return read_exactly(client, len(data)) == data


def assert_same(received, sent):
    """Spares pytest from printing the difference of megabytes."""
    if received != sent:
        at = next((i for i, (a, b) in enumerate(zip(received, sent)) if a != b), None)
        raise AssertionError(f"{len(received)} bytes for {len(sent)}; first wrong at {at}")

"""Builds the example against an installed sockrx and has Linux's TCP talk to it.

    client --veth-- router --tap-- example

The router loses packets and narrows the path. Usage: test_linux.py BUILD_DIR [CFLAGS...]
"""
import contextlib
import ctypes
import os
import random
import shlex
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
import unittest
from pathlib import Path

EXAMPLE = Path(__file__).resolve().parents[3] / "lib/sockrx/example/echo.c"
SERVER4, SERVER6 = "198.18.1.2", "2001:db8:1::2"
CLIENT, ROUTER = (f"sockrx-{role}-{os.getpid()}" for role in ("client", "router"))
CLONE_NEWNET = 0x40000000
SKIPPED = 77
PATIENCE = 120
MEGABYTE = 1 << 20


def run(command, **options):
    return subprocess.run(command, check=True, text=True, stdout=subprocess.PIPE, **options).stdout


def inside(namespace, script):
    run(["ip", "netns", "exec", namespace, "sh", "-ec", script])


def connect(address, rcvbuf=None):
    libc = ctypes.CDLL(None, use_errno=True)
    with open("/proc/thread-self/ns/net") as home, open(f"/run/netns/{CLIENT}") as client:
        if libc.setns(client.fileno(), CLONE_NEWNET):
            raise OSError(ctypes.get_errno(), "setns")
        try:
            connection = socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET)
        finally:
            libc.setns(home.fileno(), CLONE_NEWNET)
    if rcvbuf:
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, rcvbuf)
    connection.settimeout(PATIENCE)
    connection.connect((address, 7))
    return connection


def client_counter(name):
    lines = run(["ip", "netns", "exec", CLIENT, "nstat", "-asz", name]).splitlines()
    return int(lines[-1].split()[1])


def await_client_counter(name):
    for _ in range(PATIENCE * 20):
        if client_counter(name):
            return
        threading.Event().wait(0.05)
    raise TimeoutError(f"{name} stayed 0")


class Echo(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        root = Path(cls.enterClassContext(tempfile.TemporaryDirectory()))
        run(["meson", "install", "-C", BUILD, "--destdir", root, "--no-rebuild",
             "--tags", "sockrx,devel"])
        cls.libdir = next(root.rglob("libsockrx.so")).parent
        prefix = next(root.rglob("include/sockrx")).parents[1]
        description = next(root.rglob("sockrx.pc"))
        description.write_text(f"prefix={prefix}\n" + description.read_text().split("\n", 1)[1])
        flags = run(["pkg-config", "--cflags", "--libs", description])
        cls.program = root / "echo"
        run(["cc", "-O2", "-Wall", "-Wextra", "-Werror", *CFLAGS, EXAMPLE, *shlex.split(flags),
             f"-Wl,-rpath,{cls.libdir}", "-o", cls.program])

    def start(self):
        if os.geteuid() != 0:
            self.skipTest("network namespaces need root")
        for namespace in (CLIENT, ROUTER):
            run(["ip", "netns", "add", namespace])
            self.addCleanup(run, ["ip", "netns", "delete", namespace])
        cpus = ",".join(map(str, os.sched_getaffinity(0)))
        self.server = self.enterContext(subprocess.Popen(
            ["ip", "netns", "exec", ROUTER, self.program, "--lcores", f"0@({cpus})", "--no-huge",
             "-m", "128", "--no-pci", "--no-shconf", "--no-telemetry", "--log-level", "error",
             "--vdev", "net_tap0,iface=echo0"], stdout=subprocess.PIPE, text=True))
        self.addCleanup(self.server.kill)
        self.assertIn("echo: ready\n", self.server.stdout)
        inside(ROUTER, f"""
            sysctl -q net.ipv4.ip_forward=1 net.ipv6.conf.all.forwarding=1
            sysctl -q net.ipv6.conf.default.accept_dad=0
            ip link add down0 type veth peer eth0 netns {CLIENT}
            ip link set down0 up
            ip address add 198.18.0.1/24 dev down0
            ip address add 2001:db8::1/64 dev down0 nodad
            ip address add 198.18.1.1/24 dev echo0
            ip address add 2001:db8:1::1/64 dev echo0 nodad
            ip neighbour add {SERVER4} lladdr 02:00:00:00:00:02 dev echo0
            ip neighbour add {SERVER6} lladdr 02:00:00:00:00:02 dev echo0""")
        inside(CLIENT, """
            ip link set eth0 gso_max_segs 1 up
            ip address add 198.18.0.2/24 dev eth0
            ip address add 2001:db8::2/64 dev eth0 nodad
            ip route add 198.18.1.0/24 via 198.18.0.1
            ip route add 2001:db8:1::/64 via 2001:db8::1""")

    def stop(self):
        """Returns the example's counters."""
        self.server.terminate()
        lines = self.server.communicate(timeout=PATIENCE)[0].splitlines()
        self.assertEqual(self.server.returncode, 0)
        print(self.id(), *lines, sep="; ")
        return {name: int(value) for name, value in map(str.split, lines)}

    def lose_two_percent(self):
        inside(ROUTER, """nft -f - <<END
            table inet wire {
                chain lose {
                    type filter hook forward priority 0
                    numgen random mod 100 < 2 drop
                }
            }\nEND""")

    def echo(self, connection, size, before_reading=lambda: None):
        sent = random.Random(size).randbytes(size)

        def write():
            with contextlib.suppress(OSError):
                connection.sendall(sent)
                connection.shutdown(socket.SHUT_WR)

        with connection, connection.makefile("rb") as reader:
            writer = threading.Thread(target=write, daemon=True)
            writer.start()
            before_reading()
            received = reader.read()
            writer.join()
        self.assertEqual(len(received), size)
        self.assertTrue(received == sent, "the echo differs")

    def test_the_library_exports_only_its_interface(self):
        symbols = run(["nm", "-D", "--defined-only", "-j", self.libdir / "libsockrx.so"]).split()
        self.assertIn("sockrx_recv", symbols)
        self.assertEqual([name for name in symbols if not name.startswith("sockrx_")], [])

    def test_both_families_echo_exactly(self):
        self.start()
        for address in (SERVER4, SERVER6):
            self.echo(connect(address), 8 * MEGABYTE)
        counters = self.stop()
        self.assertEqual(counters["bytes_read"], 16 * MEGABYTE)
        self.assertEqual(counters["read_locks"], counters["reads"])

    def test_32_megabytes_survive_loss_each_way(self):
        self.start()
        self.lose_two_percent()
        self.echo(connect(SERVER4), 32 * MEGABYTE)
        counters = self.stop()
        self.assertGreater(client_counter("TcpRetransSegs"), 100)
        self.assertGreater(counters["fast_recoveries"], 50)

    def test_a_peer_without_options_survives_loss(self):
        self.start()
        inside(CLIENT, "cd /proc/sys/net/ipv4; echo 0 | tee tcp_sack tcp_timestamps "
                       "tcp_window_scaling")
        self.lose_two_percent()
        self.echo(connect(SERVER6), 2 * MEGABYTE)
        self.assertGreater(self.stop()["fast_recoveries"], 0)

    def test_32_megabytes_survive_both_windows_shutting(self):
        self.start()
        self.echo(connect(SERVER6, rcvbuf=65536), 32 * MEGABYTE,
                  lambda: await_client_counter("TcpExtTCPWinProbe"))
        self.assertGreater(client_counter("TcpExtTCPToZeroWindowAdv"), 0)
        self.stop()

    def test_a_narrow_path_is_discovered(self):
        self.start()
        inside(ROUTER, """
            ip route add 198.18.0.2 dev down0 mtu lock 1300
            ip route add 2001:db8::2 dev down0 mtu lock 1300""")
        for address in (SERVER4, SERVER6):
            self.echo(connect(address), MEGABYTE)
        self.assertEqual(self.stop()["mtu_reductions"], 2)

    def test_a_narrow_path_that_reports_nothing_is_crossed(self):
        self.start()
        inside(ROUTER, """nft -f - <<END
            table inet tunnel {
                chain swallow {
                    type filter hook forward priority 0
                    iifname echo0 meta length > 1300 drop
                }
            }\nEND""")
        for address in (SERVER4, SERVER6):
            self.echo(connect(address), MEGABYTE)
        self.assertGreaterEqual(self.stop()["mtu_reductions"], 2)

    def test_the_options_are_agreed_and_ecn_declined(self):
        self.start()
        inside(CLIENT, "sysctl -q net.ipv4.tcp_ecn=1")
        connection = connect(SERVER4)
        options = connection.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, 8)[5]
        timestamps_sack_and_scale = 7
        self.assertEqual(options, timestamps_sack_and_scale)
        self.echo(connection, 1000)
        self.stop()


if __name__ == "__main__":
    BUILD, CFLAGS = sys.argv[1], sys.argv[2:]
    missing = [tool for tool in ("ip", "nft", "nstat") if not shutil.which(tool)]
    if missing:
        print("SKIPPED: install iproute2 and nftables for", *missing)
        sys.exit(SKIPPED)
    result = unittest.main(argv=sys.argv[:1], exit=False, verbosity=2).result
    sys.exit(1 if not result.wasSuccessful() else SKIPPED if result.skipped else 0)

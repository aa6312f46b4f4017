"""XDP ports: fwd comes to a Linux router as it stands, and goes, and Linux forwards all along."""

import ctypes
import json
import mmap
import os
import random
import re
import signal
import socket
import struct
import threading
from contextlib import ExitStack
from pathlib import Path

import pytest
from lab.daemon import FWD, Daemon
from lab.namespace import LIBC, Namespace
from lab.process import Process
from lab.waiting import PATIENCE, wait_for

from rig import bpf
from rig.control import fwdctl
from rig.descriptors import watched_inodes, xdp_inodes
from rig.frames import arriving, udp
from rig.pair import fwd_router
from rig.plan import FAMILIES, HOST, ROUTER, V4
from rig.reload import reload, tally
from rig.routers import CPUS, PREDICTABLE, XDP_MTU, switches
from rig.served import ECHO, ServingRouter, assert_same, echoes, read_all, service

SIDES = (0, 1)
PING_INTERVAL, LONGEST_GAP = 0.005, 0.2
FAILS_LATE = {"dashboard": {"listen": f"{V4.far(9)}:80"}}  # no interface has that address
FILL_RING_OFFSET = 0x100000000  # XDP_UMEM_PGOFF_FILL_RING


class Standing(ExitStack):
    """Linux routes between the hosts `west`, on eth0, and `east`, on eth1."""

    def __init__(self, folder):
        super().__init__()
        self.folder = folder
        self.linux, self.west, self.east = (self.enter_context(Namespace(role))
                                            for role in ("linux", "west", "east"))
        self.linux.sysctl(PREDICTABLE | {"ipv6/conf/default/accept_dad": 0})
        for side, host in zip(SIDES, (self.west, self.east)):
            host.plug_into(self.linux, f"eth{side}")
            for family in FAMILIES:
                self.linux.ip(f"address add {family.address(side)} dev eth{side}")
                host.ip(f"address add {family.address(side, HOST)} dev eth0",
                        f"route add {family.default} via {family.near(side, ROUTER)}")

    def turn_forwarding_on(self):
        self.linux.sysctl(dict.fromkeys(switches(["eth0", "eth1"]), 1))

    def fwd(self, launcher=(), **changes):
        """`port_wan` stands for [port wan]."""
        sections = {"port lan": {"device": "xdp:eth0"}, "port wan": {"device": "xdp:eth1"}}
        for name, keys in changes.items():
            name = name.replace("_", " ")
            sections[name] = {**sections.get(name, {}), **keys}
        daemon = Daemon(self.linux, self.folder, sections, launcher)
        self.callback(daemon.stop)
        return daemon

    def _links(self):
        return json.loads(self.linux.run("ip", "-json", "link"))

    def programs(self):
        """The id of each interface's XDP program."""
        return {link["ifname"]: link["xdp"]["prog"]["id"] for link in self._links()
                if "xdp" in link}

    def remove_twins(self, fwd, check=True):
        return self.linux.run(FWD, "--remove-twins", "--config", fwd.config, check=check)

    def state(self):
        links = [{key: link.get(key) for key in ("ifname", "flags", "mtu", "address")}
                 for link in self._links()]
        with self.linux.entered():
            sysctls = [Path("/proc/sys/net", name).read_text()
                       for name in switches(["eth0", "eth1"])]
        return (links, sysctls, self.linux.run("ip", "-4", "route", "show", "table", "all"),
                self.linux.run("ethtool", "--show-features", "eth0"))

    def ping(self, address, count=3):
        return self.west.run("ping", "-n", "-c", str(count), "-i", "0.01", "-w",
                             f"{PATIENCE:.0f}", address)

    def is_accelerated(self, family):
        before = self.linux.forwarded()
        self.ping(family.near(1, HOST))
        return self.linux.forwarded() == before


@pytest.fixture
def standing(tmp_path):
    with Standing(tmp_path) as network:
        yield network


class Transfer:
    """Seeded bytes from west to east, for as long as the block lasts."""

    def __init__(self, standing):
        self.sent, self.received = bytearray(), b""
        self._ending = threading.Event()
        with standing.east.open_socket() as listener:
            listener.bind((V4.near(1, HOST), 0))
            listener.listen()
            self._sender = standing.west.open_socket()
            self._sender.settimeout(PATIENCE)
            self._sender.connect(listener.getsockname())
            self._receiver = listener.accept()[0]
        self._receiver.settimeout(PATIENCE)
        self._threads = [threading.Thread(target=work) for work in (self._send, self._receive)]

    def _send(self):
        chance = random.Random(1)
        with self._sender:
            while not self._ending.wait(0.002):
                self._sender.sendall(chunk := chance.randbytes(8192))
                self.sent += chunk

    def _receive(self):
        with self._receiver:
            self.received = read_all(self._receiver)

    def __enter__(self):
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *_):
        self._ending.set()
        for thread in self._threads:
            thread.join()


def test_traffic_outlasts_a_start_a_kill_a_second_start_and_a_stop(standing):
    def answered():
        return [int(number) for number in re.findall(r"bytes from .*icmp_seq=(\d+)", ping.log())]

    def flow(accelerated):
        wait_for("the right one to forward", lambda: standing.is_accelerated(V4) == accelerated)
        count = len(answered())
        wait_for("more pings", lambda: len(answered()) > count + 20)

    standing.turn_forwarding_on()
    before, programs = standing.state(), []
    command = ["ping", "-n", "-i", str(PING_INTERVAL), V4.near(1, HOST)]
    with Process(standing.west, command, standing.folder / "ping.log") as ping, \
            Transfer(standing) as transfer:
        flow(accelerated=False)
        for how, status in ((signal.SIGKILL, -signal.SIGKILL), (signal.SIGTERM, 0)):
            with standing.fwd() as fwd:
                flow(accelerated=True)
                programs.append(standing.programs())
                assert fwd.stop(how) == status
            flow(accelerated=False)
            programs.append(standing.programs())
    # Intel's drivers reset the link when a program comes, goes, or on some kernels is replaced.
    assert programs[0].keys() == {"eth0", "eth1"} and programs == [programs[0]] * 4
    assert_same(transfer.received, bytes(transfer.sent))
    numbers = sorted(answered())
    lost_in_a_row = max(later - earlier - 1 for earlier, later in zip(numbers, numbers[1:]))
    assert lost_in_a_row < LONGEST_GAP / PING_INTERVAL
    assert standing.state()[:3] == before[:3]


def test_a_stop_leaves_linux_routing(standing, family):
    links, _, _, features = standing.state()
    routes = {"route": [f"blackhole {V4.network(10)}",
                        f"{V4.network(11)} via {V4.near(1, HOST)} dev wan"]}
    with standing.fwd(routes=routes, port_wan={"address": V4.address(2)}) as fwd:
        wait_for("fwd to forward", lambda: standing.is_accelerated(family))
        assert "rx-vlan-offload: off" in standing.state()[3]
        assert "xdp:eth1 (copy)" in fwd.ask("ports")
        assert fwd.stop() == 0
    assert standing.state()[::3] == (links, features)
    assert not standing.is_accelerated(family)
    for text in (f"blackhole {V4.network(10)}", f"{V4.subnet(2)} dev eth1",
                 f"{V4.network(11)} via {V4.near(1, HOST)} dev eth1"):
        assert text in standing.state()[2]


def test_linuxs_own_traffic_does_not_wait_for_fwd(standing, family):
    with standing.fwd() as fwd:
        standing.linux.ip(f"address add {family.far(9)} dev lo")
        fwd.sync()
        with fwd.paused():
            standing.west.ip("neighbor flush all")
            for address in (family.near(0, ROUTER), family.near(1, ROUTER), family.far(9)):
                standing.ping(address)
        standing.linux.ip(f"address delete {family.far(9)}/{32 if family is V4 else 128} dev lo")
        fwd.sync()
        standing.west.run("ping", "-c", "1", "-w", "1", family.far(9), check=False)
        wait_for("a punt", lambda: fwd.stats()["totals"]["punts"]["no_route"] > 0)


def attach_foreign_program(standing):
    standing.enter_context(bpf.dispatching_in_xdp(standing.linux, "eth1", "someone_elses"))


@pytest.mark.parametrize("prepare, changes, complaint", [
    (attach_foreign_program, {}, r"port wan: another XDP program, with id \d+, is attached to"),
    (lambda standing: standing.linux.ip("link set eth1 mtu 9000"), {}, "an MTU of 9000"),
    (lambda standing: standing.east.ip("link set eth0 mtu 9000"), {"port_wan": {"mtu": 1400}},
     "port wan: its driver refused the XDP program.*\n.*the peer's"),
    (None, {"port_wan": {"device": "xdp:eth7"}}, "has no interface named eth7"),
    (None, {"port_wan": {"device": "xdp:lo"}}, "lo is not Ethernet"),
    (lambda standing: standing.linux.ip("link add br0 type bridge"),
     {"port_wan": {"device": "xdp:br0"}}, "refused the XDP program.*\n.*\n.*no XDP of its own"),
    (None, {"launcher": ["setpriv", "--bounding-set=-sys_admin,-bpf"]},
     "would not load the XDP program.*\n.*CAP_SYS_ADMIN"),
    (None, {"port_wan": {"address": V4.address(2)}, **FAILS_LATE}, "dashboard|listen"),
], ids=["program", "mtu", "peers_mtu", "missing", "loopback", "generic", "privileges",
        "late"])
def test_a_refusal_leaves_the_interfaces_as_they_were(standing, prepare, changes, complaint):
    if prepare:
        prepare(standing)
    before = standing.state(), standing.programs()
    fwd = standing.fwd(port_lan={"mtu": 1400}, **changes)
    assert fwd.wait() == 1
    assert re.search(complaint, fwd.log()), fwd.log()
    assert (standing.state(), standing.programs()) == before


def test_the_doctor_finds_another_program(standing):
    attach_foreign_program(standing)
    fwd = standing.fwd()
    fwd.wait()
    report = standing.linux.run(FWD, "--doctor", "--config", fwd.config, check=False)
    assert "port lan: eth0 stays with Linux's veth driver, and has 1 queue" in report
    assert "ip link set eth1 xdp off" in report


def tracing(call, trace):
    """A launcher. LeakSanitizer cannot run in a process that is traced."""
    trace.touch()
    return ["strace", "-D", "-o", trace, "-e", call, "-E", "LSAN_OPTIONS=detect_leaks=0"]


def test_a_failed_start_neither_attaches_nor_removes_a_program(standing):
    trace = standing.folder / "trace"
    assert standing.fwd(tracing("sendto", trace), **FAILS_LATE).wait() == 1
    calls = trace.read_text()
    assert "RTM_SETLINK" in calls and "IFLA_XDP" not in calls
    with standing.fwd():
        programs = standing.programs()
    assert standing.fwd(**FAILS_LATE).wait() == 1
    assert standing.programs() == programs != {}


def test_another_releases_program_is_used_as_it_is(standing):
    with bpf.dispatching_in_xdp(standing.linux, "eth0", "fwd_dispatch"):
        found = standing.programs()["eth0"]
        with standing.fwd() as fwd:
            wait_for("fwd to forward", lambda: standing.is_accelerated(V4))
            assert standing.programs()["eth0"] == found
            fwd.stop(signal.SIGKILL)
        assert not standing.is_accelerated(V4)


def test_remove_twins_takes_off_fwds_programs_and_no_other(standing):
    standing.linux.ip("link add eth2 up type veth peer name far2")
    with standing.fwd(port_dmz={"device": "xdp:eth2"}) as fwd:
        programs = standing.programs()
        standing.remove_twins(fwd, check=False)
        assert standing.programs() == programs
    with standing.fwd() as fwd:
        assert "eth2 is no longer a port, and keeps fwd's XDP program" in fwd.log()
    report = standing.linux.run(FWD, "--doctor", "--config", fwd.config)
    assert "eth0 has fwd's XDP program already" in report
    standing.linux.ip("link set eth1 xdp off", "link set eth2 down", "link set eth2 name spare")
    attach_foreign_program(standing)
    assert re.findall("removed the XDP program from (.*)", standing.remove_twins(fwd)) \
        == ["eth0", "spare"]
    assert standing.programs().keys() == {"eth1"}


def test_linux_takes_over_a_port_whose_program_is_replaced(standing):
    with standing.fwd() as fwd:
        standing.linux.ip("link set eth1 xdp off")
        standing.enter_context(bpf.passing_in_xdp(standing.linux, "eth1"))
        theirs = standing.programs()["eth1"]
        fwd.await_log("has lost fwd's XDP program")
        fwd.sync()
        before = standing.linux.forwarded()
        standing.ping(V4.near(1, HOST))
        assert standing.linux.forwarded() >= before + 6
    assert standing.programs()["eth1"] == theirs


def socket_on_queue(namespace, interface):
    """An AF_XDP socket on queue 0. Python knows neither its options nor its address."""
    sol_xdp, rx_ring, register, fill_ring, completion_ring = 283, 2, 4, 5, 6
    with namespace.entered():
        xsk, ifindex = socket.socket(44, socket.SOCK_RAW), socket.if_nametoindex(interface)
    with mmap.mmap(-1, 4096) as page:
        start = ctypes.addressof(ctypes.c_char.from_buffer(page))
        xsk.setsockopt(sol_xdp, register, struct.pack("2Q2I", start, 4096, 4096, 0))
    for ring in (rx_ring, fill_ring, completion_ring):
        xsk.setsockopt(sol_xdp, ring, 1)
    assert LIBC.bind(xsk.fileno(), struct.pack("2H3I", 44, 0, ifindex, 0, 0), 16) == 0
    return xsk


def test_sockets_wait_for_their_queues_and_are_bound_without_need_wakeup(standing):
    """With that flag, a full ring stops a zero-copy queue. A veth cannot show it."""
    trace = standing.folder / "trace"
    with socket_on_queue(standing.linux, "eth1"):
        fwd = standing.fwd(tracing("bind", trace))
        wait_for("fwd to find the queue taken", lambda: "EBUSY" in trace.read_text())
    with fwd:
        wait_for("fwd to forward", lambda: standing.is_accelerated(V4))
    assert set(re.findall(r"sxdp_flags=([^,]*)", trace.read_text())) == {"0"}


def test_a_promiscuous_interface_stays_so(standing):
    standing.linux.ip("link set eth0 promisc on")
    with standing.fwd():
        assert "PROMISC" in standing.linux.ip("link show eth0")


def rewrite_config(fwd, old, new):
    fwd.config.write_text(fwd.config.read_text().replace(old, new))
    return json.loads(fwdctl(fwd.socket, "--json", "reload").stdout)


def test_a_reload_takes_back_only_the_addresses_that_fwd_gave(standing):
    found, given = V4.address(1), V4.address(2)
    with standing.fwd(port_wan={"address": [found, given]}) as fwd:
        fwd.ask("reload")
        assert rewrite_config(fwd, "address =", "#")["addresses"] == tally(removed=1)
        addresses = standing.linux.ip("address show eth1")
        assert found in addresses and given not in addresses


def test_a_reload_leaves_alone_the_interface_that_a_port_is_to_move_to(standing):
    standing.linux.ip("link add eth2 up type veth peer name far2")
    with standing.fwd(port_wan={"address": V4.address(2)}) as fwd:
        assert "[port wan] device" in rewrite_config(fwd, "xdp:eth1", "xdp:eth2")["needs_restart"]
        assert V4.address(2) not in standing.linux.ip("address show eth2")


def test_xdp_and_dpdk_ports_route_to_each_other(standing, family):
    with Namespace("wires") as wires:
        wires.silence()
        standing.linux.ip(f"link set eth1 netns {wires.name}")
        wires.ip("link set eth1 up")
        sections = {"fwd": {"netns": standing.linux.name}, "port eth0": {"device": "xdp:eth0"},
                    "port em1": {"device": "net_af_packet0,iface=eth1",
                                 "address": [one.address(1) for one in FAMILIES]}}
        with Daemon(wires, standing.folder, sections) as fwd:
            wait_for("fwd to forward", lambda: standing.is_accelerated(family))
            assert [bool(port["xdp"]) for port in fwd.stats()["ports"]] == [True, False]
            assert fwd.stop() == 0


@pytest.mark.skipif(len(CPUS) < 2, reason="needs 2 CPUs")
def test_each_queue_feeds_a_worker_and_every_buffer_is_usable():
    """More frames than the pool has mbufs, so one that the kernel refused would be missed."""
    frames = [arriving(udp(V4, V4.far(1), src=V4.new_source())) for _ in range(500)]
    with fwd_router(xdp=True, workers=2) as fwd:
        for _ in range(fwd.stats()["mbufs"]["total"] // len(frames) + 1):
            assert len(fwd.exchange(frames)) == len(frames)
        assert [port["rx_queues"] for port in fwd.stats()["ports"]] == [2, 2, 2]
        assert all(worker["received"] > 0 for worker in fwd.stats()["workers"])


def test_the_largest_frame_crosses(family):
    with fwd_router(xdp=True, mtu=XDP_MTU) as fwd:
        frame = arriving(udp(family, family.far(1), size=XDP_MTU))
        assert [len(seen.data) for seen in fwd.exchange([frame])] == [14 + XDP_MTU]
        assert fwd.inside.forwarded() == 0


def buffers_in_fill_rings(pid):
    """A ring begins with its producer's index, and the consumer's is its next word that is set."""
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        for fields in map(str.split, Path(f"/proc/{pid}/maps").read_text().splitlines()):
            if int(fields[2], 16) == FILL_RING_OFFSET and fields[-1].startswith("socket:"):
                head = os.pread(memory.fileno(), 192, int(fields[0].split("-")[0], 16))
                produced, *rest = struct.unpack("48I", head)
                yield produced - next(filter(None, rest), 0)


def test_a_full_ring_costs_only_transit_and_is_counted_as_missed():
    with fwd_router(xdp=True, sections={"port em0": {"rx_descriptors": 2048}}) as fwd, \
            fwd.inside.open_socket(kind=socket.SOCK_DGRAM) as server:
        server.bind((V4.near(0, ROUTER), 5000))
        server.settimeout(PATIENCE)
        transit = arriving(udp(V4, V4.far(1))).data
        own = arriving(udp(V4, V4.near(0, ROUTER), dport=5000)).data
        with fwd.daemon.paused():
            for _ in range(21):
                for frame in [transit] * 100 + [own]:
                    fwd.wire(0).send(frame)
                server.recv(2048)
            # In zero-copy mode, these are the buffers in which Linux's frames would arrive.
            wait_for("a NIC's ring of buffers to be left",
                     lambda: min(buffers_in_fill_rings(fwd.daemon.pid)) == 512)
        wait_for("all to be counted", lambda: fwd.port_stats(0)["missed"] == 52
                 and fwd.port_stats(0)["received"] == 2048)


def test_an_idle_worker_waits_on_its_sockets():
    with fwd_router(xdp=True) as fwd:
        sockets = xdp_inodes(fwd.daemon.pid)
        assert len(sockets) == 3 and sockets <= watched_inodes(fwd.daemon.pid)


def test_a_reload_moves_a_listener_between_linux_and_the_workers(family):
    with ServingRouter({}, xdp=True) as router:
        with pytest.raises(ConnectionRefusedError):
            router.connect(ECHO, family)
        reload(router, service_echo=service("echo", ECHO))
        with router.connect(ECHO, family) as client:
            assert echoes(client)
            client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("2i", 1, 0))
        router.await_release()
        reload(router)
        received = router.stats()["totals"]["received"]
        with pytest.raises(ConnectionRefusedError):
            router.connect(ECHO, family)
        assert router.stats()["totals"]["received"] == received

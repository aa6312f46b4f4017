"""A reader types the commands of each task's page, on a Debian machine with two NICs in the guest.

    west ── em0  guest  em1 ── east
"""

import re
import socket
from contextlib import ExitStack, contextmanager

import pytest
from lab.daemon import TOP
from lab.namespace import Namespace
from lab.process import Process

from guest.bench import Bench, addresses
from guest.debian import install
from guest.machine import PATIENCE, Guest
from rig.manual import blocks, comparisons, written
from web.programs import program

pytestmark = pytest.mark.long

DEVICES = ("0000:03:00.0", "0000:04:00.0")  # as the pages have them
BACK = "Back to the kernel's drivers"
# The guest has the packages' files and no mirror. Installing a daemon also starts it.
SHELL = """
    sudo() { "$@"; }
    apt_get_install() {
        [ $1 != bird2 ] || echo 'router id 198.18.9.1; protocol device {}' >/etc/bird/bird.conf
        systemctl start ${1%2}
    }
"""
PROVIDER = """
    router id 198.18.0.2;
    protocol device {}
    protocol static { ipv4; route 198.18.200.0/24 blackhole; route 198.19.5.0/24 blackhole; }
    protocol static { ipv6; route 2001:db8:8000::/48 blackhole; }
    template bgp customer {
        local as 64501; connect delay time 1; connect retry time 2; error wait time 1, 2;
    }
    protocol bgp from customer { neighbor 198.18.0.1 as 64500; ipv4 { import all; export all; }; }
    protocol bgp from customer { neighbor 2001:db8::1 as 64500; ipv6 { import all; export all; }; }
"""


class Reader:
    def __init__(self, guest):
        self.guest, self.bench = guest, Bench(guest, "em.conf")
        self.west, self.east = self.bench.hosts

    def type(self, *commands):
        """With the guest's own PCI addresses, as the pages ask. Returns what was printed."""
        own = dict(zip(DEVICES, self.bench.devices))
        script = re.sub("|".join(DEVICES), lambda found: own[found[0]], "".join(commands))
        return self.guest.run(SHELL + script.replace("apt-get install", "apt_get_install"))

    def follow(self, page, *headings):
        return self.type(*(block for heading in headings for block in blocks(page, heading)))

    @contextmanager
    def task(self):
        """Removes the router afterwards, as the manual says."""
        with ExitStack() as stack:
            stack.callback(self.type, blocks("hardware.md", BACK)[0])
            yield stack

    def start_daemon(self, stack, host, *command):
        stack.enter_context(Process(host, [program(command[0]), *command[1:]],
                                    self.guest.folder / f"{command[0]}.log"))


@pytest.fixture(scope="module")
def reader(deb):
    with Guest(nics=("e1000e", "e1000e")) as guest:
        reader = Reader(guest)
        install(guest, deb)
        guest.run("modprobe e1000e")
        guest.start_systemd()
        reader.follow("hardware.md", "2. Prepare the machine")
        yield reader


def add_addresses(stack, host, *some):
    host.ip(*(f"address add {address} dev eth0" for address in some))
    stack.callback(host.ip, *(f"address delete {address} dev eth0" for address in some))


def assert_ports_are_fast(output, names=("em0", "em1")):
    for name in names:
        assert re.search(rf"(?m)^{name} +up .* fast", output), output


def test_a_plain_router(reader):
    with reader.task():
        copy, start = blocks("hardware.md", "3. Start")
        reader.type(copy, f"cp {reader.bench.config} /etc/fwd/fwd.conf\n")
        output = reader.type(start)
        assert "198.19.0.0/16 via 198.18.1.2" in output
        reader.bench.await_crossing()


def assert_monitored(reader):
    page, guest = "monitoring.md", reader.guest
    assert 'fwd_received_packets_total{port="em0"}' in reader.follow(
        page, "The dashboard and Prometheus")

    guest.run("ip address add 198.18.9.9/32 dev lo")  # the collector's
    reader.follow(page, "sFlow")
    guest.wait_for("an sFlow datagram", lambda: reader.bench.stats()["sampling"]["datagrams"])

    def lists_the_flood():
        reader.west.run("ping", "-fq", "-c2000", "-w5", "-l16", "198.19.0.7", check=False)
        return "198.18.0.2 " in reader.follow(page, "Top talkers")

    guest.wait_for("the top talker", lists_the_flood)

    start, walk = blocks(page, "SNMP")
    reader.type(start)
    em0 = reader.bench.stats()["ports"][0]  # far more than Linux has seen
    guest.wait_for("em0's transit by SNMP", lambda: any(
        int(count) >= em0["rx_bytes"]
        for count in re.findall(rf"\.{em0['ifindex']} = Counter64: (\d+)", reader.type(walk))))


def test_a_border_router_and_its_monitoring(reader):
    page, guest, west = "border-router.md", reader.guest, reader.west
    outside = ("198.18.200.7", "2001:db8:8000::7")
    inside = ("198.19.0.7", "2001:db8:100::7")
    with reader.task() as stack:
        add_addresses(stack, west, f"{outside[0]}/32", f"{outside[1]}/128")
        add_addresses(stack, reader.east, f"{inside[0]}/32", f"{inside[1]}/128")
        config, control = guest.folder / "provider.conf", guest.folder / "provider.ctl"
        config.write_text(PROVIDER)
        reader.start_daemon(stack, west, "bird", "-f", "-c", config, "-s", control)

        reader.follow(page, "1. The ports", "2. The filter", "3. BGP", "4. Start")
        for route in ("198.18.200.0/24 via", "2001:db8:8000::/48 via"):
            guest.wait_for(route, lambda: route in reader.bench.fwdctl("routes"))
        for source, target in zip(outside, inside):
            reader.bench.await_ping(target, "-I", source)
        output = reader.follow(page, "5. Check")
        assert output.count("Established") == 2
        assert_ports_are_fast(output)
        assert "is forwarded on the fast path, out of em1" in output
        assert "198.19.5.0/24" not in reader.bench.fwdctl("routes")
        announced = west.run(program("birdc"), "-s", control, "show route where source = RTS_BGP")
        assert re.findall(r"(?m)^\S+/\d+", announced) == ["198.19.0.0/16", "2001:db8:100::/40"]

        reader.follow(page, "Blocking a source")
        reader.bench.fwdctl("sync")
        assert not reader.bench.ping(inside[0], "-I", outside[0])
        assert re.search(r" [1-9]\d* +\d+ +0 +fast +# blocked", reader.bench.fwdctl("firewall"))

        assert_monitored(reader)


def connect(stack, client, server, address, by=None):
    """Returns the server's end of a connection to `address`, which the client calls `by`."""
    domain = socket.AF_INET6 if ":" in address[0] else socket.AF_INET
    near, listener = (stack.enter_context(host.open_socket(domain)) for host in (client, server))
    for end in near, listener:
        end.settimeout(PATIENCE)
    listener.bind(address)
    listener.listen()
    near.connect(by or address)
    far = stack.enter_context(listener.accept()[0])
    far.settimeout(PATIENCE)
    for sender, receiver in [(near, far), (far, near)] * 3:
        sender.sendall(b"?")
        assert receiver.recv(1) == b"?"
    return far


def test_a_nat_gateway(reader):
    page, office, provider = "nat-gateway.md", reader.west, reader.east
    with reader.task() as stack:
        add_addresses(stack, office, "198.18.0.20/24")
        reader.follow(page, "1. The ports", "2. The rules", "3. Start")
        reader.bench.await_crossing()
        assert [connect(stack, office, provider, (target, 80)).getpeername()[0]
                for target in addresses(1, 2)] == ["198.18.1.1", "2001:db8::2"]
        connect(stack, provider, office, ("198.18.0.20", 443), by=("198.18.1.1", 443))
        assert not any(reader.bench.ping(target, source=1) for target in addresses(0, 2))

        reader.follow(page, "Changing the rules")
        reader.guest.wait_for("the connection", lambda: re.search(
            r"as 198\.18\.1\.1:.* \[established\]", reader.follow(page, "4. Check")))
        output = reader.follow(page, "4. Check")
        assert_ports_are_fast(output)
        assert " 0 of them slow" in output


def plug_in_a_second_router(reader, stack):
    """It is plain Linux, with the page's keepalived.conf. Each host becomes a switch for good."""
    second = stack.enter_context(Namespace("second"))
    second.sysctl({"ipv4/ip_forward": 1, "ipv6/conf/all/forwarding": 1})
    for port, host in enumerate(reader.bench.hosts):
        def addressing(number, interface):
            return (f"address add {address}/{length} dev {interface}"
                    for address, length in zip(addresses(port, number), (24, 64)))

        second.ip(f"link add em{port} up type veth peer name second netns {host.name}",
                  *addressing(12, f"em{port}"))
        host.ip("link add switch up type bridge mcast_snooping 0", "address flush dev eth0",
                "link set eth0 master switch", "link set second up master switch",
                *addressing(2, "switch"),
                *(f"route replace {default} via {router}"
                  for default, router in zip(("0.0.0.0/0", "::/0"), addresses(port, 1))))
    folder = reader.guest.folder
    config = written("redundant-pair.md", "/etc/keepalived/keepalived.conf")
    (folder / "second.conf").write_text(config.replace("priority 200", "priority 100"))
    reader.start_daemon(stack, second, "keepalived", "--dont-fork", "--log-console", "--no-syslog",
                        "--vrrp", f"--use-file={folder}/second.conf", f"--pid={folder}/second.pid",
                        f"--vrrp_pid={folder}/second-vrrp.pid")
    return second


def test_a_redundant_pair(reader):
    page, guest, bench = "redundant-pair.md", reader.guest, reader.bench
    shared = ("198.18.0.1", "2001:db8::1", "198.18.1.1", "2001:db8:1::1")

    def held(listing):
        return sum(f" {address}/" in listing for address in shared)

    def assert_first_carries():
        guest.wait_for("the first alone to be master", lambda: (4, 0) == (
            held(reader.follow(page, "4. Check")), held(second.ip("address show"))))
        for target in addresses(1, 2):
            def crosses_the_first():
                before = second.forwarded()
                return bench.ping(target) and second.forwarded() == before

            guest.wait_for(f"{target} to answer by the first", crosses_the_first)

    with reader.task() as stack:
        second = plug_in_a_second_router(reader, stack)
        reader.follow(page, "1. The ports", "2. VRRP", "3. Start")
        assert_first_carries()
        assert_ports_are_fast(reader.follow(page, "4. Check"), ("lan4", "lan6", "wan4", "wan6"))

        stop, start = blocks(page, "5. Try a failover")
        reader.type(stop)
        guest.wait_for("the second to be master", lambda: held(second.ip("address show")) == 4)
        bench.await_crossing()
        reader.type(start)
        assert_first_carries()


def test_the_ports_go_back_to_the_kernel(reader):
    assert reader.guest.run("grep ^pci /etc/dpdk/interfaces").count("vfio-pci") == 2
    assert "unused=e1000e" in reader.type(blocks("hardware.md", BACK)[1])
    for device in reader.bench.devices:
        assert reader.guest.run(f"ls /sys/bus/pci/devices/{device}/net")
        assert device not in reader.guest.run("cat /etc/dpdk/interfaces")


@pytest.mark.parametrize("arguments", [some for some in comparisons()
                                       if some and "--ports" not in some], ids=" ".join)
def test_a_comparison(arguments, namespace, tmp_path):
    """With one round. test_compare.py has the run with no options, and --ports."""
    namespace.run("sh", "-c", '"$@" || case $? in 3 | 4) ;; *) exit 1; esac', "sh",
                  TOP / "scripts/compare", *arguments, "--no-huge", "--rounds=1", "--seconds=0.2",
                  "--output", tmp_path)
    assert "testpmd-io" in (tmp_path / "report.md").read_text()

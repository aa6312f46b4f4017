"""fwd follows nftables also where Linux's notifications fall short."""

import struct

import pytest
from bench.netlink import NEWSETELEM, Netlink, elements
from lab.process import Process
from lab.waiting import wait_for

from rig.faults import NETLINK_NETFILTER, NFTABLES_GROUPS, HeldThread, overflowing
from rig.frames import arriving, udp
from rig.pair import fwd_router
from rig.plan import V4
from rig.probes import assert_told
from rig.upsets import cap_memory

FORWARD = "chain forward { type filter hook forward priority 0; %s; }"


@pytest.fixture(scope="module")
def router():
    with fwd_router() as router:
        yield router


@pytest.fixture
def fwd(router):
    yield router
    nft(router, "flush ruleset")
    router.sync()


def nft(fwd, text):
    fwd.inside.run("nft", "--file", "-", stdin=text)


def to_port(port):
    return arriving(udp(V4, V4.far(1), dport=port))


def dropped_among(fwd, *ports):
    """The ports to which a packet is dropped. The workers must decide them all."""
    fwd.sync()
    passed = fwd.exchange([to_port(port) for port in ports])
    dropped = set(ports) - {int.from_bytes(frame.data[36:38], "big") for frame in passed}
    assert fwd.reasons == ({"firewall": len(dropped)} if dropped else {})
    return dropped


@pytest.mark.parametrize("flags", ["", "flags interval;", "flags timeout; timeout 1h;",
                                   "flags interval, timeout; timeout 1h;"])
def test_changes_lost_to_an_overflow_are_found(fwd, flags):
    """The set then takes several parts of a dump, and is followed by notifications afterwards."""
    nft(fwd, f"table ip t {{ set s {{ type inet_service; {flags} elements = {{ 1 }}; }}; "
        f"{FORWARD % 'udp dport @s drop'}; }}")
    assert dropped_among(fwd, 1, 3) == {1}
    many = range(1001, 9000, 2)
    with fwd.daemon.paused(), overflowing(fwd, NFTABLES_GROUPS):
        nft(fwd, f"add element ip t s {{ {', '.join(map(str, many))} }}")
        nft(fwd, "delete element ip t s { 1 }; add rule ip t forward udp dport { 3, 5-6 } drop")
    sample = many[::97]
    assert dropped_among(fwd, 1, 3, 6, 7, 1002, *sample) == {3, 6, *sample}
    nft(fwd, "delete element ip t s { 1001 }; add element ip t s { 7 }")
    assert dropped_among(fwd, 7, 1001, 1003) == {7, 1003}


@pytest.mark.parametrize("change", ["add rule ip t forward udp dport 9 drop",
                                    "add element ip t s { 9 }"], ids=["rule", "element"])
def test_a_commit_is_heeded_while_the_nftables_thread_is_busy(fwd, change):
    nft(fwd, f"table ip t {{ set s {{ type inet_service; }}; {FORWARD % 'udp dport @s drop'}; }}")
    assert dropped_among(fwd, 9) == set()
    with HeldThread(fwd, "fwd-nftables"):
        nft(fwd, change)
        wait_for("Linux to drop it", lambda: not fwd.exchange([to_port(9)]))
        assert fwd.exchange([to_port(10)])
    assert dropped_among(fwd, 9, 10) == {9}


def test_a_set_that_packets_no_longer_write_to_is_read_with_what_they_added(fwd):
    nft(fwd, "table ip t { set s { type inet_service; flags dynamic; }; "
        "chain learn { add @s { udp dport }; }; "
        f"{FORWARD % 'udp dport @s drop; jump learn'}; }}")
    fwd.sync()
    assert fwd.exchange([to_port(9)])
    nft(fwd, "flush chain ip t learn")
    assert dropped_among(fwd, 9, 10) == {9}


def test_a_table_that_goes_with_its_owner_is_missed(fwd):
    with Process(fwd.inside, ["nft", "--interactive"], fwd.folder / "nft.log") as owner:
        owner.type(f"table ip owned {{ flags owner; {FORWARD % 'udp dport 9 drop'}; }}")
        wait_for("the table", lambda: "owned" in fwd.inside.run("nft", "list", "tables"))
        assert dropped_among(fwd, 9) == {9}
    wait_for("fwd to notice by itself", lambda: fwd.exchange([to_port(9)]))
    assert dropped_among(fwd, 9) == set()


def test_a_ruleset_beyond_the_limits_is_left_to_linux_with_a_cause(fwd):
    counters = "".join(f"add counter ip many c{number}\n" for number in range(30000))
    nft(fwd, f"table ip t {{ {FORWARD % 'udp dport 9 drop'}; }}\nadd table ip many\n{counters}")
    fwd.sync()
    assert_told(fwd, "the nftables ruleset has more than")
    assert len(fwd.exchange([to_port(port) for port in (9, 10)])) == 1
    assert fwd.reasons == {"slow_port": 2}
    nft(fwd, "delete counter ip many c0")
    assert dropped_among(fwd, 9, 10) == {9}


def assert_judged_by_linux(fwd, notice):
    """Port 9 is still dropped and port 8 still passes, but neither on a worker."""
    wait_for("the notice", lambda: any(notice in told for told in fwd.stats()["notices"]))
    assert notice in fwd.daemon.log()
    assert [frame.data[36:38] for frame in fwd.exchange([to_port(9), to_port(8)])] == [b"\0\x08"]
    assert fwd.reasons in ({"slow_port": 2}, {"slow_rule": 2})


@pytest.mark.parametrize("change, notice", [
    ("add rule ip t forward udp dport 7 udp sport {} counter drop", "the nftables ruleset"),
    pytest.param("add element ip t s {{ {} }}", "its elements", marks=pytest.mark.long)],
    ids=["rules", "elements"])
def test_what_memory_cannot_hold_is_left_to_linux_until_there_is_more(change, notice):
    with fwd_router() as fwd:
        nft(fwd, "table ip t { set s { type inet_service; elements = { 9 }; }; "
            f"{FORWARD % 'udp dport @s drop'}; }}")
        assert dropped_among(fwd, 8, 9) == {9}
        give_memory_back = cap_memory(fwd.daemon.pid)
        if "element" in change:
            nft(fwd, change.format(", ".join(map(str, range(100, 60000)))))
        else:
            nft(fwd, "\n".join(map(change.format, range(3000))))
        assert_judged_by_linux(fwd, f"memory for {notice} has run out")
        give_memory_back()
        wait_for("the fast path", lambda: not fwd.stats()["notices"])
        assert dropped_among(fwd, 8, 9) == {9}


@pytest.mark.long
def test_the_element_past_the_limit_leaves_its_set_to_linux(fwd):
    def add(first, count):
        """Each key is a source and a destination port, and none has port 8."""
        netlink.apply([elements(NEWSETELEM, "t", "s", [
            struct.pack("!H2xH2x", key % 65536, 9 + key // 65536)
            for key in range(first, first + count)])])

    limit, batch = 4_194_304, 2048
    nft(fwd, "table ip t { set s { type inet_service . inet_service; }; "
        f"{FORWARD % 'udp sport . udp dport @s drop'}; }}")
    with Netlink(fwd.inside, NETLINK_NETFILTER) as netlink:
        for first in range(0, limit, batch):
            add(first, batch)
            if first % 65536 == 0:
                fwd.sync()
        assert dropped_among(fwd, 8, 9, 72, 73) == {9, 72}
        add(limit, 1)
    assert_judged_by_linux(fwd, "the sets have more than 4,194,304 elements")

"""Debian's snmpd gives the true counters, by way of fwd-snmp."""

import os
import signal
from pathlib import Path

import pytest
from lab.daemon import FWD
from lab.namespace import run
from lab.waiting import wait_for

from rig.frames import arriving, udp
from rig.pair import fwd_router
from rig.plan import V4, V6
from rig.pouring import pour
from rig.reload import reload, tally
from rig.routers import TWINS, FwdRouter
from rig.snmp import COLUMNS, TRAFFIC, snmp, snmpd, snmpget

TRANSIT = [arriving(udp(V4, V4.far(1), 100))] * 300 + [arriving(udp(V6, V6.far(1), 1000))] * 200
OCTETS = sum(len(frame.data) for frame in TRANSIT)


@pytest.fixture(scope="module")
def module_router():
    with fwd_router() as router:
        router.agentx = router.folder / "agentx"
        router.exchange(TRANSIT)  # so that Linux's counters are far from the truth
        yield router


@pytest.fixture
def router(module_router):
    assert reload(module_router, snmp={"agentx": module_router.agentx})["snmp"] == tally(added=1)
    yield module_router
    reload(module_router)
    module_router.exchange([])


def get(router, name, *columns):
    return snmpget(router.inside, router.folder, router.inside.ifindex(name), *columns)


def await_truth(router):
    """Linux has counted none of the transit."""
    def is_true():
        port = router.port_stats(1)
        return get(router, "em1", "ifHCOutUcastPkts", "ifHighSpeed") == [port["sent"], 10_000]

    wait_for("snmpd to give fwd's counters", is_true)


def subagents(router):
    pid = router.daemon.pid
    return [int(child) for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
            if Path(f"/proc/{child}/comm").read_text() == "fwd-snmp\n"]


def test_the_counters_agree_exactly_with_the_generator(router):
    columns = (*TRAFFIC, "ifInUcastPkts", "ifInOctets", "ifOutUcastPkts", "ifOutOctets")

    def counters():
        return get(router, "em0", *columns[:2], *columns[4:6]) \
            + get(router, "em1", *columns[2:4], *columns[6:])

    def is_exact():
        """Linux may send a listener report meanwhile, which is counted too."""
        port, before = router.port_stats(1), counters()
        own = port["from_linux"]
        if before[4] != port["sent"]:
            return False  # fwd-snmp had an answer from a moment earlier
        pour(router, TRANSIT)
        expected = [count + more for count, more in zip(before, [len(TRANSIT), OCTETS] * 4)]
        wait_for(f"the counters to be {expected}", lambda: counters() == expected
                 or router.port_stats(1)["from_linux"] != own)
        return router.port_stats(1)["from_linux"] == own

    with snmpd(router.inside, router.folder, router.agentx):
        await_truth(router)
        wait_for("an exchange in which Linux was silent", is_exact)
        assert get(router, "em0", "ifDescr", "ifName", "ifMtu", "ifSpeed", "ifAdminStatus") \
            == ["em0", "em0", 1500, 2**32 - 1, 1]
        assert snmp(router.inside, router.folder, "snmpbulkwalk", COLUMNS["ifName"]) \
            == ["lo", *TWINS]
        router.set_cable(2, False)
        wait_for("em2 to be down", lambda: get(router, "em2", "ifOperStatus") == [2])
        router.set_cable(2, True)
        wait_for("em2 to be up", lambda: get(router, "em2", "ifOperStatus") == [1])
    assert "another network namespace" not in router.daemon.log()


def test_a_macvlan_is_counted_for_as_long_as_it_is_there(router):
    mac = "02:00:00:00:77:01"
    frames = [arriving(udp(V4, V4.far(1), 100), dst=mac)] * 50
    with snmpd(router.inside, router.folder, router.agentx):
        router.ip(f"link add virtual link em0 address {mac} up type macvlan mode bridge",
                  "address add 198.18.77.1/24 dev virtual")
        index = router.inside.ifindex("virtual")
        assert len(router.exchange(frames)) == 50
        wait_for("its counters", lambda: get(router, "virtual", *TRAFFIC[:2]) == [50, 50 * 114])
        router.ip("link delete virtual")
        wait_for("its row to go", lambda: len(snmp(router.inside, router.folder, "snmpbulkwalk",
                                                   COLUMNS["ifHCInOctets"])) == 1 + len(TWINS))
        assert "No Such" in snmpget(router.inside, router.folder, index, "ifName")[0]


def test_it_waits_for_snmpd_and_outlasts_a_restart_of_either(router):
    router.daemon.await_log(f"cannot reach snmpd at {router.agentx}")
    with snmpd(router.inside, router.folder, router.agentx) as first:
        await_truth(router)
        first.stop(signal.SIGKILL)
    with snmpd(router.inside, router.folder, router.agentx):
        await_truth(router)
        subagent, = subagents(router)
        os.kill(subagent, signal.SIGKILL)
        router.daemon.await_log("fwd-snmp has ended: Killed")
        await_truth(router)


def test_a_stalled_snmpd_delays_neither_routes_nor_a_reload(router):
    with snmpd(router.inside, router.folder, router.agentx) as daemon:
        await_truth(router)
        with daemon.paused():
            router.ip(f"route add {V4.network(9)} via {V4.gateway(2)}")
            assert [frame.port for frame in router.exchange([arriving(udp(V4, V4.far(9)))])] == [2]
            assert reload(router)["snmp"] == tally(removed=1)
            assert subagents(router) == []
            reload(router, snmp={"agentx": router.agentx})
        await_truth(router)


def test_a_reload_moves_it_to_another_snmpd_and_names_a_wrong_namespace(router):
    other = router.folder / "other"
    with snmpd(router.outside, router.folder, other):
        assert reload(router, snmp={"agentx": f"unix:{other}"})["snmp"] == tally(changed=1)
        router.daemon.await_log("snmpd is in another network namespace")
        running = subagents(router)
        assert reload(router, snmp={"agentx": other})["snmp"] == tally()
        assert subagents(router) == running


def test_the_subagent_holds_nothing_of_fwds_and_ends_with_it(tmp_path):
    with FwdRouter(sections={"snmp": {"agentx": tmp_path / "none"}}) as router:
        router.daemon.await_log("cannot reach snmpd")
        subagent, = subagents(router)
        status = Path(f"/proc/{subagent}/status")
        assert "CapPrm:\t0000000000000000" in status.read_text()
        assert "/dev/net/tun" not in run("ls", "-l", f"/proc/{subagent}/fd", check=False)
        router.daemon.stop(signal.SIGKILL)
        wait_for("fwd-snmp to end", lambda: run("ps", "-o", "state=", "-p", str(subagent),
                                                check=False).strip() in ("", "Z"))


def test_only_the_subagent_loads_net_snmp_and_never_its_modules_that_need_libpci():
    assert "netsnmp" not in run("ldd", FWD)
    libraries = run("ldd", FWD.with_name("fwd-snmp"))
    assert "libnetsnmpagent" in libraries
    assert "libnetsnmpmibs" not in libraries and "libpci" not in libraries

"""fwdctl xstats, and counting from a mark."""

import pytest
from lab.waiting import wait_for

from rig.control import answer, refusal
from rig.frames import arriving, udp
from rig.pair import fwd_router
from rig.plan import V4
from web.client import DASHBOARD, get

UNROUTED = "198.19.250.1"


@pytest.fixture(scope="module")
def fwd():
    with fwd_router(sections=DASHBOARD) as router:
        assert "run: fwdctl mark" in refusal(router, "stats", "--since-mark")
        router.ip(f"route add blackhole {UNROUTED}")
        yield router


def send(fwd, forwarded, dropped):
    fwd.exchange([arriving(udp(V4, V4.far(1), size=100))] * forwarded
                 + [arriving(udp(V4, UNROUTED, size=100))] * dropped)


def test_xstats_gives_the_drivers_counters_and_hides_those_at_zero(fwd):
    send(fwd, 3, 0)
    counters = answer(fwd, "xstats", "em0")["counters"]
    assert counters["rx_good_packets"] == fwd.port_stats(0)["received"] >= 3
    assert counters["rx_errors"] == 0
    brief, whole = (fwd.daemon.ask("xstats", "em0", *flags).split() for flags in ([], ["--all"]))
    assert "rx_good_packets" in brief and "rx_errors" not in brief and "rx_errors" in whole


def test_what_has_no_answer_gets_the_reason(fwd):
    assert "there is no port `em9`" in refusal(fwd, "xstats", "em9")
    assert "em0: it has no transceiver" in refusal(fwd, "optics", "em0")


def test_an_xdp_port_is_referred_to_ethtool():
    with fwd_router(xdp=True) as fwd:
        fwd.daemon.ask("mark")
        assert refusal(fwd, "xstats", "em1").endswith("ethtool --statistics em1\n")
        assert refusal(fwd, "optics", "em1").endswith("ethtool --module-info em1\n")


def test_counters_start_from_the_mark_and_all_else_stays(fwd):
    send(fwd, 5, 4)
    fwd.daemon.ask("mark")
    send(fwd, 2, 1)
    since, whole = answer(fwd, "stats", "--since-mark"), fwd.stats()
    port = since["ports"][0]
    assert (port["received"], port["rx_bytes"], port["drops"]["blackhole"]) == (3, 3 * 114, 1)
    assert since["totals"]["dropped"] == 1 and since["workers"][0]["received"] == 3
    assert 1 <= sum(since["workers"][0]["bursts"]) <= 3
    assert (port["mtu"], since["tables"]) == (1500, whole["tables"])
    assert 0 < since["mark_seconds"] < since["uptime_seconds"] and "mark_seconds" not in whole
    assert answer(fwd, "xstats", "em0", "-m")["counters"]["rx_good_packets"] == 3
    assert "since the mark" in fwd.daemon.ask("stats", "-m")


def test_a_mark_resets_nothing_that_prometheus_reads(fwd):
    send(fwd, 2, 0)
    received = fwd.port_stats(0)["received"]
    fwd.daemon.ask("mark")
    send(fwd, 1, 0)
    wait_for("the metric", lambda: f'fwd_received_packets_total{{port="em0"}} {received + 1}\n'
             in get(fwd.outside, "/metrics"))

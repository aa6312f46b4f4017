"""The dashboard's server can change nothing, and no client can hold it up."""

import re
from contextlib import ExitStack, suppress

import pytest
from lab.daemon import Daemon
from lab.waiting import LabError, wait_for

from rig.frames import arriving, leaving, udp
from rig.pair import fwd_router
from rig.plan import V4
from web.client import DASHBOARD, connect, get, get_json, request


@pytest.fixture(scope="module")
def router():
    with fwd_router(sections=DASHBOARD) as router:
        yield router


def is_hung_up(client):
    with suppress(ConnectionResetError):
        while client.recv(1 << 16):
            pass
    return True


def test_the_page_needs_nothing_from_elsewhere(router):
    links = re.findall(r'(?:src|href)="([^"]*)"', get(router.outside, "/"))
    assert "chart.min.js" in links
    assert all(get(router.outside, f"/{link}") for link in links)


def test_stats_are_those_of_fwdctl(router):
    assert get_json(router.outside, "/api/stats").keys() == router.stats().keys()


def test_history_goes_on_from_where_a_client_left_it(router):
    def later():
        return get_json(router.outside, f"/api/history?from={first['next']}")["samples"]

    first = wait_for("a sample", lambda: (found := get_json(router.outside, "/api/history"))
                     ["samples"] and found)
    assert wait_for("another", later)[0]["uptime_seconds"] > first["samples"][-1]["uptime_seconds"]


@pytest.mark.parametrize("path, options, status", [
    *(("/api/stats", {"method": method}, 405) for method in ("POST", "PUT", "DELETE")),
    ("/api/stats", {"body": "x"}, 413),
    ("/api/history?from=-1", {}, 400),
    ("/../fwd.conf", {}, 404),
])
def test_other_requests_are_refused(router, path, options, status):
    assert request(router.outside, path, **options)[0] == status


@pytest.mark.parametrize("start", [b"GET /", b"GET / HTTP/1.1\r\nX: "])
def test_an_endless_request_is_cut_off(router, start):
    with connect(router.outside) as client, pytest.raises(ConnectionError):
        client.sendall(start + b"a" * (64 << 20))


def test_stalled_clients_delay_neither_others_nor_forwarding_nor_the_end():
    with ExitStack() as clients, fwd_router(sections=DASHBOARD) as router:
        stalled = [clients.enter_context(connect(router.outside)) for _ in range(100)]
        for client in stalled[-20:]:
            client.sendall(b"GET /chart.min.js HTTP/1.1\r\nHost: fwd\r\n\r\n" * 50)
        assert "fwd_info" in get(router.outside, "/metrics")
        assert is_hung_up(stalled[0])
        packet = udp(V4, V4.far(1))
        assert router.exchange([arriving(packet)]) == [leaving(packet, 1)]


def test_a_request_that_never_ends_is_dropped(router):
    with connect(router.outside) as client:
        client.sendall(b"GET / HT")
        assert is_hung_up(client)


def test_a_taken_address_stops_the_start_with_its_line(router, tmp_path):
    with pytest.raises(LabError, match=r"fwd.conf:2: .*127.0.0.1:9180"), \
            Daemon(router.outside, tmp_path, {**DASHBOARD, "port x": {"device": "net_null0"}}):
        pass

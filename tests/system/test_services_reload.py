"""Services come, change and go with a reload, and `fwdctl sockets` lists their connections."""

import re

import pytest

from rig.control import answer, refusal
from rig.hosts import HOST
from rig.plan import ROUTER, V4, V6
from rig.reload import partial_reload, reload, tally, write
from rig.served import ECHO, FILE, ServingRouter, echoes, read_all, service

SECOND = 7007


@pytest.fixture
def router():
    with ServingRouter({"echo": service("echo", ECHO)}) as router:
        yield router


def test_only_a_changed_or_removed_service_loses_its_connections(router):
    with router.connect(ECHO) as bystander:
        assert reload(router, service_second=service("echo", SECOND))["services"] == tally(added=1)
        for changes, outcome in (
                ({"service_second": service("echo", SECOND, rcvbuf="64K")}, tally(changed=1)),
                ({}, tally(removed=1))):
            with router.connect(SECOND) as client:
                assert echoes(client)
                assert reload(router, **changes)["services"] == outcome
                with pytest.raises(ConnectionError):
                    client.recv(1)
        with pytest.raises(ConnectionRefusedError):
            router.connect(SECOND)
        assert echoes(bystander)


def test_a_listener_on_an_address_that_is_not_there_yet_earns_a_warning(router, family):
    later = family.near(0, 77)
    endpoints = [f"[{address}]:{SECOND}" if family is V6 else f"{address}:{SECOND}"
                 for address in (later, family.near(0, ROUTER))]
    reload(router, service_second={"type": "echo", "listen": endpoints})
    assert re.findall(r"no client can reach (\S+)", router.daemon.log()) == endpoints[:1]
    router.ip(f"address add {later} dev em0{' nodad' if family is V6 else ''}")
    with router.client(family) as client:
        client.connect((later, SECOND))
        assert echoes(client)


def test_the_first_service_can_come_with_a_reload():
    with ServingRouter({}) as router:
        assert router.tcp() is None
        reload(router, service_echo=service("echo", ECHO))
        with router.connect(ECHO) as client:
            assert echoes(client)


def test_a_change_to_tcp_waits_for_a_restart_and_a_new_service_does_not(router):
    for tcp, name in ({"max_connections": 5}, "[tcp]"), ({"mbufs_per_worker": 64},
                                                         "[tcp] mbufs_per_worker"):
        report = partial_reload(router, service_second=service("echo", SECOND), tcp=tcp)
        assert report["needs_restart"] == [name] and router.tcp()["limits"]["connections"] > 5
        with router.connect(SECOND) as client:
            assert echoes(client)


@pytest.mark.parametrize("changes, cause", [
    ({"service_file": service("file", FILE, path="/nonexistent")}, "cannot find /nonexistent"),
    ({"service_twice": service("discard", ECHO)}, "already listens"),
])
def test_a_refused_reload_changes_no_service(router, changes, cause):
    with router.connect(ECHO) as client:
        write(router, service_second=service("echo", SECOND), **changes)
        assert cause in refusal(router, "reload")
        assert [one["name"] for one in router.stats()["services"]] == ["echo"]
        assert echoes(client)


def test_a_reload_is_refused_whole_if_its_services_could_not_listen(tmp_path):
    """A listener's place is held while a connection to it is in TIME-WAIT, and there are 2048."""
    def services(round_number):
        return {f"service_s{number}": {
            "type": "file", "path": tmp_path / "file", "backlog": 10 + round_number,
            "listen": [f"{V4.near(0, ROUTER)}:{port}" for port in ports[number::32]]}
            for number in range(32)}

    def fetch_from_all():
        for port in ports:
            with router.connect(port) as client:
                assert read_all(client) == b"x"

    ports = range(1000, 1512)
    (tmp_path / "file").write_bytes(b"x")
    with ServingRouter({}) as router:
        for round_number in range(4):
            reload(router, **services(round_number))
            fetch_from_all()
        write(router, poll={"burst": 8}, **services(4))
        assert "cannot listen" in refusal(router, "reload")
        assert router.stats()["polling"]["burst"] == 64
        fetch_from_all()


def test_sockets_lists_each_connection(router):
    with router.connect(ECHO) as one, router.connect(ECHO, V6) as other:
        assert echoes(one, b"12345") and echoes(other, b"1")
        listed = {entry["peer"]: entry for entry in answer(router, "sockets")["sockets"]}
        peer = f"{V4.near(0, HOST)}:{one.getsockname()[1]}"
        assert set(listed) == {peer, f"[{V6.near(0, HOST)}]:{other.getsockname()[1]}"}
        assert [listed[peer][key] for key in ("service", "local", "bytes_received")] \
            == ["echo", f"{V4.near(0, ROUTER)}:{ECHO}", 5]
        assert "1 of 2 are shown" in router.daemon.ask("sockets", "--limit", "1")
        assert "did you mean `echo`" in refusal(router, "sockets", "--service", "ecko")

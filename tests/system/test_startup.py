"""fwd starts from its file, refuses a bad one without touching anything, and ends cleanly."""

import os
import signal
import subprocess

import pytest
from lab.daemon import FWD, Daemon
from lab.namespace import Namespace

from rig.frames import arriving, leaving, udp
from rig.pair import fwd_router, router_pair
from rig.plan import FAMILIES, V4, V6, mac
from rig.probes import answered, forwarded, lost
from rig.routers import CPUS, switches

POWERLESS = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"]


def sound_config(inside):
    return {
        "fwd": {"netns": inside.name},
        "port em0": {"device": "net_tap0,iface=wire0", "address": V4.address(0)},
        "port em1": {"device": "net_tap1,iface=wire1", "address": V6.address(1)},
        "routes": {"route": [f"blackhole {V4.network(10)}",
                             f"{V4.network(1)} via {V4.gateway(0)}"]},
    }


def footprint(*namespaces):
    return [namespace.run("ip", *words.split()) for namespace in namespaces
            for words in ("-brief link", "-4 route show table all", "-6 route show table all")]


def line_of(daemon, text):
    lines = daemon.config.read_text().splitlines()
    number = next(n for n, line in enumerate(lines, 1) if text in line)
    return f"{daemon.config}:{number}: "


def assert_forwards(router):
    packets = [udp(family, family.far(1)) for family in FAMILIES]
    before = router.inside.forwarded()
    seen = router.exchange([arriving(packet) for packet in packets])
    assert sorted(seen) == sorted(leaving(packet, 1) for packet in packets)
    assert router.inside.forwarded() == before


@pytest.fixture
def inside():
    with Namespace("inside") as namespace:
        yield namespace


@pytest.fixture
def unmade():
    """A name for a namespace that does not exist."""
    namespace = Namespace("unmade")
    yield namespace
    namespace.delete()


def test_check_needs_no_privileges_and_touches_nothing(namespace, unmade, tmp_path):
    before = footprint(namespace)
    daemon = Daemon(namespace, tmp_path, sound_config(unmade), POWERLESS, ["--check"])
    assert daemon.wait() == 0, daemon.log()
    assert footprint(namespace) == before
    assert not unmade.path.exists() and not daemon.socket.exists()


@pytest.mark.parametrize("options", [["--check"], []], ids=["check", "start"])
@pytest.mark.parametrize("section, key, value, culprit", [
    ("port em1", "adress", V4.address(1), "adress"),
    ("port em1", "mtu", "90000", "90000"),
    ("poll", "burst", "513", "513"),
    ("routes", "route", f"198.19.5.1/24 via {V4.gateway(0)}", "198.19.5.1/24"),
    ("routes", "file", "absent.txt", "absent.txt"),
])
def test_a_bad_file_gets_line_and_cause(namespace, unmade, tmp_path, options, section, key, value,
                                        culprit):
    sections = sound_config(unmade)
    sections.setdefault(section, {})[key] = value
    before = footprint(namespace)
    daemon = Daemon(namespace, tmp_path, sections, options=options)
    assert daemon.wait() > 0
    assert culprit in daemon.log().partition(line_of(daemon, f"{key} = {value}"))[2], daemon.log()
    assert footprint(namespace) == before
    assert not unmade.path.exists() and not daemon.socket.exists()


@pytest.mark.parametrize("section, key, value", [
    ("port em1", "device", "net_nonesuch0"),
    ("port em1", "device", "net_af_packet0,iface=absent"),
    ("fwd", "cpus", str(max(CPUS) + 64)),
    ("routes", "route", [f"blackhole {V4.network(10)}", f"{V4.network(1)} via {V4.gateway(9)}"]),
], ids=["no_such_driver", "no_such_interface", "no_such_cpu", "gateway_out_of_reach"])
@pytest.mark.parametrize("exists", [True, False], ids=["old_namespace", "new_namespace"])
def test_a_failed_start_leaves_nothing(namespace, inside, unmade, tmp_path, exists, section, key,
                                       value):
    sections = sound_config(inside if exists else unmade)
    sections[section][key] = value
    before = footprint(namespace, inside)
    daemon = Daemon(namespace, tmp_path, sections)
    assert daemon.wait() > 0
    culprit = value[-1] if isinstance(value, list) else value
    assert line_of(daemon, f"{key} = {culprit}") in daemon.log()
    assert "fwd: ready" not in daemon.log()
    assert footprint(namespace, inside) == before
    assert not unmade.path.exists() and not daemon.socket.exists()


def test_an_interface_with_a_twins_name_is_left_alone(namespace, inside, tmp_path):
    inside.ip("link add em1 type bridge")
    before = footprint(namespace, inside)
    daemon = Daemon(namespace, tmp_path, sound_config(inside))
    assert daemon.wait() > 0
    assert "em1" in daemon.log()
    assert footprint(namespace, inside) == before


def test_starting_without_privileges_says_so(namespace, unmade, tmp_path):
    daemon = Daemon(namespace, tmp_path, sound_config(unmade), POWERLESS)
    assert daemon.wait() > 0
    assert any(word in daemon.log() for word in ("root", "CAP_")), daemon.log()
    assert not unmade.path.exists()


@pytest.mark.parametrize("arguments, culprit", [
    (["--config", "/nonexistent/fwd.conf"], "/nonexistent/fwd.conf"),
    (["--frobnicate"], "--frobnicate"),
    (["--burst", "many"], "many"),
])
def test_a_bad_command_line_is_named(namespace, unmade, tmp_path, arguments, culprit):
    daemon = Daemon(namespace, tmp_path, sound_config(unmade), options=["--check", *arguments])
    assert daemon.wait() > 0
    assert culprit in daemon.log()


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGINT], ids=lambda how: how.name)
def test_a_signal_ends_it_cleanly(namespace, inside, tmp_path, how):
    before = footprint(namespace, inside)
    runtime = tmp_path / "run"
    runtime.mkdir()
    launcher = ["env", f"RUNTIME_DIRECTORY={runtime}"]
    with Daemon(namespace, tmp_path, sound_config(inside), launcher) as daemon:
        assert "blackhole" in inside.ip("route show")
        assert daemon.stop(how) == 0
    assert "blackhole" not in inside.ip("route show")
    namespace.run(FWD, "--remove-twins", "--config", daemon.config)
    assert footprint(namespace, inside) == before
    assert not daemon.socket.exists()
    assert [name for _, _, names in os.walk(runtime) for name in names] == []


def test_a_missing_namespace_is_made_and_prepared(namespace, unmade, tmp_path):
    with Daemon(namespace, tmp_path, sound_config(unmade)):
        for setting in switches(["em0", "em1"]):
            assert unmade.run("cat", f"/proc/sys/net/{setting}") == "1\n", setting
        assert V4.address(0) in unmade.ip("address show em0 up")
        assert "em0" not in namespace.ip("link show")
        assert namespace.run("cat", "/proc/sys/net/ipv6/conf/all/forwarding") == "0\n"


def test_routes_and_neighbors_from_the_file_are_followed(tmp_path):
    (tmp_path / "routes.txt").write_bytes(
        f"\ufeff{V4.network(51)} via {V4.near(1, 30)} dev em1  proto 186  metric 20\r\n"
        f"ip -6 route add {V6.network(51)} via {V6.near(1, 30)}  # pasted\r\n"
        f"blackhole {V4.network(52)} proto bird".encode())
    neighbors = [f"{family.near(1, 30)} lladdr {mac(1, 30)} dev em1" for family in FAMILIES]
    routes = [f"{family.network(50)} via {family.near(1, 30)}" for family in FAMILIES]
    sections = {"port em1": {"address": [family.address(1) for family in FAMILIES]},
                "routes": {"route": routes, "neighbor": neighbors, "file": tmp_path / "routes.txt"}}
    with router_pair(sections=sections) as pair:
        pair.linux.ip(*(f"neighbor add {line}" for line in neighbors),
                      *(f"route add {family.network(net)} via {family.near(1, 30)}"
                        for family in FAMILIES for net in (50, 51)),
                      f"route add blackhole {V4.network(52)}")
        pair.check(*(forwarded(udp(family, family.far(net)), 1, mac(1, 30))
                     for family in FAMILIES for net in (50, 51)),
                   lost(udp(V4, V4.far(52)), "blackhole"))


def test_a_start_after_sigkill_needs_no_clean_up():
    with fwd_router(sections={"routes": {"route": f"blackhole {V4.network(10)}"}}) as router:
        assert router.daemon.stop(signal.SIGKILL) == -signal.SIGKILL
        router.start()
        assert_forwards(router)


def test_two_instances_run_side_by_side():
    with fwd_router() as first:
        with fwd_router() as second:
            assert_forwards(first)
            assert_forwards(second)
        assert_forwards(first)


def test_a_suspended_instance_does_not_hold_up_the_start_of_another(tmp_path):
    """Each start leaves a call waiting at the first one's telemetry socket, which holds two."""
    launcher = ["env", f"RUNTIME_DIRECTORY={tmp_path}"]
    with fwd_router(launcher=launcher) as first:
        with first.daemon.paused():
            for _ in range(3):
                with fwd_router(launcher=launcher) as second:
                    assert "telemetry is off" in second.daemon.log()
                    assert_forwards(second)
        with fwd_router(launcher=launcher) as second:
            assert "telemetry is off" not in second.daemon.log()
        assert_forwards(first)


def test_a_second_instance_cannot_take_a_live_socket(fwd, namespace, unmade, tmp_path):
    (tmp_path / "fwd.conf").write_text(
        f"[fwd]\nsocket = {fwd.daemon.socket}\nnetns = {unmade.name}\n"
        "[port em0]\ndevice = net_tap0,iface=wire0\n")
    with namespace.entered():
        second = subprocess.run([FWD, "--config", tmp_path / "fwd.conf"], capture_output=True,
                                text=True, timeout=60)
    assert second.returncode > 0
    assert str(fwd.daemon.socket) in second.stderr
    assert not unmade.path.exists()
    assert_forwards(fwd)


@pytest.mark.parametrize("poll, launcher", [
    ({}, ["taskset", "--cpu-list", str(CPUS[-1])]),
    ({"idle": "spin"}, ["taskset", "--cpu-list", str(CPUS[-1])]),
    ({"burst": 1}, []), ({"burst": 512}, []), ({"hz": 200}, []),
], ids=["one_cpu", "one_cpu_spinning", "burst_1", "burst_512", "hz_200"])
def test_it_routes_and_punts_however_it_polls(poll, launcher):
    with router_pair(sections={"poll": poll}, launcher=launcher) as pair:
        for family in FAMILIES:
            pair.ip(f"route add {family.network(50)} via {family.gateway(2)}")
            transit = [forwarded(udp(family, family.far(50, n)), 2) for n in range(1, 31)] * 10
            expiring = answered(udp(family, family.far(50), ttl=1), "time exceeded", "ttl_expired")
            pair.check(*transit, expiring, *transit, at_once=True)

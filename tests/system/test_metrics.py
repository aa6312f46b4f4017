"""Prometheus, the Grafana dashboard's queries, and DPDK's telemetry client."""

import json
import re
from contextlib import suppress
from urllib.parse import urlencode

import pytest
from lab.daemon import TOP
from lab.namespace import run
from lab.process import Process
from lab.waiting import wait_for

from rig.frames import arriving, udp
from rig.plan import V4
from rig.rules import chain, nft, table
from rig.served import ECHO, ServingRouter, echoes, service
from web.client import ADDRESS, AWKWARD, AWKWARD_PORT, DASHBOARD, get, get_json, request
from web.programs import program

PROMETHEUS = 9090


@pytest.fixture(scope="module")
def router(tmp_path_factory):
    runtime = tmp_path_factory.mktemp("run")
    with ServingRouter({"echo": service("echo", ECHO)}, sections=DASHBOARD | AWKWARD_PORT,
                       launcher=["env", f"RUNTIME_DIRECTORY={runtime}"]) as router:
        router.runtime = runtime
        router.ip(f"route add blackhole {V4.network(5)}")
        nft(router, table(chain("forward", "udp dport 514 counter log")))
        router.exchange([arriving(udp(V4, V4.far(5)), 2)] * 3)
        yield router


def test_metrics_carry_port_and_reason_and_escape_names(router):
    wait_for("the drops", lambda: 'fwd_dropped_packets_total{port="em2",reason="blackhole"} 3\n'
             in get(router.outside, "/metrics"))
    assert 'fwd_port_mtu_bytes{port="<b>a&lt\\\\b"} 1500' in get(router.outside, "/metrics")


def test_promtool_finds_no_fault(router):
    run(program("promtool"), "check", "metrics", stdin=get(router.outside, "/metrics"))


def grafana_queries():
    dashboard = json.loads((TOP / "config/grafana.json").read_text())
    return [target["expr"].replace("$__rate_interval", "10s").replace("$instance", ".*")
            for panel in dashboard["panels"] for target in panel["targets"]]


def test_prometheus_answers_each_of_grafanas_queries(router, tmp_path):
    def is_ready():
        prometheus.check_alive()
        with suppress(ConnectionError):
            return request(router.outside, "/-/ready", port=PROMETHEUS)[0] == 200

    def has_answer(query):
        router.exchange([arriving(udp(V4, V4.far(5))), arriving(udp(V4, V4.far(6))),
                         arriving(udp(V4, V4.far(1), dport=514))])
        assert echoes(client)
        series = get_json(router.outside, f"/api/v1/query?{urlencode({'query': query})}",
                          port=PROMETHEUS)["data"]["result"]
        return any(one["value"][1] != "NaN" for one in series)

    (tmp_path / "config.yml").write_text(json.dumps({
        "global": {"scrape_interval": "500ms"},
        "scrape_configs": [{"job_name": "fwd", "static_configs": [{"targets": [ADDRESS]}]}]}))
    command = [program("prometheus"), f"--config.file={tmp_path}/config.yml",
               f"--storage.tsdb.path={tmp_path}", f"--web.listen-address=127.0.0.1:{PROMETHEUS}"]
    with Process(router.outside, command, tmp_path / "prometheus.log") as prometheus, \
            router.connect(ECHO) as client:
        wait_for("Prometheus", is_ready)
        assert len(grafana_queries()) > 10
        for query in grafana_queries():
            wait_for(query, lambda: has_answer(query))


def test_dpdks_own_client_reads_the_counters(router):
    prefix, = (router.runtime / "dpdk").iterdir()
    output = run("env", f"RUNTIME_DIRECTORY={router.runtime}", "/usr/bin/python3",
                 program("dpdk-telemetry.py"), "--file-prefix", prefix.name,
                 stdin="/fwd/port/list\n/fwd/port/stats,em2\n/fwd/service/list\n/fwd/stats\n")
    answers = {}
    for line in re.findall(r'\{"/fwd.*', output):
        answers |= json.loads(line)
    assert answers["/fwd/port/list"] == ["em0", "em1", "em2", AWKWARD]
    assert answers["/fwd/port/stats"]["drops"]["blackhole"] == 3
    assert answers["/fwd/service/list"] == ["echo"]
    assert answers["/fwd/stats"]["totals"]["dropped"] >= 3

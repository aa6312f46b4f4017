"""The dashboard, in a real browser. With FWD_SCREENSHOTS=FOLDER, each layout is saved there."""

import os
from contextlib import ExitStack

import pytest
from lab.namespace import Namespace
from lab.network import Network
from lab.waiting import wait_for

from rig.frames import arriving, udp
from rig.plan import V4
from rig.rules import chain, nft, table
from rig.served import ECHO, ServingRouter, echoes, service
from rig.upsets import sending
from web import large
from web.browser import browser
from web.client import AWKWARD, AWKWARD_PORT, DASHBOARD, get
from web.proxy import proxy_in

pytestmark = pytest.mark.slow
SIZES = [(390, 844), (1366, 768), (1920, 1080)]
GREEN, AMBER, RED = "rgb(62, 230, 168)", "rgb(255, 193, 94)", "rgb(255, 107, 125)"


@pytest.fixture(scope="module")
def desktop():
    with Namespace("desktop") as namespace, proxy_in(namespace) as proxy, \
            browser(namespace) as page:
        yield proxy, page


@pytest.fixture
def proxy(desktop):
    return desktop[0]


@pytest.fixture
def page(desktop):
    page = desktop[1]
    page.resize(*SIZES[-1])
    page.complaints()
    yield page
    page.driver.get("about:blank")


@pytest.fixture(scope="module")
def router(desktop):
    services = {"echo": service("echo", ECHO)}
    with ServingRouter(services, sections=DASHBOARD | AWKWARD_PORT) as router:
        yield router


@pytest.fixture
def url(proxy, router):
    return proxy.lead_to(router.outside)


def assert_well_laid_out(page, name):
    assert page.layout_faults() == []
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    assert page.complaints() == []
    if folder := os.environ.get("FWD_SCREENSHOTS"):
        page.photograph(f"{folder}/{name}.png")


def await_port(page, number, color, text):
    card = f"#ports .port:nth-child({number + 1})"
    wait_for(f"the port to show '{text}'", lambda: (
        list(page.marks(f"{card} .name").values()) == [color]
        and text in "".join(page.texts(f"{card} :is(.alarm, .warning)"))))


def area(points):
    """The packets under a line of kpps. The first point covers the time before the line."""
    return sum(1000 * rate * (end - start) for (start, _), (end, rate) in zip(points, points[1:]))


def test_the_kpps_shown_add_up_to_the_generators_count_and_outlast_a_reload(page, proxy):
    def headline():
        return float(page.field("#total", "sent").replace(",", ""))

    def await_silence():
        wait_for("two quiet seconds", lambda: len(points := page.line("#total", "out")) >= 2
                 and max(rate for _, rate in points[-2:]) < 0.1)

    with ExitStack() as stack:
        network = Network(stack)
        url = proxy.lead_to(network.wires)
        page.open(url)
        await_silence()
        network.generator.start_traffic()
        wait_for("traffic to show", lambda: headline() > 1)
        shown, (_, newest) = page.evaluate(
            "[document.querySelector('#total [data-field=sent]').textContent, Object.values("
            "Chart.getChart(document.querySelector('#total canvas')).data.datasets"
            ".find(line => line.label === 'out').data.at(-1))]")
        assert float(shown.replace(",", "")) == pytest.approx(newest, abs=1)
        wait_for("the top talkers", lambda: "udp/443" in page.texts(
            "#talkers [data-ranking=ports] li:first-child [data-field=name]"))
        network.generator.stop_traffic()
        await_silence()
        for _ in ("live", "reloaded"):
            # A few thousand packets are still in the rings.
            for line, count in (("in", network.generator.sent()),
                                ("out", network.generator.returned())):
                assert area(page.line("#total", line)) == pytest.approx(count, abs=3000)
            page.open(url)
        assert network.generator.returned() > 100_000
        assert page.complaints() == []


def test_names_stay_text(page, router, url):
    with router.connect(ECHO) as client:
        page.open(url)
        wait_for("a read to show", lambda: echoes(client) and page.texts("#services .name")
                 and page.field("#services", "locksPerRead").startswith("1"))
    assert page.texts("#services .name") == ["echo"]
    assert page.texts("#ports .name") == ["em0", "em1", "em2", AWKWARD]
    assert page.complaints() == page.texts("#outage, #stuck, #chartless, #talkers") == []


def test_rules_and_flows_get_cards_once_there_is_a_firewall(page, router, url):
    def shows_the_rules():
        router.exchange([arriving(udp(V4, V4.far(1), dport=port)) for port in (23, 23, 514)])
        return len(page.texts("#busiest .name")) == len(page.texts("#punting .name")) == 1

    page.open(url)
    assert page.texts("#policy h2") == []
    nft(router, table(chain("forward", 'udp dport 23 counter drop comment "<b>telnet"',
                            "udp dport 514 log")))
    wait_for("the rules to show", shows_the_rules)
    assert page.texts("#busiest .name") == ['rule 2 of inet filter forward ("<b>telnet")']
    assert "log" in page.field("#punting", "cause")
    assert page.texts("#flows") == []
    nft(router, "add rule inet filter forward ct state established accept")
    router.exchange([arriving(udp(V4, V4.far(1), sport=port)) for port in range(1, 8)])
    wait_for("the flows to show", lambda: page.texts('#flows [data-field="ipv4"]') == ["7"])
    wait_for("their rate", lambda: max(rate for _, rate in page.line("#flows", "added")) > 0)
    assert page.complaints() == []
    nft(router, "flush ruleset")


@pytest.mark.parametrize("size", SIZES, ids=lambda size: size[0])
def test_no_text_overlaps_or_is_cut_with_small_figures(page, url, size):
    page.resize(*size)
    page.open(url)
    assert_well_laid_out(page, f"small-{size[0]}")


@pytest.mark.parametrize("size", SIZES, ids=lambda size: size[0])
def test_nor_on_a_large_router_with_eight_digits(page, proxy, url, size):
    proxy.rewrites = {"/api/stats": large.stats, "/api/history": large.history}
    page.resize(*size)
    page.open(url)
    wait_for("the rates of interfaces", lambda: "–" not in page.field("#interfaces", "figure"))
    assert len(page.field("#ports", "dropped")) == len("12,345,678")
    assert page.line("#total", "out")[0][0] < -290
    assert_well_laid_out(page, f"large-{size[0]}")

    assert page.texts("#drops .reasons .name") == list(large.DROPS)
    assert page.texts("#drops .earlier .name")[0] == large.OLD
    if size[0] > 390:
        assert max(box["bottom"] for box in page.boxes(".reasons li")) <= size[1]
    marks = page.marks("#network .name")
    assert [marks[name] for name in ("bond0", "vrrp.51", "bond0.4030", "VRF red")] \
        == [AMBER, AMBER, RED, GREEN]
    assert page.texts("#talkers li [data-field=name]")[-2:] == ["udp/65535", "icmp"]

    page.evaluate("document.querySelector('#workers').scrollIntoView()")
    wait_for("a row for each worker", lambda: page.hover("#workers canvas")
             or len(page.texts("#tooltip .name")) == large.WORKERS)
    box, = page.boxes("#tooltip")
    assert 0 <= box["left"] < box["right"] <= size[0] and 0 <= box["top"] < box["bottom"] <= size[1]


def test_the_check_of_the_layout_finds_both_faults(page, url):
    page.open(url)
    page.evaluate("[...document.querySelectorAll('#total .figures div')].forEach("
                  "e => Object.assign(e.style, {minWidth: 0, width: 0}))")
    page.evaluate("Object.assign(document.querySelector('#drops h2').style, "
                  "{width: '9px', overflow: 'hidden', whiteSpace: 'nowrap'})")
    assert {"cut: Drops", "overlap: dropped/s | missed/s"} <= set(page.layout_faults())


@pytest.mark.parametrize("route, kind, reason", [("blackhole", "drops", "blackhole"),
                                                 (None, "punts", "no_route")])
def test_loss_is_named_explained_and_marked_on_its_port(page, router, url, route, kind, reason):
    target = V4.far(200 if route else 201)
    if route:
        router.ip(f"route add {route} {target}")
    page.open(url)
    with sending(router, [arriving(udp(V4, target)).data], pause=0.01):
        await_port(page, 0, RED, f"Losing packets: {reason}")
        wait_for("the reason", lambda: page.texts(f"#{kind} .reasons .name")[0] == reason
                 and page.field(f"#{kind}", "ports").startswith("em0") and "/s" in page.field(
                     f"#{kind}", "ports"))
        (diagnosis, color), = page.marks(".diagnosis").items()
        assert color == AMBER and diagnosis.startswith("em0: ") and f"as {reason}" in diagnosis
        assert "route" in page.field(f"#{kind}", "meaning")
        assert float(page.field("#total", "dropped" if route else "punted")) > 0
    hue = page.marks(f"#{kind} .name")[reason]
    await_port(page, 0, GREEN, "")
    page.open(url)
    assert page.marks(f"#{kind} .name")[reason] == hue


def test_a_slow_port_is_marked(page, router, url):
    page.open(url)
    router.inside.run(*"tc qdisc add dev em1 root tbf rate 1mbit burst 32k latency 50ms".split())
    await_port(page, 1, AMBER, "Slow path: em1 has a tbf qdisc")
    assert "left to Linux" in page.field("#total", "notices")
    router.inside.run(*"tc qdisc delete dev em1 root".split())
    await_port(page, 1, GREEN, "")


def test_a_macvlan_and_another_table_get_their_cards(page, router, url):
    page.open(url)
    assert page.texts("#network h2") == []
    router.ip("link add vrrp0 link em0 up type macvlan mode private",
              "route add blackhole 198.19.250.0/24 table 9", "rule add to 198.19.250.0/24 table 9")
    wait_for("both", lambda: page.marks("#network .name").keys() == {"vrrp0", "table 9"})
    assert page.field("#interfaces", "about") == "macvlan on em0"
    assert page.field("#routing", "figure") == "1 IPv4 · 0 IPv6"
    router.ip("link delete vrrp0", "route flush table 9", "rule delete table 9")


def test_an_outage_is_plain_and_leaves_a_break_in_the_lines(page, router, url):
    page.open(url)
    with router.daemon.paused():
        page.await_state("unreachable")
        assert "fwd is unreachable" in page.texts("#outage")[0]
    wait_for("the stall to show", lambda: (bands := page.evaluate(
        "Chart.getChart(document.querySelector('#total canvas')).data.stalls"))
        and bands[-1][1] - bands[-1][0] > 3)
    assert "fwd stalled for" in page.field("#total", "stall")
    assert None in [rate for _, rate in page.line("#total", "out")]
    assert page.layout_faults() == []


@pytest.mark.parametrize("status, state", [(503, "busy"), (502, "failing")])
def test_a_refusal_is_not_called_unreachable(page, proxy, url, status, state):
    page.open(url)
    proxy.refusals = {"/api/stats": status}
    page.await_state(state)
    assert ("too busy" if status == 503 else "502") in page.texts("#outage")[0]
    assert page.marks(".state") == {state: RED}


def test_without_the_chart_library_the_figures_still_show(page, proxy, url):
    proxy.refusals = {"/chart.min.js": 404}
    page.open(url)
    assert "did not load" in page.texts("#chartless")[0]
    assert len(page.texts("#ports .name")) == 4


def test_without_another_script_the_page_says_so(page, proxy, url):
    def is_shown():
        return page.evaluate("getComputedStyle(document.querySelector('#stuck')).visibility "
                             "=== 'visible'") and page.texts("#stuck")

    proxy.refusals = {"/panels.js": 404}
    page.driver.get(url)
    page.evaluate("document.getAnimations().forEach(waiting => waiting.finish())")
    assert is_shown()


def test_a_port_that_is_set_down_or_has_lost_its_twin_is_down(page, router, url):
    """The last test, since the twin does not come back."""
    page.open(url)
    for command, text in (("set em2 down", "Set down"), ("set em2 up", ""),
                          ("delete em2", "twin is gone")):
        router.inside.ip(f"link {command}")
        await_port(page, 2, RED if text else GREEN, text)
        assert f'fwd_port_up{{port="em2"}} {int(not text)}' in get(router.outside, "/metrics")
        assert ("em2" in "".join(page.texts("#total .alarm"))) == bool(text)

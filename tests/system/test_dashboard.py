"""The dashboard, in a real browser."""

from contextlib import ExitStack

import pytest
from lab.network import Network
from lab.waiting import wait_for

from rig.frames import arriving, udp
from rig.plan import V4
from rig.rules import chain, nft, table
from rig.served import ECHO, ServingRouter, echoes, service
from web.browser import browser
from web.client import ADDRESS, AWKWARD, AWKWARD_PORT, DASHBOARD

pytestmark = pytest.mark.slow
URL = f"http://{ADDRESS}/"


def area(points):
    """The packets under a line of kpps. The first point covers the time before the line."""
    return sum(1000 * rate * (end - start) for (start, _), (end, rate) in zip(points, points[1:]))


def test_the_kpps_shown_add_up_to_the_generators_count_and_outlast_a_reload():
    def headline():
        return float(page.field("#total", "sent").replace(",", ""))

    def await_silence():
        wait_for("two quiet seconds", lambda: len(points := page.line("#total", "out")) >= 2
                 and max(rate for _, rate in points[-2:]) < 0.1)

    with ExitStack() as stack:
        network = Network(stack)
        page = stack.enter_context(browser(network.wires))
        page.open(URL)
        await_silence()
        network.generator.start_traffic()
        wait_for("traffic to show", lambda: headline() > 1)
        shown, (_, newest) = page.evaluate(
            "[document.querySelector('#total [data-field=sent]').textContent, Object.values("
            "Chart.getChart(document.querySelector('#total canvas')).data.datasets"
            ".find(line => line.label === 'out').data.at(-1))]")
        assert float(shown.replace(",", "")) == pytest.approx(newest, abs=1)
        network.generator.stop_traffic()
        await_silence()
        for _ in ("live", "reloaded"):
            # A few thousand packets are still in the rings.
            for line, count in (("in", network.generator.sent()),
                                ("out", network.generator.returned())):
                assert area(page.line("#total", line)) == pytest.approx(count, abs=3000)
            page.open(URL)
        assert network.generator.returned() > 100_000
        assert page.complaints() == []


def test_names_stay_text_notices_show_and_an_outage_is_plain():
    sections = DASHBOARD | AWKWARD_PORT
    with ServingRouter({"echo": service("echo", ECHO)}, sections=sections) as router, \
            browser(router.outside) as page, router.connect(ECHO) as client:
        page.open(URL)
        wait_for("a read to show", lambda: echoes(client) and page.texts("#services .name")
                 and page.field("#services", "locksPerRead").startswith("1"))
        assert page.texts("#services .name") == ["echo"]
        assert page.texts("#ports .name") == ["em0", "em1", "em2", AWKWARD]
        router.ip("rule add from 198.18.9.0/24 table 9")
        wait_for("the notice", lambda: "left to Linux" in "".join(page.texts("#total .warning")))
        assert page.complaints() == page.texts("#outage") == []
        with router.daemon.paused():
            page.await_state("unreachable")
            assert "fwd is unreachable" in page.texts("#outage")[0]
        page.await_state("live")


def test_rules_and_flows_get_cards_once_there_is_a_firewall():
    def shows_the_rules():
        router.exchange([arriving(udp(V4, V4.far(1), dport=port)) for port in (23, 23, 514)])
        return len(page.texts("#busiest .name")) == len(page.texts("#punting .name")) == 1

    with ServingRouter({}, sections=DASHBOARD) as router, browser(router.outside) as page:
        page.open(URL)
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

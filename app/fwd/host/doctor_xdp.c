#include "host/doctor_parts.h"

void doctor_examine_xdp(struct visit *visit, const struct port_config *port)
{
	struct nic nic;
	struct error error;

	if (plan_describe_nic(visit->config, port, &nic) != 0) {
		doctor_find(visit, FINDING_WARNING, "cannot look at %s\n  run this as root",
		            port->interface);
		return;
	}
	if (nic_check(&nic, port->has_mtu ? port->mtu : nic.link.mtu, &error) != 0) {
		doctor_find(visit, FINDING_ERROR, "%s", error.text);
		return;
	}
	doctor_find(visit, FINDING_OK, "%s stays with Linux's %s driver, and has %u queue%s",
	            port->interface, nic.driver, nic.queues, nic.queues == 1 ? "" : "s");
	if (strcmp(nic.driver, "veth") == 0)
		doctor_find(
			visit, FINDING_WARNING,
			"a veth's peer leaves checksums and VLAN tags out of its frames, unless told\n"
			"  on the peer, run: ethtool -K PEER tx off txvlan off");
}

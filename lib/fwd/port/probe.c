#include "fwd/port/probe.h"

#include <string.h>

#include <rte_bus.h>
#include <rte_dev.h>
#include <rte_devargs.h>
#include <rte_ethdev.h>

int probe_device(const char *devargs, uint16_t *ethdev, bool *is_virtual, struct error *error)
{
	struct rte_devargs parsed = {0};
	int result = 0;

	if (rte_devargs_parse(&parsed, devargs) != 0)
		return error_set(
			error, ENODEV,
			"DPDK has no driver for %s\n"
			"  check the name, and that the driver's librte-net package is installed",
			devargs);
	*is_virtual = strcmp(rte_bus_name(parsed.bus), "vdev") == 0;
	if (rte_eth_dev_get_port_by_name(parsed.name, ethdev) != 0) {
		/* Not every driver names its port after the device, but a new port comes last. */
		uint16_t next = rte_eth_dev_count_total();

		if (rte_dev_probe(devargs) == 0 && rte_eth_dev_is_valid_port(next))
			*ethdev = next;
		else
			result = error_set(
				error, ENODEV,
				"DPDK could not open %s\n"
				"  its driver's own message is above; %s",
				devargs,
				*is_virtual
					? "check the arguments after the name"
					: "if there is none, install the librte-net package for this NIC");
	}
	rte_devargs_reset(&parsed);
	return result;
}

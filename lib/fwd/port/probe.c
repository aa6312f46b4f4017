#include "fwd/port/probe.h"

#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include <rte_bus.h>
#include <rte_dev.h>
#include <rte_devargs.h>
#include <rte_ethdev.h>

/* Mellanox and Microsoft devices stay bound to their kernel drivers under DPDK. */
static bool serves_dpdk(const char *driver)
{
	static const char *const drivers[] = {"vfio-pci",  "uio_pci_generic", "igb_uio",
	                                      "mlx4_core", "mlx5_core",       "mana"};

	for (size_t i = 0; i < RTE_DIM(drivers); i++) {
		if (strcmp(driver, drivers[i]) == 0)
			return true;
	}
	return false;
}

int probe_check_pci(const char *sysfs, const char *devargs, struct error *error)
{
	int length = strcspn(devargs, ",");
	char path[PATH_MAX], target[PATH_MAX] = "";

	snprintf(path, sizeof(path), "%s/bus/pci/devices/%.*s", sysfs, length, devargs);
	if (access(path, F_OK) != 0)
		return error_set(error, ENODEV,
		                 "this machine has no PCI device %.*s\n"
		                 "  list its NICs with: dpdk-devbind.py --status-dev net",
		                 length, devargs);
	snprintf(path + strlen(path), sizeof(path) - strlen(path), "/driver");
	if (readlink(path, target, sizeof(target) - 1) < 0)
		return error_set(error, ENODEV,
		                 "%.*s is bound to no driver\n"
		                 "  bind it with: dpdk-devbind.py --bind vfio-pci %.*s",
		                 length, devargs, length, devargs);
	if (!serves_dpdk(basename(target)))
		return error_set(
			error, EBUSY,
			"%.*s is still bound to the kernel's %s driver\n"
			"  if Linux can spare it, bind it with: dpdk-devbind.py --bind vfio-pci %.*s",
			length, devargs, basename(target), length, devargs);
	return 0;
}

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
				*is_virtual ? "check the arguments after the name"
					    : "check the IOMMU, and that no other program has it");
	}
	rte_devargs_reset(&parsed);
	return result;
}

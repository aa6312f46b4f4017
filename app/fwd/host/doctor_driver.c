/* Whether a port's DPDK driver can start, and what it would then take from Linux. */
#include <string.h>

#include <rte_common.h>

#include "host/doctor_parts.h"
#include "host/interface_use.h"
#include "host/pmd.h"

bool doctor_examine_driver(struct doctor *doctor, const struct pci_device *device,
                           const char *devargs)
{
	struct pmd pmd = pmd_find(device);
	const char *firmware = pmd_missing_firmware(&pmd, devargs);

	if (firmware != NULL)
		doctor_find(doctor, FINDING_ERROR,
		            "%s needs %s, which is not installed\n"
		            "  copy it from the linux-firmware project, or find its package with: "
		            "apt-file search %s",
		            pmd.name, firmware, strrchr(firmware, '/') + 1);
	/* With -d, the operator has named plugins of their own. */
	if (pmd.name[0] != '\0' || !pmd.can_tell || options_have_eal(doctor->options, "-d", NULL))
		return true;
	if (pmd.packages[0] != '\0')
		doctor_find(doctor, FINDING_ERROR,
		            "no installed DPDK driver takes %s, whose PCI id is %04x:%04x\n"
		            "  install its vendor's with: apt-get install %s",
		            device->address, device->vendor, device->model, pmd.packages);
	else
		doctor_find(doctor, FINDING_ERROR,
		            "no installed DPDK driver takes %s, whose PCI id is %04x:%04x\n"
		            "  leave it to Linux's driver, and write: device = xdp:INTERFACE",
		            device->address, device->vendor, device->model);
	return false;
}

bool doctor_examine_takeover(struct doctor *doctor, const char *device, const char *interface)
{
	struct interface_use use = interface_use(interface);

	if (use.carries_default)
		doctor_find(
			doctor, FINDING_ERROR,
			"%s is %s, which carries this machine's default route, and DPDK would take "
			"all of its traffic\n"
			"  give fwd another NIC, or share this one with Linux: device = xdp:%s",
			device, interface, interface);
	else if (use.address.text[0] != '\0')
		doctor_find(
			doctor, FINDING_ERROR,
			"%s is %s, by which this machine has the address %s, and DPDK would take "
			"all of its traffic\n"
			"  move that address to the port, or share the NIC with Linux: device = xdp:%s",
			device, interface, use.address.text, interface);
	return !use.carries_default && use.address.text[0] == '\0';
}

/* The devices that take the traffic of a Linux interface, and the argument that names it. */
static const struct {
	const char *driver, *argument;
} takers[] = {
	{"net_af_xdp", ",iface="},
	{"net_tap", ",remote="},
	{"net_vdev_netvsc", ",iface="},
};

/* A Mellanox NIC's sub-function. */
static bool examine_auxiliary(struct doctor *doctor, const char *name)
{
	glob_t paths = sysfs_glob("bus/auxiliary/devices/%s/net/*", strchr(name, ':') + 1);
	bool is_free = true;

	for (size_t i = 0; is_free && i < paths.gl_pathc; i++)
		is_free = doctor_examine_takeover(doctor, name, basename(paths.gl_pathv[i]));
	globfree(&paths);
	return is_free;
}

void doctor_examine_other_device(struct doctor *doctor, const char *devargs)
{
	char name[NAME_MAX], interface[IFNAMSIZ];

	snprintf(name, sizeof(name), "%.*s", (int)strcspn(devargs, ","), devargs);
	if (strstr(name, "auxiliary:") == name && !examine_auxiliary(doctor, name))
		return;
	for (size_t i = 0; i < RTE_DIM(takers); i++) {
		const char *value = strstr(devargs, takers[i].argument);

		if (strstr(name, takers[i].driver) == NULL || value == NULL)
			continue;
		value += strlen(takers[i].argument);
		snprintf(interface, sizeof(interface), "%.*s", (int)strcspn(value, ","), value);
		if (!doctor_examine_takeover(doctor, name, interface))
			return;
	}
	doctor_find(doctor, FINDING_OK, "%s is not on PCI, and needs no binding", name);
}

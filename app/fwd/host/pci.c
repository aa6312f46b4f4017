#include "host/pci.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <rte_common.h>

#include "host/interface_use.h"

enum {
	CLASS_NETWORK = 0x02,
	SUBCLASS_PCI_BRIDGE = 0x0604,
};

static enum pci_holder holder_of(const char *driver)
{
	static const struct {
		const char *driver;
		enum pci_holder holder;
	} holders[] = {
		{"", PCI_UNBOUND},
		{"pci-stub", PCI_UNBOUND},
		{"vfio-pci", PCI_VFIO},
		{"uio_pci_generic", PCI_UIO},
		{"igb_uio", PCI_UIO},
		{"mlx4_core", PCI_BIFURCATED},
		{"mlx5_core", PCI_BIFURCATED},
		{"mana", PCI_BIFURCATED},
	};

	for (size_t i = 0; i < RTE_DIM(holders); i++) {
		if (strcmp(driver, holders[i].driver) == 0)
			return holders[i].holder;
	}
	return PCI_KERNEL;
}

struct pci_device pci_describe(const char *devargs)
{
	struct pci_device device = {0};
	const char *address = device.address;
	long class, node;

	snprintf(device.address, sizeof(device.address), "%.*s", (int)strcspn(devargs, ","),
	         devargs);
	device.exists = sysfs_exists(PCI_DEVICES "/%s", address);
	class = sysfs_number(0, PCI_DEVICES "/%s/class", address);
	device.is_nic = class >> 16 == CLASS_NETWORK;
	device.is_bridge = class >> 8 == SUBCLASS_PCI_BRIDGE;
	device.vendor = sysfs_number(0, PCI_DEVICES "/%s/vendor", address);
	device.model = sysfs_number(0, PCI_DEVICES "/%s/device", address);
	node = sysfs_number(0, PCI_DEVICES "/%s/numa_node", address);
	device.node = node >= 0 && node < RTE_MAX_NUMA_NODES ? node : 0;
	device.driver = sysfs_link(PCI_DEVICES "/%s/driver", address);
	device.holder = holder_of(device.driver.text);
	device.group = sysfs_link(PCI_DEVICES "/%s/iommu_group", address);
	return device;
}

struct pci_interfaces pci_interfaces(const struct pci_device *device)
{
	static const char *const places[] = {"net", "virtio*/net"};
	struct pci_interfaces found = {0};

	for (size_t place = 0; place < RTE_DIM(places); place++) {
		glob_t paths = sysfs_glob(PCI_DEVICES "/%s/%s/*", device->address, places[place]);

		for (size_t i = 0; i < paths.gl_pathc; i++) {
			const char *name = basename(paths.gl_pathv[i]);
			struct interface_use use = interface_use(name);

			if (use.address.text[0] != '\0')
				snprintf(found.addressed, sizeof(found.addressed), "%s", name);
			if (use.carries_default)
				snprintf(found.uplink, sizeof(found.uplink), "%s", name);
			if (sysfs_number(0, "%s/flags", paths.gl_pathv[i]) & IFF_UP)
				snprintf(found.up, sizeof(found.up), "%s", name);
		}
		globfree(&paths);
	}
	return found;
}

bool pci_bypasses_iommu(const struct pci_device *device)
{
	struct sysfs_text name = sysfs_line(PCI_DEVICES "/%s/iommu_group/name", device->address);

	return device->holder == PCI_UIO || strcmp(name.text, "vfio-noiommu") == 0;
}

static pid_t find_opener(const char *file)
{
	glob_t descriptors = {0};
	pid_t user = 0;

	glob("/proc/[0-9]*/fd/*", GLOB_NOSORT, NULL, &descriptors);
	for (size_t i = 0; user == 0 && i < descriptors.gl_pathc; i++) {
		char target[PATH_MAX] = "";

		if (readlink(descriptors.gl_pathv[i], target, sizeof(target) - 1) > 0 &&
		    strcmp(target, file) == 0)
			user = strtol(descriptors.gl_pathv[i] + strlen("/proc/"), NULL, 10);
	}
	globfree(&descriptors);
	return user;
}

pid_t pci_user(const struct pci_device *device)
{
	glob_t uios = sysfs_glob(PCI_DEVICES "/%s/uio/uio*", device->address);
	char file[PATH_MAX];

	if (uios.gl_pathc > 0)
		snprintf(file, sizeof(file), "/dev/%s", basename(uios.gl_pathv[0]));
	else
		snprintf(file, sizeof(file), "/dev/vfio/%s%s",
		         pci_bypasses_iommu(device) ? "noiommu-" : "", device->group.text);
	globfree(&uios);
	return find_opener(file);
}

/*
 * A port's device: its driver, the IOMMU, and XDP. No finding here may advise taking from Linux a
 * device that carries its default route or an address, or that is no NIC: whoever pasted the
 * command would lose the machine.
 */
#include <string.h>

#include "config/device.h"
#include "host/doctor_parts.h"
#include "host/interface_use.h"

#define LIST_NICS "list the NICs with: dpdk-devbind.py --status-dev net"

struct long_text {
	char text[512];
};

#define APPEND(buffer, ...) \
	snprintf((buffer)->text + strlen((buffer)->text), \
	         sizeof((buffer)->text) - strlen((buffer)->text), __VA_ARGS__)

/* Takes an interface down before binding it: dpdk-devbind.py skips one that has routes. */
static void append_bind_command(struct long_text *command, const struct pci_device *device)
{
	struct pci_interfaces interfaces = pci_interfaces(device);

	if (command->text[0] != '\0')
		APPEND(command, " && ");
	else if (!sysfs_exists("bus/pci/drivers/vfio-pci"))
		APPEND(command, "modprobe vfio-pci && ");
	if (interfaces.up[0] != '\0')
		APPEND(command, "ip link set %s down && ", interfaces.up);
	APPEND(command, "dpdk-devbind.py --bind vfio-pci %s", device->address);
}

static struct long_text bind_command(const struct pci_device *device)
{
	struct long_text command = {""};

	append_bind_command(&command, device);
	return command;
}

static bool is_configured(const struct config *config, const struct pci_device *device)
{
	for (unsigned i = 0; i < config->port_count; i++) {
		if (device_same(config->ports[i].device, device->address))
			return true;
	}
	return false;
}

/* vfio gives out a group only when no kernel driver has any of it. Returns whether it can. */
static bool examine_group(struct doctor *doctor, const struct pci_device *device)
{
	glob_t members = sysfs_glob(PCI_DEVICES "/%s/iommu_group/devices/*", device->address);
	struct long_text names = {""}, command = {""};
	bool spare = true;

	for (size_t i = 0; i < members.gl_pathc; i++) {
		struct pci_device sibling = pci_describe(basename(members.gl_pathv[i]));
		struct pci_interfaces interfaces;
		bool is_uplink;

		if (sibling.is_bridge || sibling.holder == PCI_UNBOUND ||
		    sibling.holder == PCI_VFIO || strcmp(sibling.address, device->address) == 0)
			continue;
		interfaces = pci_interfaces(&sibling);
		is_uplink = interfaces.uplink[0] != '\0';
		/* Skip another port of ours, which gets a finding of its own. */
		if (is_configured(doctor->config, &sibling) && sibling.holder == PCI_KERNEL &&
		    sibling.is_nic && !is_uplink)
			continue;
		APPEND(&names, "%s%s (%s%s)", names.text[0] != '\0' ? ", " : "", sibling.address,
		       sibling.driver.text, is_uplink ? ", with the default route" : "");
		append_bind_command(&command, &sibling);
		spare &= sibling.is_nic && !is_uplink && interfaces.addressed[0] == '\0';
	}
	globfree(&members);
	if (names.text[0] != '\0')
		doctor_find(
			doctor, FINDING_ERROR,
			"%s shares IOMMU group %s with %s, and vfio takes a group only whole\n  %s%s",
			device->address, device->group.text, names.text,
			spare ? "if Linux can spare the rest, bind it too with: "
			      : "Linux needs the rest: move the card to another slot, or turn on ACS in the firmware",
			spare ? command.text : "");
	return names.text[0] == '\0';
}

static bool examine_iommu(struct doctor *doctor, const struct pci_device *device)
{
	if (device->group.text[0] != '\0')
		return examine_group(doctor, device);
	if (sysfs_line("module/vfio/parameters/enable_unsafe_noiommu_mode").text[0] == 'Y')
		return true;
	doctor_find(
		doctor, FINDING_ERROR,
		"%s is behind no IOMMU, which vfio-pci needs\n"
		"  turn on VT-d or AMD-Vi in the firmware, and boot with: intel_iommu=on iommu=pt\n"
		"  or do without its protection: modprobe vfio-pci && "
		"echo 1 > /sys/module/vfio/parameters/enable_unsafe_noiommu_mode",
		device->address);
	return false;
}

static void examine_unready(struct doctor *doctor, const struct pci_device *device)
{
	struct pci_interfaces interfaces = pci_interfaces(device);

	if (interfaces.uplink[0] != '\0') {
		doctor_find(doctor, FINDING_ERROR,
		            "%s is %s, which carries this machine's default route\n"
		            "  leave it to Linux, and give fwd another; " LIST_NICS,
		            device->address, interfaces.uplink);
		return;
	}
	examine_iommu(doctor, device);
	if (interfaces.addressed[0] != '\0')
		doctor_find(
			doctor, FINDING_ERROR,
			"%s is %s, by which this machine has the address %s\n"
			"  if nobody reaches it there, remove the address, and run the doctor again",
			device->address, interfaces.addressed,
			interface_use(interfaces.addressed).address.text);
	else if (device->holder == PCI_KERNEL)
		doctor_find(doctor, FINDING_ERROR,
		            "%s is still bound to the kernel's %s driver\n  bind it with: %s",
		            device->address, device->driver.text, bind_command(device).text);
	else
		doctor_find(doctor, FINDING_ERROR, "%s is bound to no driver\n  bind it with: %s",
		            device->address, bind_command(device).text);
}

static void examine_bound(struct doctor *doctor, const struct pci_device *device)
{
	struct sysfs_text domain = sysfs_line(PCI_DEVICES "/%s/iommu_group/type", device->address);
	pid_t user = pci_user(device);

	if (user != 0)
		doctor_find(doctor, FINDING_ERROR,
		            "%s is in use by process %d\n  see what it is with: ps -f %d",
		            device->address, user, user);
	else if (device->holder == PCI_UIO && strncmp(domain.text, "DMA", 3) == 0)
		doctor_find(doctor, FINDING_ERROR,
		            "%s is bound to %s, under which the IOMMU blocks every packet\n"
		            "  bind it with: %s",
		            device->address, device->driver.text, bind_command(device).text);
	else if (pci_bypasses_iommu(device))
		doctor_find(
			doctor, FINDING_WARNING,
			"%s is bound to %s, and no IOMMU keeps it from writing all of memory\n"
			"  if the machine has one, boot with intel_iommu=on iommu=pt and use vfio-pci",
			device->address, device->driver.text);
	else if (examine_iommu(doctor, device))
		doctor_find(doctor, FINDING_OK, "%s is bound to vfio-pci, in IOMMU group %s",
		            device->address, device->group.text);
}

/* Its driver shares the device with DPDK, but a started port gets all that is sent to its MAC. */
static void examine_bifurcated(struct doctor *doctor, const struct pci_device *device)
{
	struct pci_interfaces interfaces = pci_interfaces(device);
	const char *used = interfaces.uplink[0] != '\0' ? interfaces.uplink : interfaces.addressed;

	if (used[0] != '\0' && !doctor_examine_takeover(doctor, device->address, used))
		return;
	if (sysfs_exists(PCI_DEVICES "/%s/infiniband_verbs", device->address))
		doctor_find(doctor, FINDING_OK, "%s stays bound to %s, which shares it with DPDK",
		            device->address, device->driver.text);
	else
		doctor_find(doctor, FINDING_ERROR,
		            "%s has no verbs device, through which DPDK would reach it\n"
		            "  load the drivers with: modprobe --all ib_uverbs %.*s_ib",
		            device->address, (int)strcspn(device->driver.text, "_"),
		            device->driver.text);
}

void doctor_examine_device(struct doctor *doctor, const struct pci_device *device,
                           const char *devargs)
{
	if (!device->exists)
		doctor_find(doctor, FINDING_ERROR,
		            "this machine has no PCI device %s\n  " LIST_NICS, device->address);
	else if (!device->is_nic)
		doctor_find(doctor, FINDING_ERROR, "%s is not a network device\n  " LIST_NICS,
		            device->address);
	else if (!doctor_examine_driver(doctor, device, devargs))
		return;
	else if (device->holder == PCI_BIFURCATED)
		examine_bifurcated(doctor, device);
	else if (device->holder == PCI_VFIO || device->holder == PCI_UIO)
		examine_bound(doctor, device);
	else
		examine_unready(doctor, device);
}

void doctor_examine_xdp(struct doctor *doctor, const struct port_config *port)
{
	struct nic nic;
	struct error error;

	if (plan_describe_nic(doctor->config, port, &nic) != 0) {
		doctor_find(doctor, FINDING_WARNING, "cannot look at %s\n  run this as root",
		            port->interface);
		return;
	}
	if (nic_check(&nic, port->has_mtu ? port->mtu : nic.link.mtu, &error) != 0) {
		doctor_find(doctor, FINDING_ERROR, "%s", error.text);
		return;
	}
	doctor_find(doctor, FINDING_OK, "%s stays with Linux's %s driver, and has %u queue%s",
	            port->interface, nic.driver, nic.queues, nic.queues == 1 ? "" : "s");
	doctor_find(
		doctor, FINDING_OK, "%s %s", port->interface,
		nic.has_dispatcher
			? "has fwd's XDP program already, so a start keeps its link"
			: "gets fwd's XDP program at the first start, for which some drivers reset the link");
	if (strcmp(nic.driver, "veth") == 0)
		doctor_find(
			doctor, FINDING_WARNING,
			"a veth's peer leaves checksums and VLAN tags out of its frames, unless told\n"
			"  on the peer, run: ethtool -K PEER tx off txvlan off");
}

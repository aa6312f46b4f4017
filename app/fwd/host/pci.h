/* What Linux knows of a PCI device. */
#pragma once

#include <net/if.h>
#include <stdint.h>
#include <sys/types.h>

#include "host/sysfs.h"

#define PCI_DEVICES "bus/pci/devices"

enum pci_holder {
	PCI_UNBOUND,
	PCI_KERNEL,     /* a driver that keeps it from DPDK */
	PCI_BIFURCATED, /* a kernel driver that shares it with DPDK */
	PCI_VFIO,
	PCI_UIO,
};

struct pci_device {
	char address[32];
	bool exists, is_nic, is_bridge;
	uint16_t vendor, model; /* its PCI id */
	unsigned node;
	enum pci_holder holder;
	struct sysfs_text driver;
	struct sysfs_text group; /* its IOMMU group; "" without an IOMMU */
};

/* The Linux interfaces of a device that the kernel has. */
struct pci_interfaces {
	char uplink[IFNAMSIZ];    /* one that carries a default route, or "" */
	char addressed[IFNAMSIZ]; /* one by which the machine has an address, or "" */
	char up[IFNAMSIZ];        /* one that is up, or "" */
};

/* Takes an address, with or without arguments after a comma. */
struct pci_device pci_describe(const char *devargs);
struct pci_interfaces pci_interfaces(const struct pci_device *device);

/* Whether the device is given physical addresses, which only hugepages keep fixed. */
bool pci_bypasses_iommu(const struct pci_device *device);

/* A process that has the device open through vfio or uio, or 0. Only root sees them all. */
pid_t pci_user(const struct pci_device *device);

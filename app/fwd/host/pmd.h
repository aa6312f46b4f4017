/* Which of DPDK's drivers takes a PCI device, as its installed plugins say. It loads none. */
#pragma once

#include "host/pci.h"

struct pmd {
	bool can_tell;      /* false if the device has no ids, or DPDK has no plugins to read */
	char name[64];      /* such as net_ixgbe; "" if no installed driver takes the device */
	char packages[256]; /* then: Debian's packages of its vendor's drivers that are missing */
};

struct pmd pmd_find(const struct pci_device *device);

/* A file that the driver needs and will not find, or NULL. */
const char *pmd_missing_firmware(const struct pmd *pmd, const char *devargs);

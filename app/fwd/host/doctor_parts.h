/* What the doctor's examinations share. */
#pragma once

#include "host/doctor.h"
#include "host/pci.h"
#include "host/plan.h"

enum severity {
	FINDING_OK,
	FINDING_HINT,    /* tuning that the last few percent need */
	FINDING_WARNING, /* fwd starts, but is slower or less safe */
	FINDING_ERROR,
	SEVERITIES
};

struct doctor {
	const struct config *config;
	const struct options *options;
	struct plan plan;
	enum doctor_audience audience;
	char subject[PATH_MAX + 64]; /* what the next findings are about: "fwd.conf:12: port em0" */
	unsigned counts[SEVERITIES];
};

/* A cause and, on indented lines, its cure. */
void doctor_find(struct doctor *doctor, enum severity severity, const char *format, ...)
	__attribute__((format(printf, 3, 4)));

void doctor_examine_device(struct doctor *doctor, const struct pci_device *device,
                           const char *devargs);
void doctor_examine_other_device(struct doctor *doctor, const char *devargs);

/* Returns false if DPDK has no driver for the device. */
bool doctor_examine_driver(struct doctor *doctor, const struct pci_device *device,
                           const char *devargs);

/* For a device that takes all that arrives on `interface`. Returns whether Linux can spare that. */
bool doctor_examine_takeover(struct doctor *doctor, const char *device, const char *interface);

void doctor_examine_placement(struct doctor *doctor, const struct pci_device *device);
void doctor_examine_xdp(struct doctor *doctor, const struct port_config *port);
void doctor_examine_cpus(struct doctor *doctor, bool has_nics);
void doctor_examine_firewall(struct doctor *doctor);

/* `bypasser` is a device that bypasses the IOMMU and so needs hugepages, or "". */
void doctor_examine_memory(struct doctor *doctor, const char *bypasser, bool uses_vfio);

#include <stdarg.h>

#include "fwd/base/log.h"
#include "host/doctor_parts.h"

void doctor_find(struct doctor *doctor, enum severity severity, const char *format, ...)
{
	static const char *const labels[SEVERITIES] = {"ok", "hint", "warning", "error"};
	va_list arguments;
	char text[1536];

	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	doctor->counts[severity]++;
	if (doctor->audience == DOCTOR_REPORT)
		printf("%s: %s: %s\n", labels[severity], doctor->subject, text);
	else if (severity >= FINDING_WARNING)
		log_info("%s: %s: %s", labels[severity], doctor->subject, text);
}

static void sum_up(const struct doctor *doctor)
{
	unsigned errors = doctor->counts[FINDING_ERROR], warnings = doctor->counts[FINDING_WARNING];

	printf("\n%u error%s, %u warning%s: %s\n", errors, errors == 1 ? "" : "s", warnings,
	       warnings == 1 ? "" : "s",
	       errors > 0 ? "fwd cannot start" : "nothing found that keeps fwd from starting");
}

unsigned doctor_examine(const struct config *config, const struct options *options,
                        enum doctor_audience audience)
{
	struct doctor doctor = {config, options, plan_make(config, options), audience,
	                        .subject = ""};
	struct pci_device bypasser = {0};
	bool has_nics = false, uses_vfio = false;

	for (unsigned i = 0; i < config->port_count; i++) {
		const struct port_config *port = &config->ports[i];
		struct pci_device device;

		snprintf(doctor.subject, sizeof(doctor.subject), "%s:%u: port %s", config->path,
		         port->line, port->name);
		if (port->is_xdp) {
			doctor_examine_xdp(&doctor, port);
			continue;
		}
		if (!port->is_pci) {
			doctor_examine_other_device(&doctor, port->device);
			continue;
		}
		device = pci_describe(port->device);
		doctor_examine_device(&doctor, &device, port->device);
		if (device.is_nic)
			doctor_examine_placement(&doctor, &device);
		if (pci_bypasses_iommu(&device))
			bypasser = device;
		has_nics = true;
		uses_vfio |= device.holder == PCI_VFIO;
	}
	snprintf(doctor.subject, sizeof(doctor.subject), "hugepages");
	doctor_examine_memory(&doctor, bypasser.address, uses_vfio);
	if (config->cpus_line != 0)
		snprintf(doctor.subject, sizeof(doctor.subject), "%s:%u: cpus", config->path,
		         config->cpus_line);
	else
		snprintf(doctor.subject, sizeof(doctor.subject), "cpus");
	doctor_examine_cpus(&doctor, has_nics);
	snprintf(doctor.subject, sizeof(doctor.subject), "firewall");
	doctor_examine_firewall(&doctor);
	if (audience == DOCTOR_REPORT)
		sum_up(&doctor);
	return doctor.counts[FINDING_ERROR];
}

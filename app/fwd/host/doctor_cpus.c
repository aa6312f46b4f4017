/* The workers' CPUs: whether they exist, share cores, and are near the NICs. */
#include <stdlib.h>
#include <string.h>

#include "host/doctor_parts.h"

#define CPUS "devices/system/cpu"

struct cpu_list {
	char text[WORKERS_MAX * sizeof("1023,")];
};

static struct cpu_list list_of(const cpu_set_t *cpus)
{
	struct cpu_list list = {""};

	for (unsigned cpu = 0; cpu < CPU_SETSIZE; cpu++) {
		size_t used = strlen(list.text);

		if (CPU_ISSET(cpu, cpus))
			snprintf(list.text + used, sizeof(list.text) - used, "%s%u",
			         used > 0 ? "," : "", cpu);
	}
	return list;
}

static cpu_set_t workers_among(const struct doctor *doctor, cpu_set_t cpus)
{
	CPU_AND(&cpus, &cpus, &doctor->plan.workers);
	return cpus;
}

/* Tries to run on the CPU: an isolated one is outside our affinity and yet usable. */
static bool is_usable(const struct plan *plan, unsigned cpu)
{
	cpu_set_t alone;

	if (CPU_ISSET(cpu, &plan->allowed))
		return true;
	CPU_ZERO(&alone);
	CPU_SET(cpu, &alone);
	if (sched_setaffinity(0, sizeof(alone), &alone) != 0)
		return false;
	sched_setaffinity(0, sizeof(plan->allowed), &plan->allowed);
	return true;
}

static void examine_core(struct doctor *doctor, unsigned cpu)
{
	cpu_set_t sharers =
		workers_among(doctor, sysfs_cpus(CPUS "/cpu%u/topology/thread_siblings_list", cpu));
	struct cpu_list list = list_of(&sharers);

	if (CPU_COUNT(&sharers) > 1 && strtoul(list.text, NULL, 10) == cpu)
		doctor_find(doctor, FINDING_WARNING,
		            "CPUs %s are threads of one core, so their workers slow each other\n"
		            "  choose one CPU for each core from: lscpu --extended=CPU,CORE,NODE",
		            list.text);
}

static void examine_tuning(struct doctor *doctor)
{
	const cpu_set_t *workers = &doctor->plan.workers;
	cpu_set_t isolated = workers_among(doctor, sysfs_cpus(CPUS "/isolated")), spare, throttled;

	CPU_ZERO(&throttled);
	for (unsigned cpu = 0; cpu < CPU_SETSIZE; cpu++) {
		struct sysfs_text governor;

		if (!CPU_ISSET(cpu, workers))
			continue;
		examine_core(doctor, cpu);
		governor = sysfs_line(CPUS "/cpu%u/cpufreq/scaling_governor", cpu);
		if (governor.text[0] != '\0' && strcmp(governor.text, "performance") != 0)
			CPU_SET(cpu, &throttled);
	}
	if (CPU_COUNT(&throttled) > 0)
		doctor_find(
			doctor, FINDING_HINT,
			"a clock that slows down when idle can lose the start of a burst\n"
			"  hold it with: cpupower --cpu %s frequency-set --governor performance",
			list_of(&throttled).text);
	spare = workers_among(doctor, doctor->plan.allowed);
	if (CPU_EQUAL(&spare, &doctor->plan.allowed))
		doctor_find(doctor, FINDING_HINT,
		            "Linux and the routing daemons have no CPU of their own\n"
		            "  if there are several, leave one out of cpus");
	else if (!CPU_EQUAL(&isolated, workers))
		doctor_find(doctor, FINDING_HINT,
		            "Linux may run other work on a worker's CPU\n"
		            "  keep it off by booting with: isolcpus=%s",
		            list_of(workers).text);
}

void doctor_examine_cpus(struct doctor *doctor, bool has_nics)
{
	const cpu_set_t *workers = &doctor->plan.workers;

	if (CPU_COUNT(workers) == 0) {
		doctor_find(doctor, FINDING_OK, "left to the EAL options");
		return;
	}
	for (unsigned cpu = 0; cpu < CPU_SETSIZE; cpu++) {
		if (CPU_ISSET(cpu, workers) && !is_usable(&doctor->plan, cpu)) {
			doctor_find(doctor, FINDING_ERROR,
			            "CPU %u does not exist, or is not open to fwd\n"
			            "  choose among those that lscpu lists as on-line: %s",
			            cpu, sysfs_line(CPUS "/online").text);
			return;
		}
	}
	doctor_find(doctor, FINDING_OK, "a worker on %s %s",
	            CPU_COUNT(workers) > 1 ? "each of" : "CPU", list_of(workers).text);
	if (has_nics)
		examine_tuning(doctor);
}

void doctor_examine_placement(struct doctor *doctor, const struct pci_device *device)
{
	cpu_set_t near = workers_among(
		doctor, sysfs_cpus("devices/system/node/node%u/cpulist", device->node));

	if (!sysfs_exists("devices/system/node/node1") || CPU_COUNT(&doctor->plan.workers) == 0)
		return;
	if (CPU_COUNT(&near) > 0)
		doctor_find(doctor, FINDING_OK, "%s is on NUMA node %u, with the workers on %s",
		            device->address, device->node, list_of(&near).text);
	else
		doctor_find(doctor, FINDING_WARNING,
		            "%s is on NUMA node %u and no worker is, which is slower\n"
		            "  under [fwd], choose from: cpus = %s",
		            device->address, device->node,
		            sysfs_line("devices/system/node/node%u/cpulist", device->node).text);
}

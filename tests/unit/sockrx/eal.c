#include "eal.h"

#include <sched.h>
#include <stdio.h>

#include <rte_debug.h>
#include <rte_eal.h>

void eal_start(void)
{
	char cpu[32];
	char *arguments[] = {
		"sockrx", "--lcores", cpu,           "--no-huge",      "-m",
		"256",    "--no-pci", "--no-shconf", "--no-telemetry", "--log-level=error"};
	cpu_set_t allowed;

	sched_getaffinity(0, sizeof(allowed), &allowed);
	snprintf(cpu, sizeof(cpu), "0@%d", sched_getcpu());
	RTE_VERIFY(rte_eal_init(RTE_DIM(arguments), arguments) >= 0);
	sched_setaffinity(0, sizeof(allowed), &allowed);
}

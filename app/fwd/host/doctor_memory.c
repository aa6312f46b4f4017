#include <rte_common.h>

#include "fwd/base/dpdk_versions.h"
#include "host/doctor_parts.h"

enum {
	PAGES_PER_MEBIBYTE = 256,
};

/* Whether the ordinary pages that fwd would fall back to are more than VFIO will map. */
static bool exceeds_dma_limit(const struct plan *plan)
{
	const long limit = sysfs_number(0, "module/vfio_iommu_type1/parameters/dma_entry_limit");

	return limit > 0 && plan->ordinary * PAGES_PER_MEBIBYTE > (size_t)limit &&
	       DPDK_MAPS_EACH_PAGE;
}

static void examine_node(struct doctor *doctor, unsigned node, const char *bypasser, bool uses_vfio)
{
	const bool has_too_many_pages = uses_vfio && exceeds_dma_limit(&doctor->plan);
	const struct node_memory *memory = &doctor->plan.nodes[node];
	char place[32] = "", option[32] = "",
	     outcome[96] = "fwd runs without hugepages, which is slower";

	if (sysfs_exists("devices/system/node/node1")) {
		snprintf(place, sizeof(place), " on NUMA node %u", node);
		snprintf(option, sizeof(option), " --node %u", node);
	}
	if (memory->free >= memory->needed) {
		doctor_find(doctor, FINDING_OK, "%zu MiB needed, %zu MiB free%s", memory->needed,
		            memory->free, place);
		return;
	}
	if (*bypasser != '\0')
		snprintf(outcome, sizeof(outcome), "%s has no IOMMU, and cannot do without",
		         bypasser);
	else if (has_too_many_pages)
		snprintf(outcome, sizeof(outcome), "VFIO cannot map so many ordinary pages");
	/* The suggested command sets a total, so it includes what other programs hold. */
	doctor_find(doctor,
	            *bypasser != '\0' || has_too_many_pages ? FINDING_ERROR : FINDING_WARNING,
	            "%zu MiB needed, %zu MiB free%s: %s\n"
	            "  reserve them with: dpdk-hugepages.py%s --pagesize 2M --reserve %zuM",
	            memory->needed, memory->free, place, outcome, option,
	            RTE_ALIGN_CEIL(memory->small + memory->needed - memory->free, 64));
}

void doctor_examine_memory(struct doctor *doctor, const char *bypasser, bool uses_vfio)
{
	if (doctor->plan.memory == MEMORY_USER_ORDINARY && *bypasser != '\0') {
		doctor_find(doctor, FINDING_ERROR,
		            "%s has no IOMMU, and cannot do without\n  leave out --no-huge",
		            bypasser);
	} else if (doctor->plan.memory == MEMORY_USER_ORDINARY ||
	           doctor->plan.memory == MEMORY_USER_HUGEPAGES) {
		doctor_find(doctor, FINDING_OK, "left to the EAL options");
	} else {
		for (unsigned node = 0; node < RTE_MAX_NUMA_NODES; node++) {
			if (doctor->plan.nodes[node].needed > 0)
				examine_node(doctor, node, bypasser, uses_vfio);
		}
	}
}

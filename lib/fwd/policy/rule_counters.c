#include "fwd/policy/rule_counters.h"

#include <errno.h>
#include <sys/mman.h>

static size_t size_for(unsigned workers)
{
	return workers * sizeof(struct rule_counter[RULE_SLOTS]);
}

int rule_counters_init(struct rule_counters *counters, unsigned workers)
{
	void *memory = mmap(NULL, size_for(workers), PROT_READ | PROT_WRITE,
	                    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

	if (memory == MAP_FAILED)
		return -ENOMEM;
	madvise(memory, size_for(workers), MADV_NOHUGEPAGE);
	*counters = (struct rule_counters){memory, workers};
	return 0;
}

void rule_counters_destroy(struct rule_counters *counters)
{
	if (counters->counters != NULL)
		munmap(counters->counters, size_for(counters->workers));
	counters->counters = NULL;
}

void rule_counters_clear(struct rule_counters *counters, uint32_t slot)
{
	for (unsigned worker = 0; worker < counters->workers; worker++)
		rule_counters_of(counters, worker)[slot] = (struct rule_counter){0};
}

struct rule_totals rule_counters_sum(const struct rule_counters *counters, uint32_t slot)
{
	struct rule_totals sum = {0};

	for (unsigned worker = 0; worker < counters->workers; worker++) {
		const struct rule_counter *part = &rule_counters_of(counters, worker)[slot];

		sum.packets += part->matched.packets;
		sum.bytes += part->matched.bytes;
		sum.punted += part->punted;
		sum.unserved += part->unserved;
	}
	return sum;
}

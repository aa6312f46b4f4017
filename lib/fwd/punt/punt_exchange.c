#include "fwd/punt/punt_exchange.h"

#include <stddef.h>
#include <string.h>
#include <sys/mman.h>

/* A page fault on a worker can wait, behind another thread's, for longer than its rings last. */
static void touch_queues(struct punt_exchange *exchange)
{
	memset(exchange->to_linux, 0, exchange->workers * sizeof(*exchange->to_linux));
	memset(exchange->connection_spaces, 0,
	       exchange->workers * sizeof(*exchange->connection_spaces));
	memset(exchange->held, 0, exchange->workers * sizeof(*exchange->held));
}

struct punt_exchange *punt_exchange_create(unsigned workers, unsigned ports,
                                           const uint32_t rates[PUNT_CLASSES],
                                           uint64_t ticks_per_second)
{
	struct punt_exchange *exchange = mmap(NULL, sizeof(*exchange), PROT_READ | PROT_WRITE,
	                                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

	if (exchange == MAP_FAILED)
		return NULL;
	madvise(exchange, sizeof(*exchange), MADV_NOHUGEPAGE);
	if (doorbell_init(&exchange->punt_bell) != 0) {
		munmap(exchange, sizeof(*exchange));
		return NULL;
	}
	exchange->workers = workers;
	exchange->ports = ports;
	touch_queues(exchange);
	for (unsigned worker = 0; worker < workers; worker++)
		exchange->to_linux[worker][CLASS_CONNECTION].large =
			&exchange->connection_spaces[worker];
	for (int class = 0; class < PUNT_CLASSES; class ++)
		punt_exchange_set_rate(exchange, class, rates[class], ticks_per_second);
	return exchange;
}

void punt_exchange_set_rate(struct punt_exchange *exchange, enum punt_class class, uint32_t rate,
                            uint64_t ticks_per_second)
{
	for (unsigned port = 0; port < exchange->ports; port++)
		policer_init(&exchange->policers[port][class], rate, ticks_per_second);
}

void punt_exchange_destroy(struct punt_exchange *exchange)
{
	if (exchange == NULL)
		return;
	doorbell_destroy(&exchange->punt_bell);
	munmap(exchange, sizeof(*exchange));
}

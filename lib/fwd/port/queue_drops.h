/* What a NIC has dropped at its full receive queues, which some drivers leave out of `imissed`. */
#pragma once

#include <stdint.h>

/* Gives a queue a counter of its own, for drivers that count no queue otherwise. */
void queue_drops_map(uint16_t ethdev, unsigned queue);

uint64_t queue_drops_sum(uint16_t ethdev, unsigned rx_queues);

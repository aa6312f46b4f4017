/* What a NIC has dropped at its full receive queues, which some drivers leave out of `imissed`. */
#pragma once

#include <stdint.h>

uint64_t queue_drops_sum(uint16_t ethdev, unsigned rx_queues);

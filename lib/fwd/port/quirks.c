#include "fwd/port/quirks.h"

#include <string.h>

static const struct quirks known[] = {
	/* Its interrupts are lost under MSI-X, and otherwise come up to 17 ms late. */
	{"net_e1000_em", .interrupts_below = 1, .counts_crc = true, .sends_pause_frames = true},
	{"net_e1000_igb", .sends_pause_frames = true},
	{"net_ixgbe", .rx_ring_power_of_two = true, .tx_ring_step = 32, .small_table_reach = 16,
         .interrupts_below = 16, .drops_by_queue = true},
	{"net_ixgbe_vf", .rx_ring_power_of_two = true, .tx_ring_step = 32},
	{"net_tap", .queues_in_pairs = true, .checks_in_software = true},
	{0},
};

const struct quirks *quirks_of(const char *driver)
{
	const struct quirks *quirks = known;

	while (quirks->driver != NULL && strcmp(quirks->driver, driver) != 0)
		quirks++;
	return quirks;
}

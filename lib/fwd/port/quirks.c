#include "fwd/port/quirks.h"

#include <string.h>

/*
 * No PCI driver has `interrupts_work`, and one interrupt that arrives proves nothing:
 * - em loses them under MSI-X, and otherwise delivers them up to 17 ms late.
 * - ixgbe masks the wrong vector, so a busy worker mutes the queue of a sleeping one.
 * - i40e, once they are masked, writes descriptors back only in fours, so three packets can wait.
 * - virtio makes new eventfds at each configure, which the old watch does not hear.
 *
 * virtio lacks `judges_transport`: asked to check, it has the host leave checksums unfinished.
 */
static const struct quirks known[] = {
	{"net_e1000_em", .counts_crc = true, .judges_transport = true, .sends_pause_frames = true},
	{"net_e1000_igb", .judges_transport = true, .sends_pause_frames = true,
         .has_spare_tx_queues = true},
	{"net_i40e", .judges_transport = true},
	{"net_iavf", .judges_transport = true},
	{"net_ice", .judges_transport = true},
	{"net_ixgbe", .judges_transport = true, .rx_ring_power_of_two = true, .tx_ring_step = 32,
         .small_table_reach = 16, .drops_by_queue = true, .has_spare_tx_queues = true},
	{"net_ixgbe_vf", .judges_transport = true, .rx_ring_power_of_two = true,
         .tx_ring_step = 32},
	{"net_null", .has_spare_tx_queues = true},
	{"net_tap", .queues_in_pairs = true, .checks_in_software = true, .interrupts_work = true},
	{0},
};

const struct quirks *quirks_of(const char *driver)
{
	const struct quirks *quirks = known;

	while (quirks->driver != NULL && strcmp(quirks->driver, driver) != 0)
		quirks++;
	return quirks;
}

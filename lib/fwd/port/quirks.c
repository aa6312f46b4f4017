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
	{"mlx5_auxiliary", .rx_ring_power_of_two = true, .tx_ring_power_of_two = true,
         .shares_with_linux = true},
	{"mlx5_pci", .rx_ring_power_of_two = true, .tx_ring_power_of_two = true,
         .shares_with_linux = true},
	{"net_bnxt", .rx_ring_power_of_two = true, .tx_ring_power_of_two = true},
	{"net_e1000_em", .counts_crc = true, .judges_transport = true, .sends_pause_frames = true,
         .stop_drops_link = true},
	{"net_e1000_igb", .judges_transport = true, .sends_pause_frames = true,
         .has_spare_tx_queues = true, .drops_by_queue = true, .stop_drops_link = true},
	{"net_e1000_igb_vf", .filters_vlans = true, .multicast_slots = 30},
	{"net_ena", .rx_ring_power_of_two = true, .tx_ring_power_of_two = true},
	{"net_i40e", .judges_transport = true, .stop_drops_link = true},
	{"net_iavf", .judges_transport = true, .filters_vlans = true, .multicast_slots = 64},
	{"net_ice", .judges_transport = true},
	{"net_igc", .sends_pause_frames = true, .drops_by_queue = true, .maps_queue_counters = true,
         .stop_drops_link = true},
	{"net_ixgbe", .judges_transport = true, .rx_ring_power_of_two = true, .tx_ring_step = 32,
         .small_table_reach = 16, .drops_by_queue = true, .has_spare_tx_queues = true,
         .stop_drops_link = true},
	{"net_ixgbe_vf", .judges_transport = true, .rx_ring_power_of_two = true, .tx_ring_step = 32,
         .filters_vlans = true, .multicast_slots = 30},
	{"net_mlx4", .rx_ring_power_of_two = true, .tx_ring_power_of_two = true,
         .shares_with_linux = true},
	{"net_null", .has_spare_tx_queues = true},
	{"net_tap", .queues_in_pairs = true, .checks_in_software = true, .interrupts_work = true},
	{"net_virtio", .queues_in_pairs = true, .spreads_without_rss = true,
         .keeps_rx_buffers = true, .promiscuous_for_vlans = true},
	{"net_vmxnet3", .queues_power_of_two = true, .rx_ring_step = 32, .tx_ring_step = 32,
         .fills_two_rings = true},
	{0},
};

const struct quirks *quirks_of(const char *driver)
{
	const struct quirks *quirks = known;

	while (quirks->driver != NULL && strcmp(quirks->driver, driver) != 0)
		quirks++;
	return quirks;
}

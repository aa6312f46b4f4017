/* What sets the other drivers apart, and the faults that a test switches on. */
#include <limits.h>
#include <unistd.h>

#include <rte_alarm.h>

#include "model.h"

enum {
	MAILBOX_MICROSECONDS = 10000,
	WATCHDOG_HZ = 50,
};

struct switch_path {
	char text[PATH_MAX];
};

static const struct driver drivers[] = {
	{.name = "net_ixgbe"},
	{"net_ixgbe_vf", .is_untrusted_vf = true},
	{"net_e1000_igb", .sends_pause_frames = true},
	{"net_igc", .sends_pause_frames = true, .maps_queue_counters = true},
	{"net_ice", .keeps_link = true},
	{"net_ena", .has_watchdog = true},
	{"net_hoarder", .hoards = true},
};

const struct driver *driver_chosen(void)
{
	const char *name = getenv("MODEL_DRIVER") ?: drivers[0].name;

	for (size_t i = 0; i < RTE_DIM(drivers); i++) {
		if (strcmp(name, drivers[i].name) == 0)
			return &drivers[i];
	}
	DEMAND(false, "there is no model of %s", name);
}

static struct switch_path switch_path(const struct nic *nic, const char *name)
{
	struct switch_path path;

	snprintf(path.text, sizeof(path.text), "%s/%s%u",
	         getenv("MODEL_SWITCHES") ?: "/nonexistent", name, nic->id);
	return path;
}

bool switch_is_on(const struct nic *nic, const char *name)
{
	return access(switch_path(nic, name).text, F_OK) == 0;
}

void driver_stall(struct nic *nic)
{
	if (!switch_is_on(nic, "stall"))
		return;
	nic->is_stalled = true;
	fprintf(stderr, "ixgbe model: port %u is stalled\n", nic->id);
	while (switch_is_on(nic, "stall"))
		usleep(1000);
	nic->is_stalled = false;
}

static void look_for_reset(struct nic *nic)
{
	if (unlink(switch_path(nic, "reset").text) != 0)
		return;
	nic->is_dead = true;
	if (nic->on_reset != NULL)
		nic->on_reset(nic->id, RTE_ETH_EVENT_INTR_RESET, nic->on_reset_context, NULL);
}

static void read_mailbox(void *nic)
{
	look_for_reset(nic);
	rte_eal_alarm_set(MAILBOX_MICROSECONDS, read_mailbox, nic);
}

static void run_watchdog(struct rte_timer *timer __rte_unused, void *nic)
{
	look_for_reset(nic);
}

void driver_start(struct nic *nic)
{
	nic->flow_control = nic->driver->sends_pause_frames ? RTE_ETH_FC_FULL : RTE_ETH_FC_NONE;
	if (nic->driver->is_untrusted_vf)
		read_mailbox(nic);
	if (nic->driver->has_watchdog) {
		nic->stats = (struct rte_eth_stats){0};
		rte_timer_subsystem_init();
		rte_timer_reset(&nic->watchdog, rte_get_timer_hz() / WATCHDOG_HZ, PERIODICAL,
		                rte_lcore_id(), run_watchdog, nic);
	}
	while (nic->driver->hoards && rte_pktmbuf_alloc(nic->rx[0]->pool) != NULL)
		continue;
}

void driver_stop(struct nic *nic)
{
	if (nic->driver->is_untrusted_vf)
		rte_eal_alarm_cancel(read_mailbox, nic);
	if (nic->driver->has_watchdog)
		rte_timer_stop_sync(&nic->watchdog);
}

int rte_eth_dev_callback_register(uint16_t port, enum rte_eth_event_type event,
                                  rte_eth_dev_cb_fn function, void *context)
{
	if (event == RTE_ETH_EVENT_INTR_RESET) {
		nics[port].on_reset_context = context;
		nics[port].on_reset = function;
	}
	return 0;
}

int rte_eth_dev_callback_unregister(uint16_t port, enum rte_eth_event_type event,
                                    rte_eth_dev_cb_fn function __rte_unused,
                                    void *context __rte_unused)
{
	return rte_eth_dev_callback_register(port, event, NULL, NULL);
}

/* The driver is torn down first, so a reset that fails leaves nothing that could be called. */
int rte_eth_dev_reset(uint16_t port)
{
	struct nic *nic = &nics[port];

	rte_eth_dev_stop(port);
	nic->is_torn_down = switch_is_on(nic, "pf_down");
	if (nic->is_torn_down)
		return -EAGAIN;
	nic->is_dead = false;
	return LOCKED(port, {
		nic->mac = nic->own_mac;
		nic->group_count = 0;
		memset(nic->vlans, 0, sizeof(nic->vlans));
		memset(nic->queue_drops, 0, sizeof(nic->queue_drops));
		nic->stats = (struct rte_eth_stats){0};
	});
}

/* The driver leaves out what does not fit into one message to the physical function. */
int rte_eth_dev_set_mc_addr_list(uint16_t port, struct rte_ether_addr *groups, uint32_t count)
{
	struct nic *nic = &nics[port];

	if (switch_is_on(nic, "pf_down"))
		return -ETIMEDOUT;
	return LOCKED(port, {
		nic->group_count = RTE_MIN(count, RTE_DIM(nic->groups));
		memcpy(nic->groups, groups, nic->group_count * sizeof(*groups));
	});
}

int rte_eth_dev_vlan_filter(uint16_t port, uint16_t id, int on)
{
	if ((nics[port].conf.rxmode.offloads & RTE_ETH_RX_OFFLOAD_VLAN_FILTER) == 0)
		return -ENOSYS;
	if (switch_is_on(&nics[port], "pf_down"))
		return -ETIMEDOUT;
	return LOCKED(port, nics[port].vlans[id] = on);
}

int rte_eth_dev_set_link_down(uint16_t port)
{
	if (nics[port].driver->is_untrusted_vf || nics[port].driver->has_watchdog)
		return -ENOTSUP;
	DEMAND(nics[port].started || strcmp(nics[port].driver->name, "net_ixgbe") != 0,
	       "taking a stopped port's link down sets it up again");
	return LOCKED(port, wire_set_laser(&nics[port], false));
}

int rte_eth_dev_set_link_up(uint16_t port)
{
	return LOCKED(port, wire_set_laser(&nics[port], true));
}

int rte_eth_dev_flow_ctrl_get(uint16_t port, struct rte_eth_fc_conf *conf)
{
	return LOCKED(port, *conf = (struct rte_eth_fc_conf){.mode = nics[port].flow_control});
}

int rte_eth_dev_flow_ctrl_set(uint16_t port, struct rte_eth_fc_conf *conf)
{
	return LOCKED(port, nics[port].flow_control = conf->mode);
}

int rte_eth_dev_set_rx_queue_stats_mapping(uint16_t port, uint16_t queue,
                                           uint8_t counter __rte_unused)
{
	return LOCKED(port, nics[port].is_mapped[queue] = true);
}

static const char *const xstat_names[] = {"rx_good_packets", "rx_crc_errors", "tx_xoff_packets"};

int rte_eth_xstats_get_names(uint16_t port __rte_unused, struct rte_eth_xstat_name *names,
                             unsigned size)
{
	for (size_t i = 0; size >= RTE_DIM(xstat_names) && i < RTE_DIM(xstat_names); i++)
		snprintf(names[i].name, sizeof(names[i].name), "%s", xstat_names[i]);
	return RTE_DIM(xstat_names);
}

int rte_eth_xstats_get(uint16_t port, struct rte_eth_xstat *xstats, unsigned size)
{
	if (size >= RTE_DIM(xstat_names))
		LOCKED(port, {
			xstats[0] = (struct rte_eth_xstat){0, nics[port].stats.ipackets};
			xstats[1] = (struct rte_eth_xstat){1, 0};
			xstats[2] = (struct rte_eth_xstat){2, nics[port].pause_frames};
		});
	return RTE_DIM(xstat_names);
}

int rte_eth_dev_get_module_info(uint16_t port, struct rte_eth_dev_module_info *module)
{
	*module = (struct rte_eth_dev_module_info){RTE_ETH_MODULE_SFF_8472,
	                                           RTE_ETH_MODULE_SFF_8472_LEN};
	return switch_is_on(&nics[port], "transceiver") ? 0 : -EIO;
}

int rte_eth_dev_get_module_eeprom(uint16_t port, struct rte_dev_eeprom_info *request)
{
	FILE *file = fopen(switch_path(&nics[port], "transceiver").text, "re");
	size_t length;

	if (file == NULL)
		return -EIO;
	driver_stall(&nics[port]);
	length = fread(request->data, 1, request->length, file);
	fclose(file);
	return length == request->length ? 0 : -EIO;
}

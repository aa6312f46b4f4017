/* What the command line and the config file ask for, checked whole before anything is touched. */
#pragma once

#include <net/if.h>
#include <sched.h>
#include <stdbool.h>
#include <stdint.h>

#include "config/options.h"
#include "config/section_dashboard.h"
#include "config/section_sflow.h"
#include "config/service.h"
#include "config/transcript.h"
#include "fwd/base/bounds.h"
#include "fwd/base/error.h"
#include "fwd/packet/reason.h"
#include "fwd/worker/pacer.h"
#include "protocol/control.h"
#include "provision/provision.h"

enum {
	AGENTX_PATH_BYTES = 108 /* as in struct sockaddr_un */
};

struct port_config {
	char name[IFNAMSIZ];
	unsigned section_line;
	char *device; /* DPDK devargs; a PCI address has its domain and is in lower case */
	bool is_pci, is_xdp;
	char interface[IFNAMSIZ]; /* its name in Linux: `name`, unless it is an XDP port */
	unsigned line;            /* of the `device` key */
	bool has_mac;             /* else the device's own is used */
	uint8_t mac[MAC_BYTES];
	bool has_mtu; /* else an XDP port's stays as it is */
	unsigned mtu;
	unsigned rx_queues; /* 0: one for each worker, as far as the device allows */
	unsigned rx_descriptors;
	unsigned tx_descriptors;
};

struct config {
	char *path;

	cpu_set_t cpus;     /* empty: the last CPU that fwd may run on */
	unsigned cpus_line; /* 0 unless the file chose them */
	char *netns;        /* NULL: fwd's own */
	char *socket;
	char *socket_group; /* NULL: root alone */
	char *variant; /* of the packet path: "scalar", "baseline", "avx2", or NULL for the best */

	unsigned bypass;     /* a bit for each enum bypass_kind */
	unsigned keep_twins; /* seconds after fwd's end */
	unsigned max_flows;  /* connections on the fast path */

	unsigned burst;
	unsigned hz;
	unsigned quota; /* 0: the queue's descriptor count */
	bool idle_spin;

	uint32_t punt_rates[PUNT_CLASSES];
	struct dashboard_config dashboard;
	struct sflow_config sflow;
	char agentx[AGENTX_PATH_BYTES]; /* snmpd's socket; empty without [snmp] */

	struct port_config ports[PORTS_MAX];
	unsigned port_count;

	struct service_config *services;
	unsigned service_count;
	struct tcp_config tcp;

	struct provision provision;   /* addresses, neighbours and routes for Linux */
	struct transcript transcript; /* of all else in the file */
};

/*
 * Takes the defaults, then the file, then the flags, and checks it all. Needs no privileges or
 * devices. What is doubtful but may be right is logged as a warning. After a failure there is
 * nothing to free.
 */
int config_load(struct config *config, const struct options *options, struct error *error);
void config_free(struct config *config);

bool config_has_xdp(const struct config *config);

struct polling config_polling(const struct config *config);

/* Changes `polling` as the line `name = value` under [poll] would. */
int config_set_polling(struct polling *polling, const char *name, const char *value,
                       struct error *error);

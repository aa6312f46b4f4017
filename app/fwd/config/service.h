/* What [service NAME] and [tcp] ask for. docs/configuration.md explains each key. */
#pragma once

#include <limits.h>
#include <net/if.h>
#include <sched.h>
#include <stdbool.h>

#include "config/endpoint.h"

enum {
	SERVICES_MAX = 32,
	SERVICE_NAME_BYTES = 32,
	SERVICE_KEYS_MAX = 16,
	SERVICE_LISTENS_MAX = 16,
	SERVICE_ALLOWS_MAX = 1024,
	SERVICE_READERS_MAX = 64,
};

enum service_type {
	SERVICE_DISCARD,
	SERVICE_ECHO,
	SERVICE_FILE,
	SERVICE_IPERF3,
	SERVICE_TBENCH,
	SERVICE_TYPES
};

enum service_protocol {
	SERVICE_TCP,
	SERVICE_UDP,
};

enum service_receive {
	RECEIVE_STREAM,
	RECEIVE_GENERIC,
};

enum service_send {
	SEND_REFERENCE,
	SEND_COPY,
};

/* Each spells its enumeration, and ends with NULL. */
extern const char *const service_type_names[], *const service_protocol_names[],
						       *const service_receive_names[];

/* It has no pointers and its unused bytes are zero, so memcpy copies and memcmp compares. */
struct service_settings {
	char name[SERVICE_NAME_BYTES];
	char vrf[IFNAMSIZ]; /* empty for the main one */
	uint32_t type;      /* enum service_type */
	uint32_t protocol;  /* enum service_protocol */
	uint32_t receive;   /* enum service_receive */
	uint32_t send;      /* enum service_send */
	uint32_t backlog;
	uint32_t readers;
	uint32_t busy_poll; /* microseconds */
	uint64_t rcvbuf, sndbuf, read_size, low_water;
	cpu_set_t reader_cpus; /* empty: wherever the control thread may run */
	unsigned listen_count, allow_count;
	struct endpoint listen[SERVICE_LISTENS_MAX];
	struct ip_prefix allow[SERVICE_ALLOWS_MAX];
	char path[PATH_MAX];
};

struct service_config {
	struct service_settings settings;
	unsigned section_line;
	unsigned key_lines[SERVICE_KEYS_MAX]; /* 0 for a key that is not given */
	unsigned listen_lines[SERVICE_LISTENS_MAX];
};

enum tcp_lro {
	LRO_ON,
	LRO_OFF,
};

enum tcp_checksums {
	CHECKSUMS_AUTO,
	CHECKSUMS_SOFTWARE,
	CHECKSUMS_TRUSTED,
};

struct tcp_config {
	uint64_t receive_memory, send_memory, file_cache;
	uint32_t max_connections, max_half_open;
	uint32_t mbufs_per_worker; /* 0: see config_socket_mbufs() */
	uint32_t keepalive;        /* seconds */
	uint32_t lro;              /* enum tcp_lro */
	uint32_t checksums;        /* enum tcp_checksums */
};

extern const struct tcp_config tcp_defaults;

struct config;

/* Checks the services against each other and the ports. Its errors name their file and line. */
int config_check_services(const struct config *config, struct error *error);

/* Where a service's key was last given, or else its section. */
unsigned service_line(const struct service_config *service, const char *key);

/* The received mbufs that sockets may keep. */
unsigned config_socket_mbufs(const struct config *config, unsigned workers);

/* What every pool needs beyond forwarding's share, so that services can never take from that. */
unsigned config_service_mbufs(const struct config *config, unsigned workers);

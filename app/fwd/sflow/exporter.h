/*
 * Gathers samples into datagrams, and sends each to every collector, from fwd's own namespace. It
 * never waits: a datagram that Linux will not take at once is lost, and counted.
 */
#pragma once

#include "config/section_sflow.h"
#include "sflow/datagram.h"

struct exporter {
	const struct sflow_config *config;
	struct collector {
		int fd;      /* -1 until it is needed */
		int failure; /* the errno that was logged last */
	} collectors[SFLOW_COLLECTORS_MAX];
	bool has_agent;
	struct sflow_origin origin;
	uint64_t started_at;
	uint64_t sent, unsent; /* datagrams, once for each collector */
	struct sflow_datagram datagram;
};

/* `config` is borrowed. Before it changes, call exporter_close(). */
void exporter_init(struct exporter *exporter, const struct sflow_config *config);

/* Sends what is waiting, and closes the sockets. They open again when they are needed. */
void exporter_close(struct exporter *exporter);

/* Returns the datagram, with room for one more sample. */
struct sflow_datagram *exporter_reserve(struct exporter *exporter);

void exporter_flush(struct exporter *exporter);

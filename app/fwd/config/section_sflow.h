#pragma once

#include "config/endpoint.h"

enum {
	SFLOW_COLLECTORS_MAX = 8
};

struct sflow_config {
	bool is_on;
	struct endpoint collectors[SFLOW_COLLECTORS_MAX];
	unsigned collector_count; /* with none, samples serve only the top talkers */
	bool has_agent;           /* else it is the address that reaches the first collector */
	struct ip_address agent;
	uint32_t rate;
	uint32_t max_samples; /* a second, from each port */
	uint32_t interval;    /* seconds between an interface's counter samples; 0 for none */
};

extern const struct sflow_config sflow_defaults;

bool sflow_config_equal(const struct sflow_config *a, const struct sflow_config *b);

/*
 * Has the workers sample packets while anything wants that, and hands their samples to the sFlow
 * collectors and the top talkers. For the control thread. No call waits, or can fail after the
 * first.
 */
#pragma once

#include <jansson.h>

#include "config/config.h"
#include "fwd/mirror/mirror.h"
#include "fwd/worker/datapath.h"
#include "protocol/if_entry.h"

struct sampling;

/* Returns NULL with errno set. Destroy it once the workers have stopped; NULL is accepted. */
struct sampling *sampling_create(const struct config *config, struct datapath *datapath,
                                 const struct fib *fib, const struct mirror *mirror);
void sampling_destroy(struct sampling *sampling);

const struct sflow_config *sampling_config(const struct sampling *sampling);
void sampling_configure(struct sampling *sampling, const struct sflow_config *config);

/* It is readable when a worker's samples cannot wait for the control loop's next turn. */
int sampling_fd(const struct sampling *sampling);

/* At each turn of the control loop, with what the poll said of that descriptor. */
void sampling_work(struct sampling *sampling, bool is_readable);

/* Once a second. `entries` may be empty unless sampling_wants_counters(). */
bool sampling_wants_counters(const struct sampling *sampling);
void sampling_tick(struct sampling *sampling, const struct if_entries *entries);

/*
 * The answer to `fwdctl talkers`. If nothing is being sampled, that starts, and lasts for a minute
 * after the last call. Returns NULL until there is a second of samples.
 */
json_t *sampling_talkers(struct sampling *sampling, unsigned limit);

/* For the snapshot: `sampling`, and `talkers`. Each is JSON's null while it is off. */
json_t *sampling_json(const struct sampling *sampling);
json_t *sampling_dashboard_talkers(struct sampling *sampling);

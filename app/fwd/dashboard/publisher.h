/*
 * Hands snapshots of the counters from the control thread, which alone may take them, to the
 * threads that serve HTTP and telemetry. One is taken only when it is wanted, and is then shared
 * for a moment, so no number of clients can keep the control thread busy.
 */
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

#include <jansson.h>

struct publisher {
	int fd; /* readable while a snapshot is wanted */
	pthread_mutex_t lock;
	pthread_cond_t changed;
	json_t *snapshot;
	uint64_t published_at;
	uint64_t wanted_at; /* 0 unless a reader has asked since then */
	bool stopped;
};

int publisher_init(struct publisher *publisher);

/* For the control thread. publisher_put() takes over the snapshot, which may be NULL. */
bool publisher_is_wanted(struct publisher *publisher);
void publisher_put(struct publisher *publisher, json_t *snapshot);

/*
 * For any other thread. Returns a reference to a fresh snapshot, which must not be changed, or
 * NULL if the control thread has left a request unanswered for two seconds.
 */
json_t *publisher_get(struct publisher *publisher);

/* Turns all readers away. Once they have gone, the publisher may be destroyed. */
void publisher_stop(struct publisher *publisher);
void publisher_destroy(struct publisher *publisher);

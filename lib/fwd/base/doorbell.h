/*
 * Wakes one sleeping thread, at no cost in system calls while it is awake.
 *
 * The sleeper arms the bell, looks for work once more, and then polls `fd`. A ringer leaves its
 * work first. One of the two always sees the other.
 */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>

struct doorbell {
	_Alignas(64) atomic_bool armed;
	int fd;
};

int doorbell_init(struct doorbell *bell);
void doorbell_destroy(struct doorbell *bell);
void doorbell_ring(struct doorbell *bell);
void doorbell_arm(struct doorbell *bell);

/* `readable` is what the poll said of `fd`. */
void doorbell_disarm(struct doorbell *bell, bool readable);

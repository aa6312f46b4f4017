/* Adds up the packets that a window has lost, by cause, and tells which causes matter. */
#pragma once

#include "fwd/worker/window.h"

/* A cause is a reason, or this for the packets that found a receive ring full. */
#define LOSS_MISSED REASON_NONE

struct loss {
	enum reason cause;
	double packets;
	double weight;             /* how many more packets would get through without it */
	unsigned port, port_count; /* the port that has lost the most, and how many have lost any */
	bool matters;              /* on some port, it is more than a healthy router has */
};

struct losses {
	struct loss by_weight[REASONS]; /* the heaviest first */
	double offered, lost;           /* packets */
	const char *of_port[PORTS_MAX]; /* the name of its largest cause that matters, or NULL */
};

void losses_count(const struct window *window, struct losses *losses);

/* As counters have it: "missed", "tx_full". */
const char *loss_name(enum reason cause);

/* The word for programs, and what to do about it, which may be NULL. */
const char *loss_limit(enum reason cause);
const char *loss_cure(enum reason cause);

/* The class whose excess the cause is, or PUNT_CLASSES. */
enum punt_class loss_class(enum reason cause);

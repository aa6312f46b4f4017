/* Keeps each port and its twin alike: settings go from the twin to the port, and the link back. */
#pragma once

#include "router/router.h"

/* The mirror's is_twin and twin_changed. */
bool interface_is_twin(void *router, unsigned index, const struct link *link);
bool interface_follow_twin(void *router, unsigned index, const struct interface_view *view);

void interfaces_poll_links(struct router *router);

/* Brings an XDP port's steering up to date with its view. */
void interface_steer(struct router *router, unsigned index);

/* Keeps each port and its twin alike: settings go from the twin to the port, and the link back. */
#pragma once

#include "router/router.h"

/* The mirror's is_twin, twin_changed and interfaces_changed. */
bool interface_is_twin(void *router, unsigned index, const struct link *link);
bool interface_follow_twin(void *router, unsigned index, const struct interface_view *view);
void interface_follow_table(void *context, const struct interface_table *table);

void interface_poll_link(struct router *router, unsigned index);

/* The same for all ports. It also runs their drivers' timers, and gives them multicast groups. */
void interfaces_poll_links(struct router *router);

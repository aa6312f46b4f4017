/* Gives each port its twin at start, from an earlier fwd if one has left it, and lets go at exit.
 */
#pragma once

#include "router/router.h"

/* Opens the config's namespace, a socket in it, and the record. All need closing in any case. */
int twins_open_namespace(const struct config *config, struct netns *netns, struct netlink *netlink,
                         struct record *record, struct error *error);

/* Opens the namespace, creates or adopts the twins, and sets their sysctls. */
int twins_open(struct router *router, struct error *error);

/* Gives the twin of a DPDK port, which has been started, its MAC and MTU. */
int twins_bring_up(struct router *router, unsigned index, struct error *error);

/* Tells the record which twins exist now, so that an update finds them under any name. */
void twins_list_in_record(struct router *router);

/* Closes the ports too. With `undo`, all is left as it was before twins_open(). */
void twins_close(struct router *router, bool undo);

/* Whether a present or earlier port's interface, under whatever name, has fwd's XDP program. */
bool twins_find_dispatcher(const struct netns *netns, struct netlink *netlink,
                           const struct record_interface *interface, struct link *link);

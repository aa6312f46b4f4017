/*
 * The HTTP server: one thread, which never waits for a client. It also takes the history's sample
 * once a second, so that a page has its charts from the moment it opens.
 */
#pragma once

#include "config/config.h"
#include "dashboard/publisher.h"

/* Listens in the calling thread's namespace. Returns NULL on failure. */
struct server *server_start(const struct config *config, struct publisher *publisher,
                            struct error *error);

/* Hangs up on every client. Takes NULL too. */
void server_stop(struct server *server);

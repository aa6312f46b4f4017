/*
 * The services that the config names, as the control thread sees them.
 *
 *   worker: hook.c ─┬─▶ sockrx ─▶ reader.c, on its own thread ─▶ discard.c, echo.c, ...
 *                   └─▶ udp_discard.c, iperf3_udp.c
 *
 * Until the first service starts there is no TCP stack, and the workers have no hook to call.
 */
#pragma once

#include <jansson.h>

#include "config/config.h"
#include "fwd/worker/datapath.h"

struct services;

struct service_changes {
	unsigned added, changed, removed;
};

/*
 * Starts what `config` names. The ports have started, and their pools have room for
 * config_service_mbufs(). `*made` needs destroying even after a failure.
 */
int services_start(struct services **made, const struct config *config, struct datapath *datapath,
                   struct reclaim *reclaim, struct error *error);

/* Resets every connection, while the workers still run. Takes NULL, as does the next. */
void services_stop(struct services *services);

/* For when the workers have stopped, and the pools still exist. */
void services_destroy(struct services *services);

/*
 * Readies the services of `config`, of which it keeps nothing, out of clients' sight. A success
 * must be followed by a commit or a cancel; a failure has changed nothing.
 */
int services_prepare(struct services *services, const struct config *config, struct error *error);
struct service_changes services_pending(const struct services *services);

/* Names what of `wanted` cannot be in force, or is NULL. The first service fixes all of [tcp]. */
const char *services_tcp_needing_restart(const struct services *services,
                                         const struct tcp_config *wanted);

/*
 * A service whose settings are the same carries on. Any other loses its connections. It fails only
 * if memory has run out since the preparation; the next commit then opens the missing listeners.
 */
int services_commit(struct services *services, struct error *error);
void services_cancel(struct services *services);

/* The `services` and `tcp` of `fwdctl stats`, and `fwdctl sockets`. See docs/fwdctl.md. */
json_t *services_json(struct services *services);
json_t *services_tcp_json(struct services *services);

/* Lists up to `limit` sockets of the service `name`, or of all if that is NULL. */
json_t *services_sockets_json(struct services *services, const char *name, size_t limit,
                              struct error *error);

typedef void listener_visitor(const struct endpoint *endpoint, bool is_udp, void *context);

/* Takes NULL for `services`. */
void services_each_listener(const struct services *services, listener_visitor *visit,
                            void *context);

/* The name of the service that listens at `endpoint`, or NULL. */
const char *services_listener(const struct services *services, const struct endpoint *endpoint,
                              bool is_udp, const char *vrf);

/*
 * Puts the request that adds or deletes an entry into a batch. Each returns NULL, or the name of an
 * interface that does not exist, in which case nothing is requested.
 */
#pragma once

#include "apply/batch.h"
#include "provision/address.h"
#include "provision/neighbor.h"
#include "provision/route.h"

enum request_kind {
	REQUEST_ADD,
	REQUEST_REPLACE, /* for a route: add it, whatever its verb, in place of the one there */
	REQUEST_JOIN,    /* for a route: add it beside those that are there */
	REQUEST_DELETE,
};

const char *request_address(struct request_batch *batch, enum request_kind request,
                            const struct provision_address *address, uint32_t tag);
const char *request_neighbor(struct request_batch *batch, enum request_kind request,
                             const struct provision_neighbor *neighbor, uint32_t tag);
const char *request_route(struct request_batch *batch, enum request_kind request,
                          const struct provision_route *route, uint32_t tag);

/* Adds a route or neighbour again, as Linux dumped it. `flags` are NLM_F_*. */
void request_dumped(struct request_batch *batch, const struct nlmsghdr *dumped, uint16_t flags,
                    uint32_t tag);

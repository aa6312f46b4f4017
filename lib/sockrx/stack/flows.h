/*
 * The connection table, which is also how workers agree on who owns a flow.
 *
 * A bucket belongs to the first worker that claims it, for as long as it has connections, and only
 * the owner changes its list. So a connection nearly always lives where the NIC delivers it, and a
 * segment that lands elsewhere learns from one load where it should go.
 */
#pragma once

#include "sockrx/stack/connection.h"

struct bucket *flows_bucket(const struct sockrx *stack, const struct tcp_flow *flow);

/* Claims the bucket if it is free. Returns the index of the worker that owns it. */
unsigned flows_claim(struct bucket *bucket, const struct sockrx_worker *worker);
void flows_release_if_empty(struct bucket *bucket, const struct sockrx_worker *worker);

/* Whether some worker has the connection. For any thread; it never waits for that worker. */
bool flows_have(const struct sockrx *stack, const struct tcp_flow *flow);

/* For the bucket's owner. */
struct sockrx_socket *flows_find(const struct bucket *bucket, const struct tcp_flow *flow);
void flows_insert(struct bucket *bucket, struct sockrx_socket *socket);
void flows_remove(struct sockrx_socket *socket);

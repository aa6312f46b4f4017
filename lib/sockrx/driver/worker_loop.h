/* The steps that sockrx_input() and sockrx_poll() share. All are for the worker's own thread. */
#pragma once

#include "sockrx/stack/worker.h"

/* Takes the segment's mbuf to the worker that owns its flow. */
void worker_hand_off(struct sockrx_worker *worker, unsigned owner, struct segment *segment);
void worker_read_inbox(struct sockrx_worker *worker);
void worker_drop_inbox(struct sockrx_worker *worker);

/* Takes up to MBUF_BATCH packets through TCP. */
void worker_receive(struct sockrx_worker *worker, struct rte_mbuf **packets, unsigned count);

/* Calls tcp_flush for each dirty socket. */
void worker_flush_sockets(struct sockrx_worker *worker);

/* Ends every call into a worker: flushes the dirty sockets, sends the output and frees mbufs. */
void worker_finish(struct sockrx_worker *worker);

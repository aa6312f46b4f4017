/*
 * Bounds the HTTP clients in number and time. libmicrohttpd's own limits do not serve: its timeout
 * starts afresh with every byte, and when it is full, newcomers wait behind stalled clients.
 */
#pragma once

#include <stdint.h>

#include <microhttpd.h>

enum {
	CLIENTS_MAX = 64
};

/* Starts zeroed. */
struct http_clients {
	struct http_client {
		struct MHD_Connection *connection; /* NULL in a free slot */
		uint64_t since;                    /* it connected, or took its last answer */
	} slots[CLIENTS_MAX];
};

/* Callbacks for libmicrohttpd. When all slots are taken, the one who has waited longest goes. */
void clients_on_connection(void *clients, struct MHD_Connection *connection, void **socket_context,
                           enum MHD_ConnectionNotificationCode code);
void clients_on_answered(void *clients, struct MHD_Connection *connection, void **request,
                         enum MHD_RequestTerminationCode code);

/* Hangs up on all who have had ten seconds to ask and to take the answer. */
void clients_expire(struct http_clients *clients, uint64_t now);

/* The client side of protocol/control.h, for fwdctl and fwd-snmp. */
#pragma once

#include <jansson.h>

#include "fwd/base/error.h"

/* How long to wait for an answer, in seconds. */
enum client_timeout {
	TIMEOUT_SHORT = 2, /* for what is asked again anyway, or can be done without */
	TIMEOUT_USUAL = 10,
	TIMEOUT_TABLES = 600, /* for millions of routes to pass through Linux */
};

struct control_request {
	const char *command;
	json_t *arguments;           /* is taken over; may be NULL */
	enum client_timeout timeout; /* 0: the usual */
	int *stream;                 /* if set, receives the socket, for what follows a result */
};

/* Returns the result, or NULL with an error. */
json_t *client_try(const char *path, struct control_request request, struct error *error);

/* The client side of protocol/control.h. */
#pragma once

#include "command.h"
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

/* The same, but it prints the error. */
json_t *client_ask(const struct invocation *invocation, struct control_request request);

/* Asks, then prints the result as JSON or with `print`, which may be NULL. Returns the status. */
int client_show(const struct invocation *invocation, struct control_request request,
                void (*print)(json_t *result));

/* As json_string(), for a word as typed: one that is not UTF-8 becomes "?", for fwd to refuse. */
json_t *client_word(const char *word);

/* An object of the flags that were given, by their names. */
json_t *client_flags(const struct invocation *invocation);

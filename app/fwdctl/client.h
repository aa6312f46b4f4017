/* Asks fwd on behalf of a command. */
#pragma once

#include "command.h"
#include "protocol/request.h"

/* As client_try(), but it prints the error. */
json_t *client_ask(const struct invocation *invocation, struct control_request request);

/* Asks, then prints the result as JSON or with `print`, which may be NULL. Returns the status. */
int client_show(const struct invocation *invocation, struct control_request request,
                void (*print)(json_t *result));

/* As json_string(), for a word as typed: one that is not UTF-8 becomes "?", for fwd to refuse. */
json_t *client_word(const char *word);

/* An object of the flags that were given, by their names. */
json_t *client_flags(const struct invocation *invocation);

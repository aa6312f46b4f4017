#pragma once

#include <jansson.h>

/* Asks the fwd at `path`, and returns its result. On failure, says why and returns NULL. */
json_t *client_ask(const char *path, const json_t *request, int patience_seconds);

#pragma once

#include <jansson.h>

#include "fwd/base/error.h"

/* Compiles the words of a tcpdump filter into the form that fwd takes, or returns NULL. */
json_t *filter_compile(char *const *words, struct error *error);

/* What the control socket can be asked. */
#pragma once

#include <jansson.h>

#include "router.h"

/* A control_handler whose context is the router. */
json_t *commands_run(void *context, const char *name, json_t *arguments, struct error *error);

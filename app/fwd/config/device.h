/* The value of a port's `device` key. */
#pragma once

#include "config/config.h"

/* Sets the port's `device`, its kind and, for an XDP port, its `interface`. */
int device_parse(const char *text, struct port_config *port, struct error *error);

/* Whether two parsed values name one device, whatever their arguments. */
bool device_same(const char *a, const char *b);

#pragma once

#include <stdio.h>

#include <jansson.h>

/* Writes a snapshot for Prometheus. docs/dashboard.md lists the metrics. */
void metrics_write(const json_t *snapshot, FILE *out);

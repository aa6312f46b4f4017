/* Prometheus's text format, version 0.0.4. */
#pragma once

#include <stdio.h>

#include <jansson.h>

/* Ends at the first without a name. Values may be any text. */
struct labels {
	struct label {
		const char *name, *value;
	} each[8];
};

struct labels labels_with(struct labels labels, const char *name, const char *value);

/* Goes before the samples of a metric, which must stand together. */
void exposition_begin(FILE *out, const char *name, const char *type, const char *help);

/* Writes a number, or a boolean as 0 or 1. Anything else, NULL too, gives no sample. */
void exposition_json(FILE *out, const char *name, struct labels labels, const json_t *value);
void exposition_integer(FILE *out, const char *name, struct labels labels, json_int_t value);
void exposition_real(FILE *out, const char *name, struct labels labels, double value);

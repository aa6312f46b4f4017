/* Loads configs from a scratch directory, which is the working directory during a test. */
#pragma once

#include <criterion/criterion.h>

#include "config/config.h"

/* Eight lines. */
#define TWO_PORTS \
	"[port em0]\ndevice = 03:00.0\naddress = 198.18.0.1/24\naddress = 2001:db8::1/64\n" \
	"[port em1]\ndevice = 03:00.1\naddress = 198.18.1.1/24\naddress = 2001:db8:1::1/64\n"
#define WITH_ROUTE_FILE TWO_PORTS "[routes]\nfile = routes.txt\n"

#define COUNT(array) (sizeof(array) / sizeof(*(array)))

/* A text that must be refused, how its error starts, and words that the error must hold. */
struct refusal {
	const char *text, *location, *words;
};

void enter_scratch(void);
void leave_scratch(void);

void write_bytes(const char *path, const void *bytes, size_t size);
void write_text(const char *path, const char *text);

/* Loads fwd.conf as it is, with the flags in a string. */
int try_load(struct config *config, const char *flags, struct error *error);

/* These write fwd.conf, or routes.txt beside WITH_ROUTE_FILE, and assert that it loads. */
void load(struct config *config, const char *text);
void load_routes(struct config *config, const char *routes);

/* Expects fwd.conf, as it is, to be refused. */
void expect_refusal(const char *location, const char *words);

/* The command line: fwd [EAL options --] [flags]. */
#pragma once

#include <stdbool.h>
#include <stdio.h>

#include "fwd/base/error.h"

#define OPTIONS_DEFAULT_CONFIG "/etc/fwd/fwd.conf"

enum {
	OVERRIDES_MAX = 32,
};

/* A flag that stands for a key of the config file. config_load() checks its value. */
struct override {
	const char *flag, *section, *key, *value;
};

/* Its strings point into argv. */
struct options {
	int eal_argc;
	char **eal_argv; /* the words before `--`, without argv[0] */
	const char *config_path;
	bool check, doctor, print_netns, make_netns, make_twins, remove_twins, help, version;
	double stats_period; /* seconds; 0 is off */
	struct override overrides[OVERRIDES_MAX];
	unsigned override_count;
};

int options_parse(struct options *options, int argc, char **argv, struct error *error);
void options_print_help(FILE *out);

/* Whether any of the named EAL options was given, in any of getopt's spellings. Ends with NULL. */
bool options_have_eal(const struct options *options, ...) __attribute__((sentinel));

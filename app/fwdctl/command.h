/* A command describes itself once, and that serves the parser, the help and shell completion. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

enum {
	EXIT_USAGE = 2,
	FLAGS_MAX = 16, /* of one command */
};

struct command_flag {
	const char *name;
	char letter;       /* or 0 */
	const char *value; /* what the help calls it, such as PORT; NULL if it takes none */
	const char *help;
};

/* A parsed command line. Its strings point into argv. */
struct invocation {
	const struct subcommand *command;
	const char *socket;
	bool json;
	const char *values[FLAGS_MAX]; /* by the command's flags; "" for one that takes none */
	char **words;                  /* the rest, ending with NULL */
};

struct subcommand {
	const char *name;  /* one word, or two */
	const char *words; /* for the help; NULL if it takes none */
	int words_min, words_max;
	const char *summary;                      /* NULL hides the command */
	struct command_flag flags[FLAGS_MAX + 1]; /* end with a nameless one */
	const char *choices;                      /* words to complete, between spaces */
	const char *example;

	/* Returns the exit status. */
	int (*run)(const struct invocation *invocation);
};

extern const struct subcommand capture_command, complete_command, firewall_command, flows_command,
	help_command, mark_command, neighbors_command, netstat_command, optics_command,
	ports_command, reload_command, route_get_command, routes_command, set_command,
	sockets_command, stats_command, sync_command, talkers_command, top_command, verify_command,
	xstats_command;

/* Ends with NULL. */
extern const struct subcommand *const commands[];

/* The flags that every command takes. They end with a nameless one. */
extern const struct command_flag common_flags[];
enum {
	FLAG_SOCKET,
	FLAG_JSON,
	FLAG_HELP,
	FLAG_VERSION,
	COMMON_FLAGS
};

/* The command that `words` begin with, and in `used` how many its name takes; or NULL. */
const struct subcommand *command_find(char *const *words, int *used);

/* For all commands, if it is NULL. */
void command_print_help(const struct subcommand *command);

/* These print "fwdctl: " and the message on standard error, and return the exit status. */
int fail(const char *format, ...) __attribute__((format(printf, 1, 2)));
int fail_usage(const struct subcommand *command, const char *format, ...)
	__attribute__((format(printf, 2, 3)));

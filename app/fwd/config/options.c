/* Parses flags by hand: getopt_long() would take EAL's abbreviations, and shares EAL's state. */
#include "config/options.h"

#include <errno.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "syntax/suggest.h"

enum action {
	CONFIG,
	CHECK,
	DOCTOR,
	PRINT_NETNS,
	MAKE_NETNS,
	MAKE_TWINS,
	REMOVE_TWINS,
	OVERRIDE,
	STATS_PERIOD,
	HELP,
	VERSION,
};

static const struct flag {
	const char *name, *argument;
	enum action action;
	const char *section, *key, *help;
} flags[] = {
	{"--config", "FILE", CONFIG, .help = "the config file (" OPTIONS_DEFAULT_CONFIG ")"},
	{"--check", NULL, CHECK, .help = "check the config and route files, then exit"},
	{"--doctor", NULL, DOCTOR, .help = "also check binding, hugepages and CPUs, then exit"},
	{"--print-netns", NULL, PRINT_NETNS, .help = "print the config's netns, if any, and exit"},
	{"--make-netns", NULL, MAKE_NETNS,
         .help = "create the config's netns if missing, then exit"},
	{"--make-twins", NULL, MAKE_TWINS,
         .help = "also create the twins, without carrier, then exit"},
	{"--remove-twins", NULL, REMOVE_TWINS,
         .help = "delete fwd's twins, XDP programs and routes, then exit"},
	{"--cpus", "LIST", OVERRIDE, "fwd", "cpus", "run a worker on each, as in 1,4-7"},
	{"--socket", "PATH", OVERRIDE, "fwd", "socket", "the control socket, for fwdctl"},
	{"--variant", "NAME", OVERRIDE, "fwd", "variant", "auto, scalar, baseline or avx2"},
	{"--burst", "N", OVERRIDE, "poll", "burst", "the most packets handled at once"},
	{"--hz", "N", OVERRIDE, "poll", "hz",
         "visits to each queue a second; 0 polls continuously"},
	{"--quota", "N", OVERRIDE, "poll", "quota", "the most packets taken in a visit"},
	{"--idle", "MODE", OVERRIDE, "poll", "idle", "sleep or spin in spare time"},
	{"--rxq", "N", OVERRIDE, "port", "rx_queues", "receive queues of every port"},
	{"--rxd", "N", OVERRIDE, "port", "rx_descriptors", "descriptors of every receive queue"},
	{"--txd", "N", OVERRIDE, "port", "tx_descriptors", "descriptors of every transmit queue"},
	{"--stats-period", "S", STATS_PERIOD, .help = "print statistics every S seconds"},
	{"--help", NULL, HELP, .help = "print this and exit"},
	{"--version", NULL, VERSION, .help = "print the version and exit"},
	{0},
};

_Static_assert(sizeof(flags) / sizeof(*flags) <= OVERRIDES_MAX, "every flag can be given");

void options_print_help(FILE *out)
{
	fputs("Usage: fwd [EAL options --] [flags]\n\n"
	      "Routes IPv4 and IPv6 between DPDK ports. Flags override the config file.\n"
	      "EAL options are not needed: fwd derives them from the file.\n\n",
	      out);
	for (const struct flag *flag = flags; flag->name != NULL; flag++)
		fprintf(out, "  %s %-*s%s\n", flag->name, 18 - (int)strlen(flag->name),
		        flag->argument != NULL ? flag->argument : "", flag->help);
}

static const struct flag *find_flag(const char *word)
{
	size_t length = strcspn(word, "=");

	if (strcmp(word, "-h") == 0)
		return find_flag("--help");
	for (const struct flag *flag = flags; flag->name != NULL; flag++) {
		if (strlen(flag->name) == length && strncmp(word, flag->name, length) == 0)
			return flag;
	}
	return NULL;
}

static int refuse_word(const char *word, struct error *error)
{
	char name[65];
	struct suggestion suggestion = {.word = name};

	snprintf(name, sizeof(name), "%.*s", (int)strcspn(word, "="), word);
	if (word[0] != '-')
		return error_set(error, EINVAL,
		                 "unexpected argument `%.200s`\n"
		                 "  a config file is given as: --config FILE",
		                 word);
	for (const struct flag *flag = flags; flag->name != NULL; flag++)
		suggestion_offer(&suggestion, flag->name);
	if (suggestion.best != NULL)
		return error_set(error, EINVAL, "unknown flag %s%s", name,
		                 suggestion_cure(&suggestion));
	return error_set(error, EINVAL,
	                 "unknown flag %s\n"
	                 "  EAL options go before `--`, as in: fwd %s ... -- --config FILE\n"
	                 "  fwd --help lists fwd's own flags",
	                 name, name);
}

static int set_stats_period(struct options *options, const char *value, struct error *error)
{
	char *end;
	double period = strtod(value, &end);

	if (end == value || (*end != '\0' && strcmp(end, "s") != 0) ||
	    !(period == 0 || (period >= 0.01 && period <= 86400)))
		return error_set(
			error, EINVAL,
			"--stats-period must be 0, or from 0.01 to 86400 seconds, not `%.64s`",
			value);
	options->stats_period = period;
	return 0;
}

/* The last of a repeated flag counts, so that a wrapper's flags can be overridden. */
static void add_override(struct options *options, const struct flag *flag, const char *value)
{
	unsigned i = 0;

	while (i < options->override_count && options->overrides[i].flag != flag->name)
		i++;
	options->overrides[i] = (struct override){flag->name, flag->section, flag->key, value};
	options->override_count += i == options->override_count;
}

static int act(struct options *options, const struct flag *flag, const char *value,
               struct error *error)
{
	if (flag->argument != NULL && *value == '\0')
		return error_set(error, EINVAL, "%s needs a value\n  write: %s %s", flag->name,
		                 flag->name, flag->argument);
	switch (flag->action) {
	case CONFIG:
		options->config_path = value;
		break;
	case CHECK:
		options->check = true;
		break;
	case DOCTOR:
		options->doctor = true;
		break;
	case PRINT_NETNS:
		options->print_netns = true;
		break;
	case MAKE_TWINS:
		options->make_twins = true;
		break;
	case MAKE_NETNS:
		options->make_netns = true;
		break;
	case REMOVE_TWINS:
		options->remove_twins = true;
		break;
	case OVERRIDE:
		add_override(options, flag, value);
		break;
	case STATS_PERIOD:
		return set_stats_period(options, value, error);
	case HELP:
		options->help = true;
		break;
	case VERSION:
		options->version = true;
		break;
	}
	return 0;
}

/* Returns the index of the first word that is fwd's own, or -EINVAL. */
static int take_eal_words(struct options *options, int argc, char **argv, struct error *error)
{
	int dashes = 1;

	while (dashes < argc && strcmp(argv[dashes], "--") != 0)
		dashes++;
	if (dashes >= argc)
		return 1;
	for (int i = 1; i < dashes; i++) {
		if (find_flag(argv[i]) != NULL)
			return error_set(
				error, EINVAL,
				"%.64s is fwd's own flag, but stands among the EAL options\n"
				"  move it after the `--`",
				argv[i]);
	}
	options->eal_argc = dashes - 1;
	return dashes + 1;
}

int options_parse(struct options *options, int argc, char **argv, struct error *error)
{
	int next;

	*options = (struct options){.eal_argv = argv + 1, .config_path = OPTIONS_DEFAULT_CONFIG};
	next = take_eal_words(options, argc, argv, error);
	if (next < 0)
		return next;
	while (next < argc) {
		const char *word = argv[next++], *equals = strchr(word, '='), *value = "";
		const struct flag *flag = find_flag(word);
		int result;

		if (flag == NULL)
			return refuse_word(word, error);
		if (equals != NULL && flag->argument == NULL)
			return error_set(error, EINVAL, "%s takes no value", flag->name);
		if (equals != NULL)
			value = equals + 1;
		else if (flag->argument != NULL && next < argc && find_flag(argv[next]) == NULL)
			value = argv[next++];
		result = act(options, flag, value, error);
		if (result != 0)
			return result;
	}
	if (options->remove_twins && (options->check || options->doctor || options->make_netns))
		return error_set(error, EINVAL,
		                 "--remove-twins cannot go with --check, --doctor or --make-netns\n"
		                 "  run one after the other");
	if ((options->make_twins || options->print_netns) &&
	    options->check + options->doctor + options->print_netns + options->make_netns +
	                    options->make_twins + options->remove_twins >
	            1)
		return error_set(error, EINVAL,
		                 "%s cannot go with another flag that makes fwd exit\n"
		                 "  run one after the other",
		                 options->make_twins ? "--make-twins" : "--print-netns");
	return 0;
}

bool options_have_eal(const struct options *options, ...)
{
	bool found = false;
	const char *name;
	va_list names;

	va_start(names, options);
	while ((name = va_arg(names, const char *)) != NULL) {
		for (int i = 0; i < options->eal_argc; i++)
			found |= strncmp(options->eal_argv[i], name, strlen(name)) == 0;
	}
	va_end(names);
	return found;
}

#include <getopt.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

#include "client.h"
#include "control_protocol.h"
#include "print_stats.h"

enum {
	EXIT_USAGE = 2
};

static const struct command {
	const char *name;
	const char *arguments; /* for the help; "" if it takes none */
	const char *summary;
	void (*print)(json_t *result); /* NULL: success is silent */
	int patience_seconds;
} commands[] = {
	{"stats", "", "show counters, reasons, load, and what limits forwarding", print_stats, 10},
	{"set", "[KEY VALUE]...", "change burst, hz, quota or idle, and show them all",
         print_polling, 10},
	{"sync", "", "wait until fwd has applied every change that Linux has announced", NULL, 120},
};

enum {
	COMMANDS = sizeof(commands) / sizeof(*commands)
};

static void print_help(void)
{
	puts("usage: fwdctl [--socket PATH] [--json] COMMAND\n");
	for (size_t i = 0; i < COMMANDS; i++)
		printf("  %-5s %-15s %s\n", commands[i].name, commands[i].arguments,
		       commands[i].summary);
	puts("\n  --socket PATH         fwd's control socket (default " CONTROL_DEFAULT_SOCKET ")\n"
	     "  --json                print the answer as JSON\n"
	     "  --help, --version");
}

static int refuse(const char *cause, const char *word)
{
	if (cause != NULL)
		fprintf(stderr, "fwdctl: %s%s\n", cause, word);
	fputs("  fwdctl --help lists the commands and options\n", stderr);
	return EXIT_USAGE;
}

/* KEY=VALUE counts as two words, and a lone = as none, so a line of the config file will do. */
static json_t *make_request(const struct command *command, char **words)
{
	json_t *arguments = json_array();

	for (; *words != NULL; words++) {
		for (char *rest = *words, *word; (word = strtok_r(rest, "= ", &rest)) != NULL;) {
			json_t *text = json_string(word);

			json_array_append_new(arguments, text != NULL ? text : json_string("?"));
		}
	}
	return json_pack("{s:s, s:o}", "command", command->name, "arguments", arguments);
}

static int run(const struct command *command, char **words, const char *path, bool as_json)
{
	json_t *request = make_request(command, words), *result;

	signal(SIGPIPE, SIG_IGN);
	result = client_ask(path, request, command->patience_seconds);
	json_decref(request);
	signal(SIGPIPE, SIG_DFL);
	if (result == NULL)
		return EXIT_FAILURE;
	if (as_json) {
		json_dumpf(result, stdout, JSON_INDENT(2) | JSON_REAL_PRECISION(13));
		putchar('\n');
	} else if (command->print != NULL) {
		command->print(result);
	}
	json_decref(result);
	if (fflush(stdout) == 0 && !ferror(stdout))
		return EXIT_SUCCESS;
	perror("fwdctl: cannot write the answer");
	return EXIT_FAILURE;
}

int main(int argc, char **argv)
{
	static const struct option options[] = {
		{"socket", required_argument, NULL, 's'},
		{"json", no_argument, NULL, 'j'},
		{"help", no_argument, NULL, 'h'},
		{"version", no_argument, NULL, 'V'},
		{0},
	};
	const char *path = CONTROL_DEFAULT_SOCKET;
	bool as_json = false;
	int option;

	while ((option = getopt_long(argc, argv, "h", options, NULL)) != -1) {
		switch (option) {
		case 's':
			path = optarg;
			break;
		case 'j':
			as_json = true;
			break;
		case 'h':
			print_help();
			return EXIT_SUCCESS;
		case 'V':
			puts("fwdctl " FWD_VERSION);
			return EXIT_SUCCESS;
		default:
			return refuse(NULL, NULL);
		}
	}
	if (optind == argc)
		return refuse("a command is needed, such as ", commands[0].name);
	for (size_t i = 0; i < COMMANDS; i++) {
		if (strcmp(argv[optind], commands[i].name) != 0)
			continue;
		if (optind + 1 < argc && commands[i].arguments[0] == '\0')
			return refuse("unexpected word: ", argv[optind + 1]);
		return run(&commands[i], &argv[optind + 1], path, as_json);
	}
	return refuse("unknown command: ", argv[optind]);
}

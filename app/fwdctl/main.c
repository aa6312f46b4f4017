#include <fcntl.h>
#include <getopt.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "command.h"
#include "protocol/control.h"
#include "syntax/suggest.h"

enum {
	/* getopt_long() gives a flag's letter, or this plus its index. */
	FIRST_INDEX = 256,
	ALL_FLAGS = FLAGS_MAX + COMMON_FLAGS,
};

/* A command's own flags come first, so that its letters win. */
struct parser {
	const struct command_flag *flags[ALL_FLAGS];
	const char **values[ALL_FLAGS];
	struct option options[ALL_FLAGS + 1];
	char letters[2 * ALL_FLAGS + 3];
	int count;
};

static void offer_flags(struct parser *parser, const struct command_flag *flags,
                        const char **values)
{
	for (; flags->name != NULL; flags++, values++) {
		int index = parser->count++;
		char *end = strchr(parser->letters, '\0');

		parser->flags[index] = flags;
		parser->values[index] = values;
		parser->options[index] = (struct option){flags->name, flags->value != NULL, NULL,
		                                         FIRST_INDEX + index};
		end[0] = flags->letter;
		end[1] = flags->letter != 0 && flags->value != NULL ? ':' : '\0';
	}
}

static int index_of(const struct parser *parser, int option)
{
	for (int index = 0; index < parser->count; index++) {
		if (option == FIRST_INDEX + index || option == parser->flags[index]->letter)
			return index;
	}
	return -1;
}

/* Leaves the other words from argv[optind] on. */
static int parse_flags(struct parser *parser, const struct subcommand *command, int argc,
                       char **argv)
{
	int option;

	optind = opterr = 0;
	while ((option = getopt_long(argc, argv, parser->letters, parser->options, NULL)) != -1) {
		int index = index_of(parser, option);
		const struct command_flag *flag;

		if (option == ':')
			return fail_usage(command, "%s needs a value", argv[optind - 1]);
		if (index < 0 && optopt > 0 && optopt < FIRST_INDEX)
			return fail_usage(command, "unknown flag: -%c", optopt);
		if (index < 0)
			return fail_usage(command, "unknown flag: %s", argv[optind - 1]);
		flag = parser->flags[index];
		if (flag->value != NULL && *parser->values[index] != NULL &&
		    flag != &common_flags[FLAG_SOCKET])
			return fail_usage(command, "--%s is given twice", flag->name);
		*parser->values[index] = flag->value != NULL ? optarg : "";
	}
	return 0;
}

static int refuse_command(const char *word)
{
	struct suggestion suggestion = {.word = word};

	for (const struct subcommand *const *command = commands; *command != NULL; command++) {
		const char *name = (*command)->name;

		if (strncmp(name, word, strlen(word)) == 0 && name[strlen(word)] == ' ')
			return fail_usage(*command, "`%s` is half of the command `%s`", word, name);
		if ((*command)->summary != NULL)
			suggestion_offer(&suggestion, name);
	}
	return fail_usage(NULL, "unknown command: %s%s", word,
	                  suggestion.best != NULL ? suggestion_cure(&suggestion) : "");
}

static int parse(struct invocation *invocation, const char **common, int argc, char **argv)
{
	struct parser before = {.letters = "+:"}, after = {.letters = ":"};
	int used, status;

	offer_flags(&before, common_flags, common);
	status = parse_flags(&before, NULL, argc, argv);
	if (status != 0 || optind == argc)
		return status;
	invocation->command = command_find(&argv[optind], &used);
	if (invocation->command == NULL)
		return refuse_command(argv[optind]);
	/* The command's last word now stands for the program's name. */
	argc -= optind + used - 1;
	argv += optind + used - 1;
	offer_flags(&after, invocation->command->flags, invocation->values);
	offer_flags(&after, common_flags, common);
	status = parse_flags(&after, invocation->command, argc, argv);
	invocation->words = &argv[optind];
	return status;
}

static int run(const struct invocation *invocation)
{
	const struct subcommand *command = invocation->command;
	int count = 0;

	if (command == NULL)
		return fail_usage(NULL, "a command is needed, such as stats");
	while (invocation->words[count] != NULL)
		count++;
	if (count > command->words_max)
		return fail_usage(command, "unexpected word: %s",
		                  invocation->words[command->words_max]);
	if (count < command->words_min)
		return fail_usage(command, "%s needs %s", command->name, command->words);
	return command->run(invocation);
}

/*
 * Puts a descriptor that refuses writes in the place of each closed standard stream. The control
 * socket would otherwise take that number, and swallow what is printed.
 */
static void fill_closed_streams(void)
{
	int fd;

	do
		fd = open("/dev/null", O_RDONLY);
	while (fd >= 0 && fd <= STDERR_FILENO);
	if (fd >= 0)
		close(fd);
}

int main(int argc, char **argv)
{
	const char *common[COMMON_FLAGS] = {0};
	struct invocation invocation = {0};
	int status = parse(&invocation, common, argc, argv);

	if (status != 0)
		return status;
	fill_closed_streams();
	invocation.socket = common[FLAG_SOCKET] ?: getenv("FWD_SOCKET") ?: CONTROL_DEFAULT_SOCKET;
	invocation.json = common[FLAG_JSON] != NULL;
	if (common[FLAG_HELP] != NULL)
		command_print_help(invocation.command);
	else if (common[FLAG_VERSION] != NULL)
		puts("fwdctl " FWD_VERSION);
	else
		status = run(&invocation);
	/* Close it too: some file systems report a failed write only then. */
	if (fflush(stdout) == 0 && !ferror(stdout) && close(STDOUT_FILENO) == 0)
		return status;
	return fail("cannot write the answer: %m");
}

#include <stdio.h>
#include <string.h>

#include "command.h"

static bool has_letter(const struct subcommand *command, char letter)
{
	for (const struct command_flag *flag = command->flags; flag->name != NULL; flag++) {
		if (flag->letter == letter)
			return true;
	}
	return false;
}

/* `rival` is a command whose own flags may have taken their letters. */
static void print_flags(const struct command_flag *flags, const struct subcommand *rival)
{
	putchar('\n');
	for (const struct command_flag *flag = flags; flag->name != NULL; flag++) {
		char letter[] = {'-', flag->letter, ',', '\0'}, name[64];
		bool keeps_letter =
			flag->letter != 0 && (rival == NULL || !has_letter(rival, flag->letter));

		snprintf(name, sizeof(name), "--%s %s", flag->name, flag->value ?: "");
		printf("  %3s %-21s %s\n", keeps_letter ? letter : "", name, flag->help);
	}
}

static void print_commands(void)
{
	puts("usage: fwdctl [--socket PATH] [--json] COMMAND\n");
	for (const struct subcommand *const *command = commands; *command != NULL; command++) {
		char name[64];

		snprintf(name, sizeof(name), "%s %s", (*command)->name, (*command)->words ?: "");
		if ((*command)->summary != NULL)
			printf("  %-25s %s\n", name, (*command)->summary);
	}
	print_flags(common_flags, NULL);
	puts("\nfwdctl COMMAND --help gives a command's flags, and `man fwdctl` the rest.");
}

void command_print_help(const struct subcommand *command)
{
	if (command == NULL || command->summary == NULL) {
		print_commands();
		return;
	}
	printf("usage: fwdctl %s [FLAG]...%s%s\n  %s\n", command->name,
	       command->words != NULL ? " " : "", command->words ?: "", command->summary);
	if (command->flags[0].name != NULL)
		print_flags(command->flags, NULL);
	print_flags(common_flags, command);
	if (command->example != NULL)
		printf("\nexample: fwdctl %s %s\n", command->name, command->example);
}

static int run(const struct invocation *invocation)
{
	int used;
	const struct subcommand *command = command_find(invocation->words, &used);

	if (command == NULL && invocation->words[0] != NULL)
		return fail_usage(NULL, "unknown command: %s", invocation->words[0]);
	command_print_help(command);
	return EXIT_SUCCESS;
}

const struct subcommand help_command = {
	.name = "help",
	.words = "[COMMAND]",
	.words_max = 2,
	.summary = "tell what a command takes",
	.run = run,
};

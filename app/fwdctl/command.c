#include "command.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "protocol/control.h"

const struct subcommand *const commands[] = {
	&top_command,      &netstat_command,
	&talkers_command,  &stats_command,
	&mark_command,     &ports_command,
	&xstats_command,   &optics_command,
	&routes_command,   &neighbors_command,
	&firewall_command, &flows_command,
	&sockets_command,  &route_get_command,
	&capture_command,  &set_command,
	&reload_command,   &sync_command,
	&verify_command,   &help_command,
	&complete_command, NULL,
};

const struct command_flag common_flags[] = {
	[FLAG_SOCKET] = {"socket", 0, "PATH",
                         "fwd's control socket (default: $FWD_SOCKET, or " CONTROL_DEFAULT_SOCKET
                         ")"},
	[FLAG_JSON] = {"json", 0, NULL, "print JSON"},
	[FLAG_HELP] = {"help", 'h', NULL, "print the help"},
	[FLAG_VERSION] = {"version", 0, NULL, "print the version"},
	{0},
};

const struct subcommand *command_find(char *const *words, int *used)
{
	for (const struct subcommand *const *command = commands; *command != NULL; command++) {
		const char *name = (*command)->name, *space = strchrnul(name, ' ');
		size_t length = space - name;

		*used = *space == '\0' ? 1 : 2;
		if (words[0] != NULL && strlen(words[0]) == length &&
		    strncmp(words[0], name, length) == 0 &&
		    (*used == 1 || (words[1] != NULL && strcmp(words[1], space + 1) == 0)))
			return *command;
	}
	return NULL;
}

static void complain(const char *format, va_list arguments)
{
	fflush(stdout);
	fputs("fwdctl: ", stderr);
	vfprintf(stderr, format, arguments);
	fputc('\n', stderr);
}

int fail(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	complain(format, arguments);
	va_end(arguments);
	return EXIT_FAILURE;
}

int fail_usage(const struct subcommand *command, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	complain(format, arguments);
	va_end(arguments);
	if (command == NULL)
		fputs("  fwdctl --help lists the commands\n", stderr);
	else
		fprintf(stderr, "  fwdctl %s --help tells what it takes\n", command->name);
	return EXIT_USAGE;
}

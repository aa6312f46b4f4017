/*
 * For the scripts in completion/. Given the words typed so far, it prints what the last one could
 * become. It exits with COMPLETE_FILE where the shell should offer its own file names.
 */
#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "answer.h"
#include "client.h"

enum {
	COMPLETE_FILE = 3
};

struct line {
	const char *socket;
	const struct subcommand *command;
	const struct command_flag *awaiting; /* the flag whose value comes next */
	char *unmatched;                     /* the last word, if it begins a command of two */
	bool wants_command;                  /* so far, or after `help` */
};

/* What stands before the last comma of a list is kept. */
static void offer(const char *typed, const char *candidate, size_t length)
{
	const char *comma = strrchr(typed, ','), *item = comma != NULL ? comma + 1 : typed;

	if (strlen(item) <= length && strncmp(item, candidate, strlen(item)) == 0)
		printf("%.*s%.*s\n", (int)(item - typed), typed, (int)length, candidate);
}

static void offer_each(const char *typed, const char *choices)
{
	while (choices != NULL && *choices != '\0') {
		size_t length = strcspn(choices, " ");

		offer(typed, choices, length);
		choices += length + (choices[length] == ' ');
	}
}

static void offer_keys(const char *typed, json_t *object)
{
	const char *key;
	json_t *value;

	json_object_foreach(object, key, value) {
		offer_each(typed, key);
	}
}

static void offer_names(const char *typed, json_t *array)
{
	json_t *item;
	size_t index;

	json_array_foreach(array, index, item) {
		offer(typed, text(item, "name"), strlen(text(item, "name")));
	}
}

/* `key` is family, table or chain. Only the first page is asked for, so that a key press is quick.
 */
static void offer_from_firewall(const struct line *line, const char *typed, const char *key)
{
	struct control_request request = {.command = "firewall",
	                                  .arguments = json_pack("{s:s}", "from", "0"),
	                                  .timeout = TIMEOUT_SHORT};
	struct error error;
	json_t *page = client_try(line->socket, request, &error), *names = json_object(), *entry;
	size_t index;

	json_array_foreach(json_object_get(page, "entries"), index, entry) {
		json_object_set_new(names, text(entry, key), json_null());
	}
	offer_keys(typed, names);
	json_decref(names);
	json_decref(page);
}

/* `kind` is what the help calls the value. */
static int offer_values(const struct line *line, const char *kind, const char *typed)
{
	struct control_request request = {.command = "stats", .timeout = TIMEOUT_SHORT};
	struct error error;
	json_t *stats;

	if (strcmp(kind, "PATH") == 0 || strcmp(kind, "FILE") == 0)
		return COMPLETE_FILE;
	if (strcmp(kind, "FAMILY") == 0 || strcmp(kind, "TABLE") == 0 ||
	    strcmp(kind, "CHAIN") == 0) {
		offer_from_firewall(line, typed, line->awaiting->name);
		return EXIT_SUCCESS;
	}
	if (strcmp(kind, "PROTOCOL") == 0)
		offer_each(typed, "tcp udp icmp");
	if (strcmp(kind, "FLAGS") == 0)
		offer_each(typed, "fin syn rst psh ack urg ecn cwr none");
	stats = client_try(line->socket, request, &error);
	if (strstr(kind, "PORT") == kind)
		offer_names(typed, json_object_get(stats, "ports"));
	if (strcmp(kind, "SERVICE") == 0)
		offer_names(typed, json_object_get(stats, "services"));
	if (strcmp(kind, "REASONS") == 0) {
		offer_keys(typed, json_object_get(json_object_get(stats, "totals"), "punts"));
		offer_keys(typed, json_object_get(json_object_get(stats, "totals"), "drops"));
	}
	json_decref(stats);
	return EXIT_SUCCESS;
}

static void offer_flags(const char *typed, const struct command_flag *flags)
{
	for (; flags->name != NULL; flags++) {
		char name[64];

		snprintf(name, sizeof(name), "--%s", flags->name);
		offer_each(typed, name);
	}
}

static void offer_commands(const struct line *line, const char *typed)
{
	for (const struct subcommand *const *command = commands; *command != NULL; command++) {
		const char *name = (*command)->name;
		size_t length = strcspn(name, " ");

		if ((*command)->summary == NULL)
			continue;
		if (line->unmatched == NULL)
			offer(typed, name, length);
		else if (strncmp(name, line->unmatched, length) == 0 && name[length] == ' ')
			offer_each(typed, name + length + 1);
	}
}

static const struct command_flag *find_flag(const struct command_flag *flags, const char *word)
{
	for (; flags->name != NULL; flags++) {
		if (word[1] == '-' ? strcmp(word + 2, flags->name) == 0
		                   : word[1] != '\0' && word[1] == flags->letter && word[2] == '\0')
			return flags;
	}
	return NULL;
}

static void read_flag(struct line *line, const char *word)
{
	const struct command_flag *flag =
		line->command != NULL ? find_flag(line->command->flags, word) : NULL;

	flag = flag ?: find_flag(common_flags, word);
	line->awaiting = flag != NULL && flag->value != NULL ? flag : NULL;
	if (strncmp(word, "--socket=", strlen("--socket=")) == 0)
		line->socket = strchr(word, '=') + 1;
}

static void read_word(struct line *line, char *word)
{
	char *name[] = {line->unmatched, word, NULL};
	int used;

	if (line->awaiting != NULL) {
		/* bash splits --flag=value in three. */
		if (strcmp(word, "=") == 0)
			return;
		if (line->awaiting == &common_flags[FLAG_SOCKET])
			line->socket = word;
		line->awaiting = NULL;
	} else if (word[0] == '-') {
		read_flag(line, word);
	} else if (line->wants_command) {
		line->command = command_find(line->unmatched != NULL ? name : name + 1, &used);
		line->unmatched = line->command == NULL ? word : NULL;
		line->wants_command = line->command == NULL || line->command == &help_command;
	}
}

static int run(const struct invocation *invocation)
{
	struct line line = {.socket = invocation->socket, .wants_command = true};
	char **word = invocation->words;

	for (; word[1] != NULL; word++)
		read_word(&line, *word);
	if (line.awaiting != NULL)
		return offer_values(&line, line.awaiting->value,
		                    strcmp(*word, "=") != 0 ? *word : "");
	if (**word == '-' && line.command != NULL)
		offer_flags(*word, line.command->flags);
	if (**word == '-')
		offer_flags(*word, common_flags);
	else if (line.wants_command)
		offer_commands(&line, *word);
	else if (strcmp(line.command->words ?: "", "PORT") == 0)
		offer_values(&line, "PORT", *word);
	else
		offer_each(*word, line.command->choices);
	return EXIT_SUCCESS;
}

const struct subcommand complete_command = {
	.name = "complete",
	.words = "-- WORD...",
	.words_min = 1,
	.words_max = INT_MAX,
	.run = run,
};

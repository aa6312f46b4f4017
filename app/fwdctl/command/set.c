#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "answer.h"
#include "client.h"

static void print(json_t *polling)
{
	printf("polling: %s\n", polling_text(polling).text);
}

/* KEY=VALUE counts as two words, and a lone = as none, so a line of the config file will do. */
static int run(const struct invocation *invocation)
{
	json_t *arguments = json_array();

	for (char **words = invocation->words; *words != NULL; words++) {
		for (char *rest = *words, *word; (word = strtok_r(rest, "= ", &rest)) != NULL;)
			json_array_append_new(arguments, client_word(word));
	}
	return client_show(invocation,
	                   (struct control_request){.command = "set", .arguments = arguments},
	                   print);
}

const struct subcommand set_command = {
	.name = "set",
	.words = "[KEY VALUE]...",
	.words_max = INT_MAX,
	.summary = "change burst, hz, quota or idle, and show them all",
	.choices = "burst hz quota idle sleep spin",
	.example = "hz 2000 quota 256",
	.run = run,
};

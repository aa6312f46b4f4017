#include "provision/command.h"

#include <ctype.h>
#include <errno.h>
#include <string.h>

#include "syntax/suggest.h"

static char next_character(const struct words *words)
{
	return words->rest[strspn(words->rest, " \\\n")];
}

static int parse_option(struct words *words, struct ip_command *command, struct error *error)
{
	bool spelt_out = words_accept_short(words, "-family", 2);

	command->has_family = true;
	if (words_accept(words, spelt_out ? "inet" : "-4"))
		command->family = IPV4;
	else if (words_accept(words, spelt_out ? "inet6" : "-6"))
		command->family = IPV6;
	else
		return error_set(error, EINVAL,
		                 "the only options of `ip` taken here are -4 and -6");
	return 0;
}

static int parse_verb(struct words *words, struct ip_command *command, struct error *error)
{
	static const char *const verbs[] = {
		[VERB_ADD] = "add",         [VERB_APPEND] = "append", [VERB_PREPEND] = "prepend",
		[VERB_REPLACE] = "replace", [VERB_CHANGE] = "change",
	};
	struct suggestion suggestion;

	for (command->verb = VERB_ADD; command->verb <= VERB_CHANGE; command->verb++) {
		if (words_accept_short(words, verbs[command->verb], 1))
			return 0;
	}
	if (words_accept_short(words, "delete", 1) || words_accept_short(words, "flush", 1))
		return error_set(error, ENOTSUP,
		                 "nothing can be deleted here: the lines say what is to exist\n"
		                 "  remove this line, and those that it was to undo");
	suggestion = (struct suggestion){.word = words_next(words)};
	if (suggestion.word == NULL)
		return error_set(error, EINVAL, "the command ends before its verb, such as `add`");
	for (enum verb verb = VERB_ADD; verb <= VERB_CHANGE; verb++)
		suggestion_offer(&suggestion, verbs[verb]);
	return error_set(error, EINVAL, "unknown verb `%.64s`%s", suggestion.word,
	                 suggestion_cure(&suggestion));
}

int command_parse(struct words *words, struct ip_command *command, struct error *error)
{
	bool said_ip;

	*command = (struct ip_command){0};
	if (isdigit(next_character(words)))
		return 0;
	words_accept(words, "sudo");
	said_ip = words_accept(words, "ip") || words_accept(words, "/sbin/ip") ||
	          words_accept(words, "/usr/sbin/ip");
	while (next_character(words) == '-') {
		int result = parse_option(words, command, error);

		if (result != 0)
			return result;
	}
	if (words_accept_short(words, "route", 1))
		command->object = OBJECT_ROUTE;
	else if (words_accept_short(words, "neighbor", 1) ||
	         words_accept_short(words, "neighbour", 1))
		command->object = OBJECT_NEIGHBOR;
	else if (said_ip || words_accept_short(words, "address", 4) ||
	         words_accept(words, "link") || words_accept(words, "rule"))
		return error_set(error, ENOTSUP,
		                 "only the commands `ip route` and `ip neigh` are taken here\n"
		                 "  addresses and MTUs belong under [port NAME]");
	return command->object == OBJECT_UNSAID ? 0 : parse_verb(words, command, error);
}

int command_check_family(const struct ip_command *command, const struct ip_address *address,
                         struct error *error)
{
	if (command->has_family && command->family != address->family)
		return error_set(error, EINVAL, "the command asks for %s, but %s is %s",
		                 ip_family_name(command->family), ip_address_text(address).text,
		                 ip_family_name(address->family));
	return 0;
}

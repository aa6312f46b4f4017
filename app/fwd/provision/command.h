/* The start of a statement: as much of `sudo ip -6 route add` as was written, if any. */
#pragma once

#include "provision/words.h"

enum command_object {
	OBJECT_UNSAID,
	OBJECT_ROUTE,
	OBJECT_NEIGHBOR,
};

enum verb {
	VERB_NONE, /* as `ip route` prints it */
	VERB_ADD,
	VERB_APPEND,
	VERB_PREPEND,
	VERB_REPLACE,
	VERB_CHANGE,
};

struct ip_command {
	enum command_object object;
	enum verb verb;
	bool has_family;
	enum ip_family family;
};

int command_parse(struct words *words, struct ip_command *command, struct error *error);

/* Fails if the command's -4 or -6 contradicts `address`. */
int command_check_family(const struct ip_command *command, const struct ip_address *address,
                         struct error *error);

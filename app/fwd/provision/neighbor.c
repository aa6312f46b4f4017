#include "provision/neighbor.h"

#include <ctype.h>
#include <errno.h>
#include <linux/neighbour.h>
#include <stdlib.h>
#include <string.h>

#include "provision/address.h"
#include "syntax/lines.h"

enum word {
	DEV,
	LLADDR,
	NUD,
	ROUTER,
	TO,
	PERMANENT,
	NOARP,
	REACHABLE,
	STALE,
	DELAY,
	PROBE,
	WORDS
};

static const char *const vocabulary[WORDS + 1] = {
	"dev",   "lladdr",    "nud",   "router", "to",    "permanent",
	"noarp", "reachable", "stale", "delay",  "probe",
};

static const uint16_t states[WORDS] = {
	[PERMANENT] = NUD_PERMANENT, [NOARP] = NUD_NOARP, [REACHABLE] = NUD_REACHABLE,
	[STALE] = NUD_STALE,         [DELAY] = NUD_DELAY, [PROBE] = NUD_PROBE,
};

enum part {
	HAS_ADDRESS = 1,
	HAS_DEVICE = 2,
	HAS_MAC = 4,
	HAS_STATE = 8,
	HAS_ROUTER = 16,
};

/* Returns the part that `word` began, 0 for none, or -errno. */
static int parse_part(struct provision_neighbor *neighbor, const char *word, struct words *words,
                      struct error *error)
{
	int choice;

	if (isdigit(word[0]) || strchr(word, ':') != NULL)
		return value_address(word, &neighbor->address, error) ?: HAS_ADDRESS;
	choice = value_choice("a neighbour's word", word, vocabulary, error);
	switch (choice) {
	case DEV:
		return words_interface(words, word, neighbor->device, error) ?: HAS_DEVICE;
	case LLADDR:
		if (words_value(words, word, &word, error) != 0)
			return -EINVAL;
		return value_mac(word, neighbor->mac, error) ?: HAS_MAC;
	case ROUTER:
		neighbor->flags |= NTF_ROUTER;
		return HAS_ROUTER;
	case TO:
		return 0;
	case NUD:
		if (words_value(words, word, &word, error) != 0)
			return -EINVAL;
		choice = value_choice("nud", word, vocabulary + PERMANENT, error);
		choice += choice < 0 ? 0 : PERMANENT;
		break;
	}
	if (choice < 0)
		return choice;
	neighbor->state = states[choice];
	return HAS_STATE;
}

static int parse(struct provision_neighbor *neighbor, const struct ip_command *command,
                 struct words *words, struct error *error)
{
	int parts = 0;

	for (const char *word; (word = words_next(words)) != NULL;) {
		int part = parse_part(neighbor, word, words, error);

		if (part < 0)
			return part;
		if (parts & part)
			return error_set(error, EINVAL, "`%.64s` repeats a part of the neighbour",
			                 word);
		parts |= part;
	}
	if (!(parts & HAS_ADDRESS) || !(parts & HAS_MAC))
		return error_set(error, EINVAL,
		                 "the neighbour lacks its %s address\n"
		                 "  write: ADDRESS lladdr MAC dev PORT",
		                 parts & HAS_ADDRESS ? "MAC" : "IP");
	if (!address_is_unicast(&neighbor->address))
		return error_set(error, EINVAL, "%s is not an address that a neighbour can have",
		                 ip_address_text(&neighbor->address).text);
	if (command->verb == VERB_APPEND || command->verb == VERB_PREPEND)
		return error_set(error, EINVAL, "a neighbour takes `add`, `replace` or `change`");
	return command_check_family(command, &neighbor->address, error);
}

int neighbor_add(struct provision *provision, const struct ip_command *command, struct words *words,
                 const char *path, struct error *error)
{
	struct provision_neighbor neighbor = {
		.origin = {path, words->line},
		.order = provision->neighbors.count,
		.state = NUD_PERMANENT,
		.replaces = command->verb == VERB_REPLACE || command->verb == VERB_CHANGE,
	};
	int result = parse(&neighbor, command, words, error);

	if (result != 0)
		return locate_error(result, path, words->line, error);
	if (provision->neighbors.count == NEIGHBORS_MAX)
		return error_set(
			error, E2BIG,
			"%s:%u: the limit is %d neighbours\n  let ARP and neighbour discovery find the rest",
			path, words->line, NEIGHBORS_MAX);
	if (!array_push(&provision->neighbors, neighbor))
		return error_set(error, ENOMEM, "%s:%u: out of memory", path, words->line);
	return 0;
}

static int compare_keys(const struct provision_neighbor *a, const struct provision_neighbor *b)
{
	return strcmp(a->device, b->device) ?: memcmp(&a->address, &b->address, sizeof(a->address));
}

static int compare(const void *left, const void *right)
{
	const struct provision_neighbor *a = left, *b = right;

	return compare_keys(a, b) ?: (a->order > b->order) - (a->order < b->order);
}

const struct provision_neighbor *provision_find_neighbor(const struct provision *provision,
                                                         const struct provision_neighbor *like)
{
	size_t low = 0, high = provision->neighbors.count;

	while (low < high) {
		size_t middle = (low + high) / 2;

		if (compare_keys(&provision->neighbors.items[middle], like) <= 0)
			low = middle + 1;
		else
			high = middle;
	}
	if (low == 0 || compare_keys(&provision->neighbors.items[low - 1], like) != 0)
		return NULL;
	return &provision->neighbors.items[low - 1];
}

const struct provision_neighbor *
provision_earlier_neighbor(const struct provision *provision,
                           const struct provision_neighbor *neighbor)
{
	return neighbor > provision->neighbors.items && compare_keys(neighbor - 1, neighbor) == 0
	               ? neighbor - 1
	               : NULL;
}

void neighbor_sort(struct provision *provision)
{
	if (provision->neighbors.count > 0)
		qsort(provision->neighbors.items, provision->neighbors.count,
		      sizeof(struct provision_neighbor), compare);
}

int neighbor_check_repeats(struct provision *provision, struct error *error)
{
	neighbor_sort(provision);
	for (size_t i = 1; i < provision->neighbors.count; i++) {
		const struct provision_neighbor *later = &provision->neighbors.items[i],
						*earlier = later - 1;

		if (!later->replaces && compare_keys(earlier, later) == 0)
			return error_set(error, EEXIST,
			                 "%s:%u: the neighbour %s on %s is already given at %s:%u",
			                 later->origin.path, later->origin.line,
			                 ip_address_text(&later->address).text, later->device,
			                 earlier->origin.path, earlier->origin.line);
	}
	return 0;
}

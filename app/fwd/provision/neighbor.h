/* Static neighbours on the twins. */
#pragma once

#include "provision/command.h"
#include "provision/provision.h"

enum {
	NEIGHBORS_MAX = 1 << 18
};

struct provision_neighbor {
	struct origin origin;
	size_t order; /* among the neighbours as written */
	char device[IFNAMSIZ];
	struct ip_address address;
	uint8_t mac[MAC_BYTES];
	uint8_t flags;  /* NTF_* */
	uint16_t state; /* NUD_* */
	bool replaces;  /* it may repeat an earlier one */
};

/* Parses what follows the command and adds it. The error is located. */
int neighbor_add(struct provision *provision, const struct ip_command *command, struct words *words,
                 const char *path, struct error *error);

/* The last one written with the address and device of `like`, or NULL. They must be sorted. */
const struct provision_neighbor *provision_find_neighbor(const struct provision *provision,
                                                         const struct provision_neighbor *like);

/* The one written before `neighbor` with the same address and device, or NULL. */
const struct provision_neighbor *
provision_earlier_neighbor(const struct provision *provision,
                           const struct provision_neighbor *neighbor);

void neighbor_sort(struct provision *provision);

/* Refuses a neighbour that is given twice. Sorts them, and needs their devices. */
int neighbor_check_repeats(struct provision *provision, struct error *error);

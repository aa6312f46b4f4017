/* Reads a dump into the ruleset that the compiler takes, and into the report for the operator. */
#pragma once

#include "fwd/mirror/nft/catalog.h"
#include "fwd/mirror/nft/dump.h"
#include "fwd/mirror/nft/report.h"

/* An interface whose frames workers judge. Ingress and egress chains name such. */
struct nft_device {
	int ifindex;
	char name[IFACE_NAME_BYTES];
};

struct nft_devices {
	ARRAY(struct nft_device) all;
};

struct draft_source {
	const struct nft_dump *dump;
	const struct nft_devices *devices;
	bool may_read_later_fragments;

	/* Reads the elements of a fixed set that is unread, as the compiler needs its verdicts. */
	void (*read_set)(void *context, struct nft_set *set);
	void *context;
};

/* It starts zeroed. */
struct draft {
	struct ruleset ruleset;
	ARRAY(struct nft_chain *) chains; /* these two are in the ruleset's order */
	ARRAY(struct nft_set *) sets;
	ARRAY(struct firewall_entry) entries;
	ARRAY(char *) texts; /* that the entries point to */

	bool may_translate[IP_FAMILIES];
	bool names_devices, has_owned_tables;
};

/*
 * Also brings the catalog up to date. Returns 0, -ENOMEM, -EAGAIN if the dump contradicts itself,
 * or -EPROTO as definition_read() does. The draft must be freed either way.
 */
int draft_read(struct draft *draft, struct catalog *catalog, const struct draft_source *source);

/* Returns a copy that lives as long as the texts, or NULL. */
const char *draft_keep_text(struct draft *draft, const char *text);

/* The first frees only what the compiler needed. */
void draft_free_ruleset(struct draft *draft);
void draft_free(struct draft *draft);

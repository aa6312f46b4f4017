/* Enters the tables, chains, sets and objects that messages describe into the catalog. */
#pragma once

#include "fwd/mirror/nft/catalog.h"

/* What a message has done to the catalog. */
struct definition {
	struct nft_item *item;
	bool is_new;
	bool replaces_dumped;      /* the dump that is being read showed another of that name */
	enum firewall_gap concern; /* which packets the change may concern */
};

/*
 * `message` is a NEWTABLE, NEWCHAIN, NEWSET or NEWOBJ. A notification `is_announced`, and so comes
 * in the order of the changes. Returns 0, -ENOMEM, -ENOENT if its table is unknown, or -EPROTO if
 * it has something that fwd cannot step around.
 */
int definition_read(struct catalog *catalog, const struct nlmsghdr *message, bool is_announced,
                    struct definition *definition);

/* The item that any message about one names, or NULL. */
struct nft_item *definition_find(const struct catalog *catalog, const struct nlmsghdr *message);

/* Which packets it may concern if the item, which may be NULL, goes. */
enum firewall_gap definition_concern(const struct nft_item *item);

/* Which packets a base chain sees. GAP_NONE for any other. */
enum firewall_gap definition_base_reach(const struct nft_chain *chain);

struct hook_time definition_hook_time(const struct nft_chain *chain);

/* Reads a `limit`, be it an expression or an object. Returns false if it has unknown parts. */
bool definition_read_limit(const struct nft_attributes *attributes,
                           struct limit_settings *settings);

/* Adds up what Linux and the workers have counted for the ruleset. */
#pragma once

#include "fwd/mirror/nft/catalog.h"
#include "fwd/mirror/nft/report.h"

/*
 * Takes Linux's counter from the message about a chain, rule or object, and returns whether it has
 * one. A reset is not announced. So when Linux's count has fallen, fwd's share starts anew too.
 */
bool counts_read(struct catalog *catalog, const struct nft_item *item,
                 const struct nft_attributes *attributes);

/* For any thread. */
struct firewall_counts counts_of(const struct catalog *catalog, uint32_t slot);

/* Renews the status's rankings, `seconds` after the last time. */
void counts_rank(struct catalog *catalog, const struct firewall_report *report, double seconds,
                 struct firewall_status *status);

/* The mirror's view of nftables, for the control thread. None of these waits for Linux. */
#pragma once

#include "fwd/mirror/nft/report.h"

struct mirror;

/*
 * Until the release, neither the report nor anything that `fib->firewall` leads to is freed, so the
 * caller may also try out a packet. The report is never NULL. Holds may nest, and end within the
 * turn. Entries may differ from one hold to the next, as `compilations` in the status then does.
 */
const struct firewall_report *mirror_hold_firewall(struct mirror *mirror);
void mirror_release_firewall(struct mirror *mirror);

/* fwd's share is up to date. Linux's is read once a second, or less often for many rules. */
struct firewall_counts mirror_firewall_counts(const struct mirror *mirror, uint32_t slot);

/*
 * The first has the ruleset brought up to date and Linux's counters read, and gives a ticket,
 * never 0. The second tells whether that is done. mirror_fd() becomes readable when it is.
 */
uint64_t mirror_request_firewall_counts(struct mirror *mirror);
bool mirror_has_firewall_counts(const struct mirror *mirror, uint64_t ticket);

struct firewall_status mirror_firewall_status(struct mirror *mirror);

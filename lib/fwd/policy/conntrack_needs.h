/* What a ruleset asks of conntrack, for one family. */
#pragma once

#include <stdbool.h>

struct conntrack_needs {
	bool reassembles; /* conntrack may be on, so Linux filters datagrams and not fragments */
	bool tracks;      /* transit depends on it, so Linux must see each connection begin */
	bool translates;  /* there is a NAT chain, so the translations of entries are in force */
	bool hides_deletions; /* a rule may keep an entry from announcing its end */
	bool sets_timeouts;   /* a rule may give an entry a timeout policy */
};

/*
 * A mirror of a fake Linux that has two twins and one other interface.
 *
 * On twin N, which is port N, the subnets are 198.18.N.0/24 and 2001:db8:N::/64. The router is host
 * 1, and the gateways are hosts 2 and 3, whose MACs end in their number.
 */
#pragma once

#include <criterion/criterion.h>

#include "fake_linux.h"
#include "fwd/mirror/mirror_parts.h"

/* Their ifindexes. */
enum {
	EM0 = 2,
	EM1,
	VETH,
};

/* Initialisers of a struct fake_nexthop. */
#define VIA(port, host) \
	{ \
		"198.18." #port "." #host, EM0 + (port) \
	}
#define VIA6(port, host) \
	{ \
		"2001:db8:" #port "::" #host, EM0 + (port) \
	}
#define VIA_VETH \
	{ \
		"198.18.9.2", VETH \
	}
#define VIA6_VETH \
	{ \
		"2001:db8:9::2", VETH \
	}

#define ROUTE(...) ((struct fake_route){__VA_ARGS__})
#define LINK(...) ((struct fake_link){__VA_ARGS__})
#define NEIGHBOR(...) ((struct fake_neighbor){__VA_ARGS__})
#define RULE(...) ((struct fake_rule){__VA_ARGS__})
#define OBJECT(...) ((struct fake_object){__VA_ARGS__})

extern struct mirror *mirror;

/* For a suite's init and fini. The fake's counts start at zero, after the first load. */
void rig_start(void);
void rig_stop(void);

/* Takes turns until the mirror is no longer busy. */
enum mirror_progress settle(void);

/* Has the poller make one round, and settles. */
void poll_links(void);

/* Takes turns until the resync of routes is in `state`. */
void work_until(enum resync_state state);

/* Adds `count` host routes, from the `first` address upwards. */
void add_host_routes(const char *first, unsigned count, struct fake_nexthop to);

/*
 * What the workers' tables do with a packet: "no route", "local", "blackhole", "linux",
 * "unresolved", or each nexthop as "PORT:HOST", with "*WEIGHT" and "/MTU" unless 1 and 1500.
 * It has this mark, and comes in by this interface, or is the router's own if that is 0.
 */
const char *verdict_of(const char *address, uint32_t mark, int ifindex);

static inline const char *verdict_for(const char *address)
{
	return verdict_of(address, 0, 0);
}

#define assert_verdict_now(address, wanted) \
	cr_assert_str_eq(verdict_for(address), wanted, "%s: %s, and not %s", address, \
	                 verdict_for(address), wanted)

#define assert_verdict(address, wanted) \
	do { \
		settle(); \
		assert_verdict_now(address, wanted); \
	} while (0)

static inline unsigned route_dumps(void)
{
	return fake_linux.dumps[RTM_GETROUTE];
}

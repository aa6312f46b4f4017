/*
 * A stand-in for Linux's side of rtnetlink. It keeps links, addresses, neighbours, nexthop objects,
 * routes and ip rules, answers requests about them, and announces their changes. It draws no
 * conclusions: a test deletes the routes of a link that goes down itself.
 *
 * Its dumps behave like Linux's. Each part is made while the one before is read, and is resumed by
 * counting, so that a deletion can make it skip an entry.
 */
#pragma once

#include "messages.h"

struct fake_linux {
	unsigned entries_per_part; /* of a dump */
	bool is_silent;            /* changes are not announced */
	int route_dump_error;      /* with which the next dump of routes is refused, or 0 */
	const char *only_kind;     /* of link that can be made, or NULL for all */

	int rule_dump_error; /* the same for rules, until it is cleared */

	/* Counts, which tests may clear. The first two go by the type of the request. */
	unsigned dumps[RTM_MAX], queries[RTM_MAX];
	unsigned entries_dumped, requests;
	uint8_t last_route_dump_family;
};

extern struct fake_linux fake_linux;

/* `flags` are those of the notification. With NLM_F_REPLACE it takes the place of its like. */
void linux_add_route(struct fake_route route, uint16_t flags);
void linux_delete_route(struct fake_route route);

/* The setters add the thing, or replace the one with its key. */
void linux_set_link(struct fake_link link);
void linux_delete_link(int ifindex);
void linux_set_address(struct fake_address address);
void linux_delete_address(struct fake_address address);
void linux_set_neighbor(struct fake_neighbor neighbor);
void linux_delete_neighbor(struct fake_neighbor neighbor);
void linux_set_object(struct fake_object object);
void linux_delete_object(uint32_t id);
void linux_add_rule(struct fake_rule rule);
void linux_delete_rule(struct fake_rule rule);

/* Announces that a link has left its bridge, which Linux does with an RTM_DELLINK. */
void linux_release_from_bridge(int ifindex);

/* Makes the queue of every socket that has joined `group` overflow. */
void linux_overflow(int group);

void linux_clear_counts(void);

/* Runs `statement` without notifications. */
#define IN_SILENCE(statement) \
	do { \
		fake_linux.is_silent = true; \
		statement; \
		fake_linux.is_silent = false; \
	} while (0)

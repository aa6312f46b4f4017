/* One table under test, with its pool, and the ways to check it. Each test is its own process. */
#pragma once

#include <criterion/criterion.h>

#include "table/column.h"
#include "table/naive.h"

extern struct reclaim reclaim; /* with one reader */
extern struct btree_pool pool;
extern struct table table;

/* For a suite's `init` and `fini`. Closing checks that every node has come back to the pool. */
void rig_open(void);
void rig_close(void);

/* Puts an empty table in place of `table`. */
void rig_new_table(enum table_kind kind);

/* table_set(), which must succeed, and then reclaim_poll(). */
void set_prefix(struct ip_prefix prefix, uint16_t nexthop);
void set(const char *text, uint16_t nexthop);

/* The fastest column lookup that this CPU has. */
column_lookup *best_column_lookup(void);

/* table_lookup() of `count` addresses out of COLUMN_LENGTH. Each column lookup must agree. */
void look_up_many(struct ip_address *addresses, column_t nexthops, size_t count);
uint16_t look_up_address(struct ip_address address);
uint16_t look_up(const char *text);

/* Compares `table` with `naive` in and beside `prefix`, or each of its prefixes. */
void compare_around(const struct naive *naive, struct random *random, struct ip_prefix prefix);
void compare_everywhere(const struct naive *naive, struct random *random);

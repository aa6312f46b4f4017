/*
 * The state of the nftables mirror without its sockets, and builders of the messages that it takes.
 * All are about one table, `t`, unless a test changes `table_family`.
 */
#pragma once

#include <criterion/criterion.h>

#include "fwd/mirror/nft/elements.h"
#include "fwd/mirror/nft/state.h"

extern struct nft_state state;
extern struct nlmsghdr *message; /* the one that is being built */
extern uint8_t table_family;

/* For a suite's init and fini. The state starts in step, with an empty ruleset. */
void nft_rig_start(void);
void nft_rig_stop(void);

/* Each begins a message. Attributes may be added until it is sent. */
void begin_message(unsigned type);
void table_message(unsigned type, uint64_t handle, uint32_t flags);
void chain_message(unsigned type, const char *name, uint64_t handle);
void set_message(const char *name, uint64_t handle, uint32_t flags, uint32_t key_bytes);
void rule_message(unsigned type, const char *chain, uint64_t handle);
void elements_message(unsigned type, const char *set);

void put_u32(unsigned type, uint32_t value);
void put_u64(unsigned type, uint64_t value);
void put_value(unsigned type, const void *bytes, size_t size);
void put_verdict(unsigned type, int code, const char *chain);
void put_hook(uint32_t number, const char *type, const char *device);

/* Nests stay open until the next of their kind, or until the message is sent. */
void open_nest(unsigned type);
void close_nest(void);
void expression(const char *name);
void element(void);

void verdict_expression(int code, const char *chain);
void lookup_expression(const char *set, bool gives_verdict);
void limit_expression(uint64_t rate);
void counter_expression(uint64_t packets);

/* Ends the message, and returns it. */
const struct nlmsghdr *finish(void);

/* The first sends it as a notification. The second has every later dump show it, and the third
 * both. */
void announce(void);
void keep(void);
void create(void);
void forget_kept(void);

/* Sends the NEWGEN. */
void commit(void);

/* Has what was kept compiled, and acknowledges the findings. */
struct draft_source kept_source(void);
void install(void);

/* Shorthands that create. A regular chain has NO_HOOK. */
enum {
	NO_HOOK = -1
};
void create_table(void);
void create_chain(const char *name, uint64_t handle, int hook);
void create_jump(const char *chain, uint64_t handle, const char *target);

void *item_named(enum nft_kind kind, const char *name);

/* What workers see. */
enum firewall_gap gap_of(enum ip_family family);

/* The kinds of value that keys, flags and route words share. Errors name no file or line. */
#pragma once

#include <net/if.h>
#include <sched.h>
#include <stdint.h>

#include "fwd/base/bounds.h"
#include "fwd/base/error.h"
#include "fwd/base/ip.h"

struct number_range {
	uint32_t min, max;
	uint32_t kilo; /* what a K suffix multiplies by: 1000, 1024, or 0 if there is none */
};

/* A whole number in decimal, or in hexadecimal after 0x. `name` is what the error calls it. */
int value_number(const char *name, const char *text, struct number_range range, uint32_t *number,
                 struct error *error);

/* Returns the index of `text` in `choices`, which ends with NULL, or -EINVAL. Ignores case. */
int value_choice(const char *name, const char *text, const char *const *choices,
                 struct error *error);

/* The same for one word of a list. Moves `*text` to the comma, space or end that follows it. */
int value_next_choice(const char *name, const char **text, const char *const *choices,
                      struct error *error);

/* on, yes or true; off, no or false. */
int value_switch(const char *name, const char *text, bool *is_on, struct error *error);

/* 02:00:00:00:00:01, 02-00-00-00-00-01 or 0200.0000.0001. */
int value_mac(const char *text, uint8_t mac[MAC_BYTES], struct error *error);

int value_address(const char *text, struct ip_address *address, struct error *error);

/* ADDRESS, ADDRESS/LENGTH or ADDRESS/NETMASK. Host bits are kept. */
int value_prefix(const char *text, struct ip_prefix *prefix, struct error *error);

/* A name that Linux allows for an interface. `name` is padded with zeros. */
int value_interface(const char *text, char name[IFNAMSIZ], struct error *error);

/* Such as 1,4-7. */
int value_cpus(const char *text, cpu_set_t *cpus, struct error *error);

/*
 * Where Linux lists no netfilter hooks, the file of an out-of-tree module tells whether it can have
 * one: it must import a function that registers it. Each file is read once while its module stays.
 */
#pragma once

#include <stdint.h>

#include "fwd/base/array.h"
#include "fwd/linux/netns.h"
#include "fwd/mirror/cause/cause.h"

enum module_verdict {
	MODULE_HARMLESS,
	MODULE_MAY_HOOK,
	MODULE_MISMATCHED, /* the installed file is not the one that was loaded */
	MODULE_NOT_INSTALLED,
};

struct judged_module {
	char name[64];
	uint64_t size, address;
	enum module_verdict verdict;
};

/* It starts zeroed, and its array is to be freed. */
struct judged_modules {
	ARRAY(struct judged_module) all;
};

/* Sets `cause` if a loaded module is not shown to be harmless. Returns 0 or -errno. */
int module_files_judge(struct judged_modules *judged, const struct netns *netns,
                       struct cause *cause);

/* Reads the first line of /sys/module/MODULE/ATTRIBUTE. Returns 0, or -errno and an empty text. */
int module_attribute(const struct netns *netns, const char *module, const char *attribute,
                     char *text, size_t size);

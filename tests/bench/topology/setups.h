/* Tables as the mirror would write them. In each, the NIC's frames leave by both ports alike. */
#pragma once

#include "path/lab.h"

struct setup {
	const char *name;
	void (*build)(struct lab *lab); /* into an empty fib */
};

/* The plain one comes first, and one without a name last. */
extern const struct setup setups[];

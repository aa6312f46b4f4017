#include "config/section.h"

_Static_assert((int)PUNT_CLASSES <= (int)SECTION_KEYS_MAX, "each class has a key");

static struct key rate_key(unsigned class)
{
	if (class >= PUNT_CLASSES)
		return (struct key){0};
	return (struct key){
		.name = punt_classes[class].name,
		.set = set_number,
		.offset = offsetof(struct config, punt_rates) + class * sizeof(uint32_t),
		.range = {1, PUNT_RATE_MAX, 1000},
	};
}

const struct section punt_section = {.kind = "punt", .key_at = rate_key};

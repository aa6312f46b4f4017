/* Builds a classifier's bitmaps and tries from the intervals that its rules test. */
#pragma once

#include "fwd/base/array.h"
#include "fwd/policy/classifier.h"

enum {
	/* A test makes at most two classes and six nodes, and an entry has 15 bits for either. */
	CLASSES_TESTS_MAX = 5200,
};

struct interval_test {
	uint32_t rule;
	uint64_t low, high; /* empty if `low` is the greater */
	bool is_inverted;
};

struct rule_bitmap {
	uint32_t words[CLASSIFIER_WORDS_MAX];
};

struct class_node {
	uint16_t entries[256];
};

struct classes {
	uint32_t rule_count;
	ARRAY(struct rule_bitmap) bitmaps; /* no two are equal */
	ARRAY(struct class_node) nodes;
	uint16_t *by_hash; /* one more than a class, or 0 */
};

static inline struct classes classes_for(uint32_t rule_count)
{
	return (struct classes){.rule_count = rule_count};
}

/* These return 0 or -ENOMEM. The second fills in the classifier's tables. */
int classes_add_dimension(struct classes *classes, const struct interval_test *tests, size_t count,
                          uint16_t *root);
int classes_finish(const struct classes *classes, struct classifier *classifier);
void classes_destroy(struct classes *classes);

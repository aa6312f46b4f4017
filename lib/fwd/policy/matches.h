/* The steps that test. Each returns the packets that match. It is compiled for each instruction
 * set. */
#pragma once

#include "fwd/base/clock.h"
#include "fwd/policy/field_columns.h"
#include "fwd/policy/set_lookup.h"

/* From the last word to the first, each has the say unless it equals the bound. */
static uint64_t test_wide_range(struct inspection *inspection, const struct wide_range *range,
                                size_t count)
{
	uint64_t outside = 0;

	for (unsigned word = 0; word < range->count; word++)
		field_column(inspection, range->fields[word]);
	for (size_t first = 0; first < count; first += LANES) {
		signed_lanes_t below = {0}, above = {0};

		for (unsigned word = range->count; word-- > 0;) {
			lanes_t lanes = LANES_AT(inspection->columns[range->fields[word]], first);

			below = (lanes < range->low[word]) | ((lanes == range->low[word]) & below);
			above = (lanes > range->high[word]) |
			        ((lanes == range->high[word]) & above);
		}
		outside |= lanes_signs((lanes_t)(below | above)) << first;
	}
	return ~outside;
}

static uint64_t test_any_range(struct inspection *inspection, const struct any_range *any)
{
	uint64_t found = 0;

	for (unsigned field = 0; field < any->field_count; field++) {
		const uint32_t *column = field_column(inspection, any->fields[field]);

		for (unsigned at = 0; at < any->count; at++)
			found |= column_in_range(column, inspection_count(inspection),
			                         any->ranges[at]);
	}
	return found;
}

static inline uint64_t inspection_now(struct inspection *inspection)
{
	return inspection->now = inspection->now ?: clock_now();
}

static __rte_noinline uint64_t look_up(struct inspection *inspection, const struct step *step,
                                       uint64_t lanes, column_t *values)
{
	const struct set_step *lookup = &inspection->program->set_steps.items[step->index];
	const uint32_t *keys[SET_KEY_WORDS_MAX];
	struct set_query query = {keys, values, inspection_lanes(inspection, step->subject),
	                          lookup->has_timeouts ? inspection_now(inspection) : 0};

	for (unsigned word = 0; word < lookup->key_words; word++)
		keys[word] = field_column(inspection, lookup->keys[word]);
	if (lookup->results != 0) {
		query.values = &inspection->columns[lookup->results];
		inspection->filled[0] |= first_lanes(FIXED_FIELDS - FIELD_RESULTS) << FIELD_RESULTS;
	}
	lanes = set_lookup(inspection->firewall->sets[lookup->set], &query, lanes);
	if (lookup->results != 0)
		inspection_forget(inspection);
	return lanes;
}

static inline bool has_readable_set(const struct inspection *inspection, const struct step *step)
{
	return inspection->firewall->sets[inspection->program->set_steps.items[step->index].set] !=
	       NULL;
}

/* The lanes of a subject's columns that `packets` need, and the packets of some of those lanes. */
static inline uint64_t lanes_for(const struct inspection *inspection, enum subject subject,
                                 uint64_t packets)
{
	return subject == SUBJECT_PACKET ? packets
	                                 : first_lanes(inspection->ifaces[subject]->count);
}

static inline uint64_t packets_of(const struct inspection *inspection, enum subject subject,
                                  uint64_t lanes)
{
	const struct iface_groups *groups = inspection->ifaces[subject];
	uint64_t packets = 0;

	if (subject == SUBJECT_PACKET)
		return lanes;
	for (size_t group = 0; group < groups->count; group++)
		packets |= groups->packets[group] & -(lanes >> group & 1);
	return packets;
}

static __rte_noinline uint64_t test_otherwise(struct inspection *inspection,
                                              const struct step *step, uint64_t packets)
{
	const struct program *program = inspection->program;
	const size_t count = inspection_lanes(inspection, step->subject);
	uint64_t lanes = lanes_for(inspection, step->subject, packets);

	switch (step->kind) {
	case STEP_RANGE:
		lanes = column_in_range(field_column(inspection, step->field), count, step->range);
		break;
	case STEP_WIDE_RANGE:
		lanes = test_wide_range(inspection, &program->wide_ranges.items[step->index],
		                        count);
		break;
	case STEP_ANY_RANGE:
		return test_any_range(inspection, &program->any_ranges.items[step->index]);
	case STEP_LOOKUP:
		lanes = look_up(inspection, step, lanes, NULL);
		break;
	default:
		return column_in_range(
			field_column(inspection, FIELD_OF_TRANSPORT_SIZE), count,
			(struct word_range){UINT32_MAX, step->index, UINT32_MAX - step->index});
	}
	return packets_of(inspection, step->subject, lanes);
}

static inline struct iface_answer *answer_for(struct inspection *inspection,
                                              const struct step *step, const struct iface *iface)
{
	return &inspection->answers[((uintptr_t)step / sizeof(*step) * 5 + iface->ifindex) %
	                            IFACE_ANSWERS];
}

static __rte_noinline uint64_t test_ifaces_anew(struct inspection *inspection,
                                                const struct step *step, uint64_t packets)
{
	const struct iface_groups *groups = inspection->ifaces[step->subject];
	const uint64_t matching = test_otherwise(inspection, step, packets);

	if (step->kind == STEP_LOOKUP &&
	    inspection->program->set_steps.items[step->index].has_timeouts)
		return matching;
	for (size_t group = 0; group < groups->count; group++) {
		const struct iface *iface = groups->ifaces[group];
		struct iface_answer *answer;

		if (iface == NULL)
			continue;
		answer = answer_for(inspection, step, iface);
		*answer = (struct iface_answer){step, inspection->firewall->serial, iface->ifindex,
		                                iface->group,
		                                .matches = matching & groups->packets[group]};
		memcpy(answer->name, iface->name, sizeof(answer->name));
	}
	return matching;
}

/* Slices come and go by the same few interfaces, so the answers are nearly always known. */
static inline uint64_t test_ifaces(struct inspection *inspection, const struct step *step,
                                   uint64_t packets)
{
	const struct iface_groups *groups = inspection->ifaces[step->subject];
	uint64_t matching = 0;

	for (size_t group = 0; group < groups->count; group++) {
		const struct iface *iface = groups->ifaces[group];
		const struct iface_answer *answer =
			iface != NULL ? answer_for(inspection, step, iface) : NULL;

		if (unlikely(answer == NULL || answer->step != step ||
		             answer->serial != inspection->firewall->serial ||
		             answer->ifindex != iface->ifindex || answer->group != iface->group ||
		             memcmp(answer->name, iface->name, sizeof(answer->name)) != 0))
			return test_ifaces_anew(inspection, step, packets);
		matching |= groups->packets[group] & -(uint64_t)answer->matches;
	}
	return matching;
}

/* `packets` is not empty. The result may have others too. */
static __rte_always_inline uint64_t test_step(struct inspection *inspection,
                                              const struct step *step, uint64_t packets)
{
	if (step->kind == STEP_RANGE && step->subject == SUBJECT_PACKET)
		return column_in_range(field_column(inspection, step->field),
		                       inspection_count(inspection), step->range);
	if (step->kind == STEP_TRANSPORT_BYTES &&
	    likely(step->index <= inspection->least_transport))
		return packets;
	if (step->kind == STEP_TRAIT)
		return step->index == TRAIT_CT_KNOWN && inspection->precedes_conntrack
		               ? packets
		               : inspection->traits[step->index];
	return step->subject != SUBJECT_PACKET ? test_ifaces(inspection, step, packets)
	                                       : test_otherwise(inspection, step, packets);
}

#include <criterion/criterion.h>

#include "fwd/base/clock.h"
#include "fwd/packet/headers.h"
#include "sflow/datagram.h"
#include "sflow/talkers.h"

static uint32_t word_at(const uint8_t *bytes, size_t index)
{
	return __builtin_bswap32(read_word(bytes + 4 * index));
}

Test(datagram, the_largest_samples_fit_and_a_large_ifindex_takes_the_expanded_form)
{
	static const uint8_t frame[DATAGRAM_FRAME_MAX];
	static const uint32_t start[] = {3, 256, 9, 0, 1 << 24,     1000, 5,
	                                 2, 0,   7, 1, DISCARD_ACL, 3};
	const struct sflow_flow flow = {.sequence = 9,
	                                .source = 1 << 24,
	                                .rate = 1000,
	                                .pool = 5,
	                                .lost = 2,
	                                .input = 7,
	                                .output = {OUTPUT_DISCARDED, DISCARD_ACL},
	                                .header = frame,
	                                .header_length = sizeof(frame),
	                                .in_vlan = 1,
	                                .has_next_hop = true,
	                                .next_hop.family = IPV6};
	struct sflow_datagram datagram = {0};
	const uint8_t *bytes;
	size_t size;

	while (datagram_has_room(&datagram))
		datagram_add_flow(&datagram, &flow);
	bytes = datagram_finish(&datagram, &(struct sflow_origin){.agent.family = IPV6}, &size);
	cr_assert_leq(size, DATAGRAM_BYTES);
	cr_assert_eq(size, 40 + word_at(bytes, 9) * 264);
	for (size_t i = 0; i < RTE_DIM(start); i++)
		cr_assert_eq(word_at(bytes, 10 + i), start[i], "word %zu", i);

	datagram_add_counters(&datagram, &(struct if_entry){.ifindex = 3}, 1);
	bytes = datagram_finish(&datagram, &(struct sflow_origin){0}, &size);
	cr_assert_eq(word_at(bytes, 7), 4);
	cr_assert_eq(word_at(bytes, 11), 3);
}

static struct talkers talkers;

static struct sample tagged_udp(uint32_t source, uint32_t rate)
{
	struct sample sample = {.rate = rate, .length = 100, .header_length = 100};
	uint8_t *frame = sample.header + TAG_BYTES;

	write_be16(sample.header + FRAME_TYPE, RTE_ETHER_TYPE_VLAN);
	write_be16(frame + FRAME_TYPE, RTE_ETHER_TYPE_IPV4);
	frame[FRAME_IP] = 0x45;
	frame[IPV4_PROTOCOL] = IPPROTO_UDP;
	write_be16(frame + IPV4_LENGTH, 82);
	write_be16(frame + IPV4_SOURCE, 0xc612);
	write_be16(frame + IPV4_SOURCE + 2, source);
	write_be16(frame + IPV4_PAYLOAD + 2, 53);
	return sample;
}

static json_t *top(json_t *report, const char *list, const char *key)
{
	return json_object_get(json_array_get(json_object_get(report, list), 0), key);
}

Test(talkers, one_source_stands_out_from_more_than_there_is_room_for_and_then_ages_out)
{
	const uint64_t gap = NANOSECONDS_PER_SECOND / 10000;
	uint64_t now = 0;
	json_t *report;

	for (uint32_t i = 0; i < 3 * TALKERS_SAMPLES; i++, now += gap) {
		const struct sample sample = tagged_udp(i % 64 == 0 ? 0 : i, 1000);

		talkers_add(&talkers, &sample, now);
	}
	report = talkers_report(&talkers, now, 3);
	cr_assert_eq(json_array_size(json_object_get(report, "sources")), 3);
	cr_assert_str_eq(json_string_value(top(report, "sources", "name")), "198.18.0.0");
	cr_assert_float_eq(json_real_value(top(report, "sources", "share")), 1 / 64.0, 1e-9);
	cr_assert_str_eq(json_string_value(top(report, "ports", "name")), "udp/53");
	cr_assert_float_eq(json_real_value(top(report, "ports", "packets_per_second")), 1e7, 1);
	json_decref(report);

	report = talkers_report(&talkers, now + TALKERS_SECONDS * NANOSECONDS_PER_SECOND, 3);
	cr_assert_eq(json_array_size(json_object_get(report, "sources")), 0);
	json_decref(report);
}

Test(talkers, a_sample_weighs_its_rate_and_a_frame_cut_short_names_only_what_it_has)
{
	struct sample heavy = tagged_udp(1, 1000), light = tagged_udp(2, 1);
	json_t *report;

	heavy.header_length = TAG_BYTES + IPV4_PAYLOAD + 3;
	talkers_add(&talkers, &heavy, 0);
	for (light.header_length = 0; light.header_length <= 100; light.header_length++)
		talkers_add(&talkers, &light, 0);
	report = talkers_report(&talkers, NANOSECONDS_PER_SECOND, 3);
	cr_assert_str_eq(json_string_value(top(report, "sources", "name")), "198.18.0.1");
	cr_assert_str_eq(json_string_value(top(report, "ports", "name")), "udp");
	cr_assert_eq(json_integer_value(top(report, "destinations", "samples")),
	             1 + 101 - TAG_BYTES - IPV4_PAYLOAD);
	json_decref(report);
}

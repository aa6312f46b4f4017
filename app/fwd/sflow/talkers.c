#include "sflow/talkers.h"

#include <stdio.h>
#include <stdlib.h>

#include "fwd/base/clock.h"
#include "sflow/flow_sample.h"

/* It has no padding, for memcmp(). One list uses the address, and another the rest. */
struct talker_key {
	struct ip_address address;
	uint8_t protocol;
	uint16_t has_port, port;
};

struct tally {
	struct talker_key key;
	uint32_t samples;
	uint64_t packets, bytes, discarded; /* estimates */
};

/* The samples that count, by their numbers, and the time that they cover. */
struct span {
	uint64_t first, end;
	double seconds;
	struct tally total;
};

void talkers_reset(struct talkers *talkers, uint64_t now)
{
	talkers->started_at = now;
	talkers->count = 0;
}

static bool has_ports(uint8_t protocol)
{
	return protocol == IPPROTO_TCP || protocol == IPPROTO_UDP || protocol == IPPROTO_SCTP;
}

void talkers_add(struct talkers *talkers, const struct sample *sample, uint64_t time)
{
	struct talker_sample *kept = &talkers->latest[talkers->count++ % TALKERS_SAMPLES];
	struct ip_packet packet;
	const uint8_t *ports;

	*kept = (struct talker_sample){.time = time,
	                               .rate = sample->rate,
	                               .length = sample->length,
	                               .is_discarded = sample_is_discarded(sample),
	                               .is_ip = sample_parse(sample, &packet)};
	if (!kept->is_ip)
		return;
	kept->source = ip_address_of(packet.family, packet.source);
	kept->destination = ip_address_of(packet.family, packet.destination);
	kept->protocol = packet.transport.protocol;
	ports = has_ports(kept->protocol) ? ip_transport(&packet, 2 * sizeof(uint16_t)) : NULL;
	if (ports != NULL) {
		kept->has_ports = true;
		kept->source_port = read_be16(ports);
		kept->destination_port = read_be16(ports + sizeof(uint16_t));
	}
}

static const struct talker_sample *sample_at(const struct talkers *talkers, uint64_t number)
{
	return &talkers->latest[number % TALKERS_SAMPLES];
}

static struct tally tally_of(const struct talker_sample *sample, enum talker_list list)
{
	struct tally tally = {.samples = 1,
	                      .packets = sample->rate,
	                      .bytes = (uint64_t)sample->rate * sample->length,
	                      .discarded = sample->is_discarded ? sample->rate : 0};

	if (list == TALKER_SOURCES || list == TALKER_DESTINATIONS) {
		tally.key.address = list == TALKER_SOURCES ? sample->source : sample->destination;
	} else {
		tally.key.protocol = sample->protocol;
		tally.key.has_port = sample->has_ports;
		tally.key.port =
			list == TALKER_PORTS ? sample->destination_port : sample->source_port;
	}
	return tally;
}

static void add_to(struct tally *sum, struct tally part)
{
	sum->samples += part.samples;
	sum->packets += part.packets;
	sum->bytes += part.bytes;
	sum->discarded += part.discarded;
}

static struct span span_of(const struct talkers *talkers, uint64_t now)
{
	const uint64_t age =
		RTE_MIN(now - talkers->started_at, TALKERS_SECONDS * NANOSECONDS_PER_SECOND);
	struct span span = {.first = talkers->count, .end = talkers->count};
	uint64_t since = now - age;

	while (span.first > 0 && span.end - span.first < TALKERS_SAMPLES &&
	       sample_at(talkers, span.first - 1)->time >= since)
		add_to(&span.total, tally_of(sample_at(talkers, --span.first), TALKER_SOURCES));
	if (span.end - span.first == TALKERS_SAMPLES)
		since = sample_at(talkers, span.first)->time;
	span.seconds = seconds_between(since, RTE_MAX(now, since + NANOSECONDS_PER_MILLISECOND));
	return span;
}

static int by_key(const void *a, const void *b)
{
	return memcmp(&((const struct tally *)a)->key, &((const struct tally *)b)->key,
	              sizeof(struct talker_key));
}

static int by_packets(const void *left, const void *right)
{
	const struct tally *a = left, *b = right;

	if (a->packets == b->packets)
		return by_key(a, b);
	return a->packets < b->packets ? 1 : -1;
}

/* Leaves one tally for each key in `tallies`, the busiest first. Returns how many. */
static size_t rank(const struct talkers *talkers, const struct span *span, enum talker_list list,
                   struct tally *tallies)
{
	size_t count = 0, keys = 0;

	for (uint64_t number = span->first; number < span->end; number++) {
		if (sample_at(talkers, number)->is_ip)
			tallies[count++] = tally_of(sample_at(talkers, number), list);
	}
	qsort(tallies, count, sizeof(*tallies), by_key);
	for (size_t i = 0; i < count; i++) {
		if (keys > 0 && by_key(&tallies[keys - 1], &tallies[i]) == 0)
			add_to(&tallies[keys - 1], tallies[i]);
		else
			tallies[keys++] = tallies[i];
	}
	qsort(tallies, keys, sizeof(*tallies), by_packets);
	return keys;
}

static json_t *name_of(const struct talker_key *key, enum talker_list list)
{
	static const char *const protocols[UINT8_MAX + 1] = {
		[IPPROTO_ICMP] = "icmp", [IPPROTO_IGMP] = "igmp",     [IPPROTO_TCP] = "tcp",
		[IPPROTO_UDP] = "udp",   [IPPROTO_GRE] = "gre",       [IPPROTO_ESP] = "esp",
		[IPPROTO_AH] = "ah",     [IPPROTO_ICMPV6] = "icmpv6", [IPPROTO_SCTP] = "sctp",
	};

	if (list == TALKER_SOURCES || list == TALKER_DESTINATIONS)
		return json_string(ip_address_text(&key->address).text);
	if (protocols[key->protocol] == NULL)
		return json_sprintf("protocol %u", key->protocol);
	return key->has_port ? json_sprintf("%s/%u", protocols[key->protocol], key->port)
	                     : json_string(protocols[key->protocol]);
}

static json_t *with_rates(json_t *object, const struct tally *tally, const struct span *span)
{
	json_object_set_new(object, "samples", json_integer(tally->samples));
	json_object_set_new(object, "packets_per_second",
	                    json_real(tally->packets / span->seconds));
	json_object_set_new(object, "bits_per_second",
	                    json_real(8.0 * tally->bytes / span->seconds));
	return object;
}

static json_t *row_json(const struct tally *tally, const struct span *span, enum talker_list list)
{
	json_t *row =
		with_rates(json_pack("{s:o}", "name", name_of(&tally->key, list)), tally, span);

	json_object_set_new(row, "share", json_real((double)tally->packets / span->total.packets));
	json_object_set_new(row, "dropped_share",
	                    json_real((double)tally->discarded / tally->packets));
	return row;
}

json_t *talkers_report(const struct talkers *talkers, uint64_t now, unsigned limit)
{
	static const char *const names[TALKER_LISTS] = {"sources", "destinations", "ports",
	                                                "source_ports"};
	const struct span span = span_of(talkers, now);
	struct tally *tallies = malloc(TALKERS_SAMPLES * sizeof(*tallies));
	json_t *report;

	if (tallies == NULL)
		return NULL;
	report = with_rates(json_pack("{s:f}", "seconds", span.seconds), &span.total, &span);
	for (enum talker_list list = 0; list < TALKER_LISTS; list++) {
		const size_t count = rank(talkers, &span, list, tallies);
		json_t *rows = json_array();

		for (size_t i = 0; i < count && i < limit; i++)
			json_array_append_new(rows, row_json(&tallies[i], &span, list));
		json_object_set_new(report, names[list], rows);
	}
	free(tallies);
	return report;
}

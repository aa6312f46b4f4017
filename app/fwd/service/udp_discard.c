#include "service/udp_discard.h"

#include "service/udp_datagram.h"

static const struct udp_entry *find(const struct udp_table *table,
                                    const struct endpoint *destination)
{
	for (unsigned i = 0; i < table->count; i++) {
		const struct service_settings *settings = table->entries[i].settings;

		for (unsigned at = 0; at < settings->listen_count; at++) {
			if (endpoint_overlaps(&settings->listen[at], destination))
				return &table->entries[i];
		}
	}
	return NULL;
}

static bool allows(const struct service_settings *settings, const struct endpoint *source)
{
	for (unsigned i = 0; i < settings->allow_count; i++) {
		if (ip_prefix_contains(&settings->allow[i], &source->address))
			return true;
	}
	return settings->allow_count == 0;
}

bool udp_discard(const struct udp_table *table, unsigned worker, const struct rte_mbuf *packet,
                 bool verify)
{
	struct udp_datagram datagram;
	enum udp_verdict verdict =
		udp_parse(rte_pktmbuf_mtod(packet, const uint8_t *), packet->data_len, &datagram);
	const struct udp_entry *entry =
		verdict != UDP_FOREIGN ? find(table, &datagram.destination) : NULL;
	struct udp_counters *counters;

	if (entry == NULL)
		return false;
	counters = &entry->counters[worker];
	if (!allows(entry->settings, &datagram.source)) {
		counter_add(&counters->not_allowed, 1);
	} else if (verdict != UDP_WHOLE) {
		counter_add(verdict == UDP_FRAGMENT ? &counters->fragments : &counters->malformed,
		            1);
	} else if (verify && !udp_checksum_is_good(&datagram)) {
		counter_add(&counters->bad_checksums, 1);
	} else {
		counter_add(&counters->bytes, datagram.length - UDP_HEADER);
		counter_add(&counters->datagrams, 1);
	}
	return true;
}

enum service_claim udp_discard_claim(const struct udp_table *table, const struct ip_packet *packet)
{
	struct udp_datagram datagram;
	enum udp_verdict verdict = udp_parse(packet->header, packet->length, &datagram);

	if (verdict == UDP_FOREIGN || find(table, &datagram.destination) == NULL)
		return CLAIM_NONE;
	return verdict == UDP_WHOLE ? CLAIM_NEW : CLAIM_STRAY;
}

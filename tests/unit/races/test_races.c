/*
 * Workers filter and translate while the ruleset is replaced, a set changes and connections come
 * and go. No packet may pass that every ruleset drops, and none may leave untranslated.
 *
 * It does without Criterion, so that it can run under ThreadSanitizer. One thread plays the writers
 * of both nftables and conntrack, as DPDK 22.11's rte_rcu_qsbr_check() has a race between two.
 */
#include <endian.h>
#include <linux/netfilter/nf_conntrack_common.h>
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

#include <rte_udp.h>

#include "flows/tuples.h"
#include "fwd/mirror/conntrack/entries.h"
#include "fwd/mirror/flows.h"
#include "mirror/nft_rig.h"
#include "path/lab.h"

enum {
	WORKERS = 2,
	ROUNDS = 12,
	CONNECTIONS = 600, /* of each family: enough for the index to grow twice */
	PACKETS = 32,      /* of a burst. The first is of connection 0, which every ruleset drops */
	SPACING = CONNECTIONS / PACKETS,
	OTHER_KEYS = 200, /* in the set, so that it has a hash table */
	REQUESTER = 4711,
	PAUSE_MICROSECONDS = 100,
};

struct test_worker {
	pthread_t thread;
	struct forwarder forwarder;
	struct rte_mbuf *packets[IP_FAMILIES][PACKETS];
	_Atomic unsigned dropped, translated;
};

static struct lab lab;
static struct entry_mirror entries;
static struct test_worker workers[WORKERS];
static struct rte_mbuf *originals[IP_FAMILIES][PACKETS];
static atomic_bool is_done;

static uint8_t *transport_of(const struct rte_mbuf *packet, enum ip_family family)
{
	return frame_of(packet) + FRAME_IP + ip_fixed_header_size(family);
}

static struct rte_mbuf *packet_of(enum ip_family family, uint32_t connection)
{
	const struct flow_tuple tuple = masqueraded(family, IPPROTO_UDP, connection).of[0];
	struct rte_mbuf *packet =
		lab_packet(&lab, (struct packet_spec){ip_address_text(&tuple.destination).text,
	                                              ip_address_text(&tuple.source).text,
	                                              .source_port = tuple.source_port,
	                                              .destination_port = tuple.destination_port});

	write_be16(transport_of(packet, family) + 4, sizeof(struct rte_udp_hdr));
	return packet;
}

static void forward_burst(struct test_worker *worker, enum ip_family family)
{
	struct burst burst = {.count = PACKETS};

	for (unsigned i = 0; i < PACKETS; i++) {
		burst.packets[i] = worker->packets[family][i];
		memcpy(frame_of(burst.packets[i]), frame_of(originals[family][i]),
		       burst.packets[i]->data_len);
	}
	forward_variant_find("baseline")->forward(&worker->forwarder, &lab.iface, &burst);
	for (unsigned i = 0; i < PACKETS; i++) {
		const struct flow_tuple reply = masqueraded(family, IPPROTO_UDP, i * SPACING).of[1];
		const uint8_t *transport = transport_of(burst.packets[i], family);
		const size_t address_bytes = ip_bits(family) / 8;

		if (burst.verdicts[i] == verdict_of_reason(DROP_FIREWALL)) {
			RTE_VERIFY(i == 0);
			atomic_fetch_add_explicit(&worker->dropped, 1, memory_order_relaxed);
		} else if (verdict_is_port(burst.verdicts[i]) ||
		           burst.verdicts[i] == VERDICT_HELD) {
			RTE_VERIFY(i != 0 && read_be16(transport) == reply.destination_port);
			RTE_VERIFY(memcmp(transport - 2 * address_bytes, reply.destination.bytes,
			                  address_bytes) == 0);
			atomic_fetch_add_explicit(&worker->translated, 1, memory_order_relaxed);
		}
	}
}

static void *work(void *argument)
{
	struct test_worker *worker = argument;

	while (!is_done) {
		rte_rcu_qsbr_thread_online(lab.fib->reclaim.readers, worker->forwarder.worker);
		for (int family = 0; family < IP_FAMILIES; family++)
			forward_burst(worker, family);
		rte_rcu_qsbr_thread_offline(lab.fib->reclaim.readers, worker->forwarder.worker);
		usleep(PAUSE_MICROSECONDS);
	}
	return NULL;
}

/* As the control thread does for `fwdctl flows`, and the watchdog now and then. */
static void *look_on(void *argument __rte_unused)
{
	for (unsigned turn = 0; !is_done; turn++) {
		struct flow_report reports[64];

		for (uint64_t cursor = 0; cursor != FLOWS_END;)
			flows_list(lab.fib, &cursor, reports, RTE_DIM(reports));
		if (turn % 8 == 0)
			nft_gate_close(&state.gate, NULL);
		usleep(10 * PAUSE_MICROSECONDS);
	}
	return NULL;
}

/* Its counts are read without ordering, which would hide races from the sanitizer. */
static void await_more(const _Atomic unsigned *count)
{
	const unsigned before = atomic_load_explicit(count, memory_order_relaxed);

	while (atomic_load_explicit(count, memory_order_relaxed) == before) {
		state.answered_closing = state.gate.closings;
		nft_state_publish(&state);
		usleep(PAUSE_MICROSECONDS);
	}
}

static void await_workers(void)
{
	for (unsigned i = 0; i < WORKERS; i++) {
		await_more(&workers[i].dropped);
		await_more(&workers[i].translated);
	}
}

static void announce_ports(unsigned type, uint16_t first, uint16_t count)
{
	elements_message(type, "blocked");
	for (uint16_t i = 0; i < count; i++) {
		element();
		put_value(NFTA_SET_ELEM_KEY, &(uint16_t){htobe16(first + 2 * i)}, sizeof(uint16_t));
	}
	announce();
}

/* Each round has a table of its own, with `th sport @blocked counter drop`, a limit and NAT. */
static void replace_ruleset(unsigned round)
{
	forget_kept();
	if (round > 0) {
		table_message(NFT_MSG_DELTABLE, round, 0);
		announce();
	}
	table_message(NFT_MSG_NEWTABLE, round + 1, 0);
	create();
	set_message("blocked", 1, 0, sizeof(uint16_t));
	create();
	create_chain("filter", 2, round % 2 ? NF_INET_FORWARD : NF_INET_PRE_ROUTING);
	chain_message(NFT_MSG_NEWCHAIN, "nat", 3);
	put_hook(NF_INET_POST_ROUTING, "nat", NULL);
	create();
	rule_message(NFT_MSG_NEWRULE, "filter", 4);
	expression("payload");
	put_u32(NFTA_PAYLOAD_DREG, NFT_REG_1);
	put_u32(NFTA_PAYLOAD_BASE, NFT_PAYLOAD_TRANSPORT_HEADER);
	put_u32(NFTA_PAYLOAD_OFFSET, 0);
	put_u32(NFTA_PAYLOAD_LEN, sizeof(uint16_t));
	expression("lookup");
	mnl_attr_put_strz(message, NFTA_LOOKUP_SET, "blocked");
	put_u32(NFTA_LOOKUP_SREG, NFT_REG_1);
	counter_expression(0);
	verdict_expression(NF_DROP, NULL);
	create();
	rule_message(NFT_MSG_NEWRULE, "filter", 5);
	limit_expression(1000);
	counter_expression(0);
	create();
	rule_message(NFT_MSG_NEWRULE, "nat", 6);
	expression("masq");
	create();
	announce_ports(NFT_MSG_NEWSETELEM, 0, 1);
	announce_ports(NFT_MSG_NEWSETELEM, CONNECTIONS, OTHER_KEYS);
	commit();
	install();
}

/* Port 0 goes and comes back within each transaction. */
static void change_set(unsigned step)
{
	announce_ports(NFT_MSG_DELSETELEM, 0, 1);
	announce_ports(NFT_MSG_DELSETELEM, CONNECTIONS + 2 * OTHER_KEYS * step, OTHER_KEYS);
	announce_ports(NFT_MSG_NEWSETELEM, CONNECTIONS + 2 * OTHER_KEYS * (step + 1), OTHER_KEYS);
	await_workers();
	announce_ports(NFT_MSG_NEWSETELEM, 0, 1);
	commit();
}

static void tell_of(uint32_t connection, struct conntrack_entry entry, enum entry_source source)
{
	entry.status = IPS_CONFIRMED | IPS_SRC_NAT | IPS_SEEN_REPLY;
	entry.has_timeout = true;
	entry.timeout = entries.timeouts.seconds[TIMEOUT_UDP];
	entries.now = flow_clock();
	for (int family = 0; family < IP_FAMILIES; family++) {
		memcpy(entry.tuples, masqueraded(family, IPPROTO_UDP, connection).of,
		       sizeof(entry.tuples));
		entries_follow(&entries, &entry, source);
	}
	entries.requests.count = 0;
	reclaim_poll(&lab.fib->reclaim);
}

/* Each round has more of them. Their entries are used again in another order. */
static void change_connections(unsigned round)
{
	const uint32_t count = CONNECTIONS * (round + 1) / ROUNDS;

	for (uint32_t connection = 0; connection < count; connection++)
		tell_of(connection, (struct conntrack_entry){.is_destroyed = true}, SOURCE_EVENT);
	for (uint32_t connection = 0; connection < count; connection++)
		tell_of(connection, (struct conntrack_entry){.is_new = true}, SOURCE_EVENT);
	await_workers();
	entries_distrust(&entries);
	for (int family = 0; family < IP_FAMILIES; family++) {
		for (uint32_t number = 1; number < entries.tables[family]->carved; number++) {
			if (flow_table_has_entry(entries.tables[family], number))
				upkeep_visit(&entries, entries.tables[family], number, true);
		}
	}
	for (uint32_t connection = 0; connection < count; connection++)
		tell_of(connection, (struct conntrack_entry){.mark = round}, SOURCE_ANSWER);
}

static void open_router(void)
{
	lab_open(&lab);
	for (int port = 2; port >= 0; port--) {
		lab.iface.port = port;
		lab.iface.ifindex = 10 + port;
		lab.iface.mtu = RTE_ETHER_MTU;
		lab_vlan(&lab, 0, lab.iface);
	}
	/* A worker would mark it, while another reads it with a vector load, which is not atomic in
	 * C. */
	adjacency_mark_used(nexthop_adjacency(&lab.fib->nexthops, lab.gateway_nexthop));
	RTE_VERIFY(nft_state_init(&state, lab.fib) == 0);
	install();
	replace_ruleset(0);
	entries = (struct entry_mirror){.settings.max_flows = IP_FAMILIES * CONNECTIONS,
	                                .timeouts = conntrack_timeouts_default(),
	                                .requester = REQUESTER};
	for (int family = 0; family < IP_FAMILIES; family++) {
		lab.fib->flows[family] = entries.tables[family] =
			flow_table_create(family, CONNECTIONS, &lab.fib->reclaim);
		for (unsigned i = 0; i < PACKETS; i++) {
			originals[family][i] = packet_of(family, i * SPACING);
			for (unsigned worker = 0; worker < WORKERS; worker++)
				workers[worker].packets[family][i] = packet_of(family, i * SPACING);
		}
	}
}

static void close_router(void)
{
	reclaim_wait(&lab.fib->reclaim);
	for (int family = 0; family < IP_FAMILIES; family++) {
		flow_table_destroy(entries.tables[family]);
		rte_pktmbuf_free_bulk(originals[family], PACKETS);
		for (unsigned worker = 0; worker < WORKERS; worker++)
			rte_pktmbuf_free_bulk(workers[worker].packets[family], PACKETS);
	}
	free(entries.requests.items);
	nft_state_destroy(&state);
	forget_kept();
	lab_close(&lab);
}

int main(void)
{
	pthread_t onlooker;
	cpu_set_t allowed;

	/* DPDK pins this thread to one CPU, and new ones would inherit that. */
	sched_getaffinity(0, sizeof(allowed), &allowed);
	open_router();
	sched_setaffinity(0, sizeof(allowed), &allowed);
	for (unsigned i = 0; i < WORKERS; i++) {
		workers[i].forwarder = (struct forwarder){lab.fib, i, .pass = filter_pass_create()};
		RTE_VERIFY(pthread_create(&workers[i].thread, NULL, work, &workers[i]) == 0);
	}
	RTE_VERIFY(pthread_create(&onlooker, NULL, look_on, NULL) == 0);
	for (unsigned round = 0; round < ROUNDS; round++) {
		change_connections(round);
		for (unsigned step = 0; step < 3; step++)
			change_set(step);
		replace_ruleset(round + 1);
		await_workers();
	}
	is_done = true;
	pthread_join(onlooker, NULL);
	for (unsigned i = 0; i < WORKERS; i++) {
		pthread_join(workers[i].thread, NULL);
		printf("worker %u dropped %u packets and translated %u\n", i, workers[i].dropped,
		       workers[i].translated);
		free(workers[i].forwarder.pass);
	}
	close_router();
	return 0;
}

#include "rig.h"

#include <arpa/inet.h>
#include <poll.h>
#include <stdio.h>

#include <rte_ether.h>

#include "fwd/mirror/answer.h"

enum {
	TURNS_MAX = 100000,
};

struct mirror *mirror;

static bool accept_twin(void *context __rte_unused, unsigned port __rte_unused,
                        const struct interface_view *view __rte_unused)
{
	return true;
}

static bool is_twin(void *context __rte_unused, unsigned port __rte_unused,
                    const struct link *link __rte_unused)
{
	return true;
}

static void ignore(void *context __rte_unused)
{
}

/* `start` is the subnet's addresses up to the host's number. */
static void add_subnet(int ifindex, const char *start, unsigned length)
{
	char text[64], own[64];

	snprintf(own, sizeof(own), "%s1", start);
	linux_add_route(ROUTE(own, {NULL, ifindex}, .table = RT_TABLE_LOCAL, .type = RTN_LOCAL,
	                      .scope = RT_SCOPE_HOST),
	                0);
	snprintf(text, sizeof(text), "%s0/%u", start, length);
	linux_add_route(ROUTE(text, {NULL, ifindex}), 0);
	snprintf(text, sizeof(text), "%s1/%u", start, length);
	linux_set_address((struct fake_address){text, ifindex});
	for (uint8_t host = 2; host <= 3; host++) {
		snprintf(text, sizeof(text), "%s%u", start, host);
		linux_set_neighbor(NEIGHBOR(text, ifindex, host));
	}
}

void rig_start(void)
{
	static const struct link_settings settings = {.ifindexes = {EM0, EM1}, .port_count = 2};
	static const struct netns netns;
	struct link_client client = {accept_twin, is_twin, ignore, NULL};
	struct error error;

	linux_set_link(LINK(EM0));
	linux_set_link(LINK(EM1));
	linux_set_link(LINK(VETH, .kind = "veth"));
	add_subnet(EM0, "198.18.0.", 24);
	add_subnet(EM1, "198.18.1.", 24);
	add_subnet(EM0, "2001:db8:0::", 64);
	add_subnet(EM1, "2001:db8:1::", 64);
	for (int family = 0; family < IP_FAMILIES; family++) {
		linux_add_rule(RULE(0, RT_TABLE_LOCAL, .is_ipv6 = family));
		linux_add_rule(RULE(32766, RT_TABLE_MAIN, .is_ipv6 = family));
	}
	linux_add_rule(RULE(32767, RT_TABLE_DEFAULT));
	mirror = mirror_create(&netns, fib_create(1), &settings, client, &error);
	cr_assert_not_null(mirror, "%s", error.text);
	mirror_load(mirror);
	linux_clear_counts();
}

void rig_stop(void)
{
	struct fib *fib = mirror->fib;

	mirror_destroy(mirror);
	fib_destroy(fib);
}

enum mirror_progress settle(void)
{
	enum mirror_progress progress = MIRROR_BUSY;

	for (unsigned turns = 0; progress == MIRROR_BUSY && turns < TURNS_MAX; turns++)
		progress = mirror_work(mirror);
	cr_assert_neq(progress, MIRROR_BUSY, "the mirror never comes to rest");
	return progress;
}

void poll_links(void)
{
	uint64_t ticket = mirror_request_poll(mirror);

	while (!mirror_has_polled(mirror, ticket)) {
		poll(&(struct pollfd){.fd = mirror_fd(mirror), .events = POLLIN}, 1, -1);
		settle();
	}
}

void work_until(enum resync_state state)
{
	for (unsigned turns = 0; mirror->routes.resync.state != state && turns < TURNS_MAX; turns++)
		mirror_work(mirror);
	cr_assert_eq(mirror->routes.resync.state, state);
}

void add_host_routes(const char *first, unsigned count, struct fake_nexthop to)
{
	struct ip_address address = parse_prefix(first).address;
	uint8_t *last = &address.bytes[ip_bits(address.family) / 8 - 1];
	char text[INET6_ADDRSTRLEN];

	for (; count > 0; count--) {
		inet_ntop(ip_socket_family(address.family), address.bytes, text, sizeof(text));
		linux_add_route(ROUTE(text, to), 0);
		if (++*last == 0)
			last[-1]++;
	}
}

const char *verdict_of(const char *address, uint32_t mark, int ifindex)
{
	static const char *const kinds[] = {
		[ANSWER_UNKNOWN] = "linux",     [ANSWER_OWN] = "local",
		[ANSWER_NO_ROUTE] = "no route", [ANSWER_BLACKHOLE] = "blackhole",
		[ANSWER_ROUTED] = "unresolved", [ANSWER_VRF] = "vrf",
	};
	struct ip_prefix host = parse_prefix(address);
	struct question question = question_for(&host.address);
	static char text[256];
	struct answer answer;
	FILE *out;

	question.key.fields[ROUTE_MARK] = mark;
	if (ifindex != 0)
		route_key_set_arrival(&question.key,
		                      &interface_find(&mirror->links.interfaces, ifindex)->iface);
	answer_of_fwd(mirror->fib, &question, &answer);
	if (answer.count == 0)
		return kinds[answer.kind];
	out = fmemopen(text, sizeof(text), "w");
	for (unsigned i = 0; i < answer.count; i++) {
		const struct adjacency *adjacency = &answer.members[i].adjacency;
		unsigned mtu = adjacency->max_frame - RTE_ETHER_HDR_LEN;

		fprintf(out, "%s%u:%u", i > 0 ? " " : "", adjacency->port,
		        adjacency->destination[MAC_BYTES - 1]);
		if (answer.members[i].weight != 1)
			fprintf(out, "*%u", answer.members[i].weight);
		if (mtu != RTE_ETHER_MTU)
			fprintf(out, "/%u", mtu);
		if (adjacency->metrics.advmss != 0)
			fprintf(out, " advmss %u", adjacency->metrics.advmss);
	}
	fclose(out);
	return text;
}

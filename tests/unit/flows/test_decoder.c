#include <criterion/criterion.h>

#include "flows/events.h"
#include "flows/tuples.h"

static struct conntrack_entry entry_of(enum ip_family family, uint8_t protocol)
{
	const struct tuple_pair pair = masqueraded(family, protocol, 1234);

	return (struct conntrack_entry){{pair.of[0], pair.of[1]},
	                                .id = 77,
	                                .status = IPS_CONFIRMED | IPS_SRC_NAT,
	                                .mark = 0x01020304,
	                                .timeout = 300,
	                                .sender = 9,
	                                .tcp_state = protocol == IPPROTO_TCP
	                                                     ? TCP_CONNTRACK_ESTABLISHED
	                                                     : TCP_CONNTRACK_NONE,
	                                .has_timeout = true,
	                                .is_new = true,
	                                .is_liberal = protocol == IPPROTO_TCP};
}

Test(conntrack_decoder, reads_each_protocol_of_each_family)
{
	static const uint8_t protocols[] = {IPPROTO_TCP, IPPROTO_UDP, IPPROTO_ICMP};

	for (int i = 0; i < IP_FAMILIES * 3; i++) {
		const struct conntrack_entry sent = entry_of(i / 3, protocols[i % 3]);
		struct conntrack_entry got;

		cr_assert(conntrack_read(event_of(&sent), &got));
		cr_assert(flow_tuple_equal(&got.tuples[0], &sent.tuples[0]) &&
		          flow_tuple_equal(&got.tuples[1], &sent.tuples[1]));
		cr_assert(got.id == 77 && got.status == sent.status && got.mark == sent.mark &&
		          got.timeout == 300 && got.sender == 9);
		cr_assert(got.tcp_state == sent.tcp_state && got.is_liberal == sent.is_liberal);
		cr_assert(got.is_new && got.has_timeout && !got.is_destroyed && !got.is_helped);
	}
}

Test(conntrack_decoder, refuses_zones_other_protocols_other_icmp_and_clashes)
{
	struct conntrack_entry sent = entry_of(IPV4, IPPROTO_UDP), got;
	struct nlmsghdr *message = event_of(&sent);

	mnl_attr_put_u16(message, CTA_ZONE, htons(1));
	cr_assert_not(conntrack_read(message, &got));
	sent.status |= IPS_UNTRACKED;
	cr_assert_not(conntrack_read(event_of(&sent), &got));
	sent = entry_of(IPV4, IPPROTO_SCTP);
	cr_assert_not(conntrack_read(event_of(&sent), &got));
	sent = entry_of(IPV4, IPPROTO_ICMP);
	sent.tuples[FLOW_ORIGINAL].source_port = 13 << 8; /* a timestamp */
	cr_assert_not(conntrack_read(event_of(&sent), &got));
}

Test(conntrack_decoder, tells_of_helpers_proxies_and_adjusted_sequences)
{
	static const uint16_t nests[] = {CTA_HELP, CTA_SYNPROXY};
	struct conntrack_entry sent = entry_of(IPV6, IPPROTO_TCP), got;

	for (size_t i = 0; i < MNL_ARRAY_SIZE(nests); i++) {
		struct nlmsghdr *message = event_of(&sent);

		mnl_attr_nest_end(message, mnl_attr_nest_start(message, nests[i]));
		cr_assert(conntrack_read(message, &got) && got.is_helped);
	}
	sent.status |= IPS_SEQ_ADJUST;
	cr_assert(conntrack_read(event_of(&sent), &got) && got.is_helped);
}

Test(conntrack_decoder, refuses_a_message_that_ends_within_its_tuples)
{
	const struct conntrack_entry sent = entry_of(IPV6, IPPROTO_UDP);
	struct nlmsghdr *message = event_of(&sent);
	const struct nlattr *parts[CTA_ID + 1];
	struct conntrack_entry got;

	netlink_attributes(message, sizeof(struct nfgenmsg), parts, MNL_ARRAY_SIZE(parts));
	message->nlmsg_len = (const char *)parts[CTA_ID] - (const char *)message;
	cr_assert(conntrack_read(message, &got));
	while (--message->nlmsg_len >= sizeof(*message))
		cr_assert_not(conntrack_read(message, &got));
}

Test(conntrack_decoder, the_longest_request_fits_its_room)
{
	const struct conntrack_request all = {false, true, true, 3, 1, IPS_ASSURED};
	_Alignas(8) char buffer[2 * CONNTRACK_REQUEST_BYTES];

	cr_assert_leq(conntrack_put_request(buffer, masqueraded(IPV6, IPPROTO_ICMP, 1).of, &all)
	                      ->nlmsg_len,
	              CONNTRACK_REQUEST_BYTES);
}

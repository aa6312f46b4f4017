/* Reads the packet that `route get` is to try. Its arguments are `address`, and fwdctl's flags. */
#include <ctype.h>

#include "command/arguments.h"
#include "command/probe.h"
#include "syntax/value.h"

static int read_addresses(struct flow_tuple *tuple, const struct control_call *call,
                          struct error *error)
{
	if (value_address(argument_text(call, "address") ?: "", &tuple->destination, error) != 0)
		return -EINVAL;
	/* Make up a source that nobody has (RFC 5737, RFC 3849). */
	ip_address_parse(tuple->destination.family == IPV4 ? "203.0.113.254"
	                                                   : "2001:db8:ffff:ffff::fffe",
	                 &tuple->source);
	if (argument_address(call, "from", &tuple->source, error) != 0)
		return -EINVAL;
	if (tuple->source.family != tuple->destination.family)
		return error_set(error, EINVAL,
		                 "%s is %s, and the destination is not\n"
		                 "  give two addresses of one family",
		                 ip_address_text(&tuple->source).text,
		                 ip_family_name(tuple->source.family));
	return 0;
}

static int read_protocol(struct flow_tuple *tuple, const struct control_call *call,
                         struct error *error)
{
	static const char *const names[] = {"tcp", "udp", "icmp", NULL};
	const uint8_t numbers[] = {IPPROTO_TCP, IPPROTO_UDP,
	                           icmp_protocol_of(tuple->source.family)};
	const char *name = argument_text(call, "protocol") ?: "tcp";
	uint32_t number = 0;
	int result;

	if (isdigit((uint8_t)name[0])) {
		result = argument_number(call, "protocol", 0, UINT8_MAX, &number, error);
		tuple->protocol = number;
		return result;
	}
	result = value_choice("protocol", name, names, error);
	if (result < 0)
		return result;
	tuple->protocol = numbers[result];
	return 0;
}

/* Refuses a flag that would describe nothing in this packet. */
static int check_flags_fit(const struct flow_tuple *tuple, const struct control_call *call,
                           struct error *error)
{
	bool is_icmp = flow_tuple_is_echo(tuple);
	const struct {
		const char *name, *protocols;
		bool fits;
	} flags[] = {
		{"sport", "tcp or udp", !is_icmp},
		{"dport", "tcp or udp", !is_icmp},
		{"flags", "tcp", tuple->protocol == IPPROTO_TCP},
		{"icmp-type", "icmp", is_icmp},
		{"icmp-code", "icmp", is_icmp},
		{"icmp-id", "icmp", is_icmp},
	};

	for (size_t i = 0; i < RTE_DIM(flags); i++) {
		if (!flags[i].fits && argument_text(call, flags[i].name) != NULL)
			return error_set(error, EINVAL,
			                 "--%s is not for this protocol\n"
			                 "  leave it out, or give --protocol %s",
			                 flags[i].name, flags[i].protocols);
	}
	return 0;
}

static int read_ports(struct flow_tuple *tuple, const struct control_call *call,
                      struct error *error)
{
	uint32_t sport = 49152, dport = 9, code = 0, id = 0;
	uint32_t type = echo_kind(tuple->source.family, FLOW_ORIGINAL) >> 8;

	if (argument_number(call, "sport", 0, UINT16_MAX, &sport, error) ||
	    argument_number(call, "dport", 0, UINT16_MAX, &dport, error) ||
	    argument_number(call, "icmp-type", 0, UINT8_MAX, &type, error) ||
	    argument_number(call, "icmp-code", 0, UINT8_MAX, &code, error) ||
	    argument_number(call, "icmp-id", 0, UINT16_MAX, &id, error))
		return -EINVAL;
	tuple->source_port = flow_tuple_is_echo(tuple) ? type << 8 | code : sport;
	tuple->destination_port = flow_tuple_is_echo(tuple) ? id : dport;
	return 0;
}

/* Names with a comma or a space between. */
static int read_tcp_flags(uint8_t *flags, const char *text, struct error *error)
{
	/* In the order of their bits. The last is past the byte. */
	static const char *const names[] = {"fin", "syn", "rst", "psh",  "ack",
	                                    "urg", "ecn", "cwr", "none", NULL};

	*flags = 0;
	do {
		int bit = value_next_choice("flags", &text, names, error);

		if (bit < 0)
			return bit;
		*flags |= (uint8_t)(1 << bit);
	} while (*text++ != '\0');
	return 0;
}

int probe_read(struct probe *probe, const struct control_call *call, struct error *error)
{
	uint32_t size = PROBE_SIZE_MIN, ttl = 64, dscp = 0;

	if (read_addresses(&probe->tuple, call, error) ||
	    read_protocol(&probe->tuple, call, error) ||
	    check_flags_fit(&probe->tuple, call, error) || read_ports(&probe->tuple, call, error) ||
	    read_tcp_flags(&probe->tcp_flags, argument_text(call, "flags") ?: "syn", error) ||
	    argument_number(call, "size", PROBE_SIZE_MIN, MTU_MAX, &size, error) ||
	    argument_number(call, "ttl", 0, UINT8_MAX, &ttl, error) ||
	    argument_number(call, "dscp", 0, 63, &dscp, error) ||
	    argument_number(call, "mark", 0, UINT32_MAX, &probe->mark, error))
		return -EINVAL;
	probe->size = size;
	probe->ttl = ttl;
	probe->dscp = dscp;
	return 0;
}

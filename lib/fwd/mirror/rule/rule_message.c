#include "fwd/mirror/rule/rule_message.h"

#include <arpa/inet.h>
#include <linux/fib_rules.h>
#include <stdio.h>
#include <string.h>

/* The attributes of Linux 6.12 to 6.15, which older headers lack. */
enum {
	RULE_DSCP = FRA_DPORT_RANGE + 1,
	RULE_FLOW_LABEL,
	RULE_FLOW_LABEL_MASK,
	RULE_SOURCE_PORT_MASK,
	RULE_DESTINATION_PORT_MASK,
	RULE_DSCP_MASK,
	RULE_ATTRIBUTES,
};

enum {
	/* FIB_RULE_FIND_SADDR only concerns lookups without a source. */
	KNOWN_FLAGS = FIB_RULE_PERMANENT | FIB_RULE_INVERT | FIB_RULE_UNRESOLVED |
	              FIB_RULE_IIF_DETACHED | FIB_RULE_OIF_DETACHED | FIB_RULE_FIND_SADDR,
	DSCP_BITS = 0xfc,
	IPV4_TOS_BITS = 0x1c, /* all that IPv4's `tos` has ever looked at */
	FLOW_LABEL_BITS = 0xfffff,
};

/* The least size of each attribute that is understood, plus 1. */
static const uint8_t known_sizes[RULE_ATTRIBUTES] = {
#define SIZE(type) (sizeof(type) + 1)
	[FRA_DST] = SIZE(uint32_t),
	[FRA_SRC] = SIZE(uint32_t),
	[FRA_IIFNAME] = SIZE(char),
	[FRA_GOTO] = SIZE(uint32_t),
	[FRA_PRIORITY] = SIZE(uint32_t),
	[FRA_FWMARK] = SIZE(uint32_t),
	[FRA_FLOW] = SIZE(uint32_t), /* a realm, which only tc and the firewall can see */
	[FRA_TUN_ID] = SIZE(uint64_t),
	[FRA_SUPPRESS_IFGROUP] = SIZE(uint32_t),
	[FRA_SUPPRESS_PREFIXLEN] = SIZE(uint32_t),
	[FRA_TABLE] = SIZE(uint32_t),
	[FRA_FWMASK] = SIZE(uint32_t),
	[FRA_OIFNAME] = SIZE(char),
	[FRA_PAD] = 1,
	[FRA_L3MDEV] = SIZE(uint8_t),
	[FRA_UID_RANGE] = SIZE(struct fib_rule_uid_range),
	[FRA_PROTOCOL] = SIZE(uint8_t),
	[FRA_IP_PROTO] = SIZE(uint8_t),
	[FRA_SPORT_RANGE] = SIZE(struct fib_rule_port_range),
	[FRA_DPORT_RANGE] = SIZE(struct fib_rule_port_range),
	[RULE_DSCP] = SIZE(uint8_t),
	[RULE_FLOW_LABEL] = SIZE(uint32_t),
	[RULE_FLOW_LABEL_MASK] = SIZE(uint32_t),
	[RULE_SOURCE_PORT_MASK] = SIZE(uint16_t),
	[RULE_DESTINATION_PORT_MASK] = SIZE(uint16_t),
	[RULE_DSCP_MASK] = SIZE(uint8_t),
#undef SIZE
};

static bool knows_attributes(const struct nlmsghdr *message)
{
	const struct nlattr *attribute;

	mnl_attr_for_each(attribute, message, sizeof(struct fib_rule_hdr)) {
		const uint16_t type = mnl_attr_get_type(attribute);

		if (type >= RULE_ATTRIBUTES || known_sizes[type] == 0 ||
		    mnl_attr_get_payload_len(attribute) + 1 < known_sizes[type])
			return false;
	}
	return true;
}

static uint8_t byte_of(const struct nlattr *attribute, uint8_t otherwise)
{
	return attribute != NULL ? mnl_attr_get_u8(attribute) : otherwise;
}

static bool read_prefix(const struct nlattr *attribute, enum ip_family family, unsigned length,
                        struct ip_prefix *prefix)
{
	const void *bytes = netlink_payload(attribute, ip_bits(family) / 8);
	struct ip_address address;

	if (length == 0)
		return true;
	if (bytes == NULL || length > ip_bits(family))
		return false;
	address = ip_address_of(family, bytes);
	*prefix = ip_prefix_of(&address, length);
	return true;
}

/* Only a single port can have a mask. */
static struct port_selector port_selector_of(const struct nlattr *ports, const struct nlattr *mask)
{
	const struct fib_rule_port_range *range = netlink_payload(ports, sizeof(*range));
	const uint16_t bits = mask != NULL ? mnl_attr_get_u16(mask) : 0;

	if (range == NULL)
		return (struct port_selector){0};
	if (bits == 0)
		return (struct port_selector){UINT16_MAX, range->start, range->end};
	return (struct port_selector){bits, range->start & bits, range->start & bits};
}

/* Before Linux 5.18, a `tos` could have ECN's bits, and IPv6 compared those too. */
static void read_tos(struct ip_rule *rule, uint8_t tos, const struct nlattr *const *attributes,
                     enum ip_family family, bool is_old_kernel)
{
	if (attributes[RULE_DSCP] != NULL) {
		rule->tos = byte_of(attributes[RULE_DSCP], 0) << 2;
		rule->tos_mask = byte_of(attributes[RULE_DSCP_MASK], DSCP_BITS >> 2) << 2;
	} else if (tos != 0) {
		rule->tos = tos;
		rule->tos_mask = family == IPV4  ? IPV4_TOS_BITS
		                 : is_old_kernel ? UINT8_MAX
		                                 : DSCP_BITS;
		rule->never_matches |= (tos & ~rule->tos_mask) != 0;
	}
}

/* Transit is routed as for user 0, and so are the services' replies. It comes by no tunnel. */
static void read_selectors(struct ip_rule *rule, const struct fib_rule_hdr *header,
                           const struct nlattr *const *attributes)
{
	const struct fib_rule_uid_range *users =
		netlink_payload(attributes[FRA_UID_RANGE], sizeof(*users));

	rule->is_inverted = header->flags & FIB_RULE_INVERT;
	rule->never_matches = header->flags & (FIB_RULE_IIF_DETACHED | FIB_RULE_OIF_DETACHED) ||
	                      (users != NULL && users->start != 0) ||
	                      attributes[FRA_TUN_ID] != NULL;
	rule->is_l3mdev = byte_of(attributes[FRA_L3MDEV], 0) != 0;
	rule->mark_mask = netlink_u32(attributes[FRA_FWMASK], 0);
	rule->mark = netlink_u32(attributes[FRA_FWMARK], 0) & rule->mark_mask;
	rule->flow_label_mask =
		ntohl(netlink_u32(attributes[RULE_FLOW_LABEL_MASK], 0)) & FLOW_LABEL_BITS;
	rule->flow_label =
		ntohl(netlink_u32(attributes[RULE_FLOW_LABEL], 0)) & rule->flow_label_mask;
	rule->protocol = byte_of(attributes[FRA_IP_PROTO], 0);
	rule->source_port =
		port_selector_of(attributes[FRA_SPORT_RANGE], attributes[RULE_SOURCE_PORT_MASK]);
	rule->destination_port = port_selector_of(attributes[FRA_DPORT_RANGE],
	                                          attributes[RULE_DESTINATION_PORT_MASK]);
}

static void read_lookup(struct ip_rule *rule, const struct fib_rule_hdr *header,
                        const struct nlattr *const *attributes)
{
	const int32_t length = (int32_t)netlink_u32(attributes[FRA_SUPPRESS_PREFIXLEN], UINT32_MAX);

	rule->table = rule->is_l3mdev ? 0 : netlink_u32(attributes[FRA_TABLE], header->table);
	rule->suppresses = length >= 0;
	if (rule->suppresses)
		rule->suppress_length =
			(unsigned)length < ip_bits(IPV6) ? (unsigned)length : ip_bits(IPV6);
	/* `not l3mdev` names no table where it matches. */
	if (attributes[FRA_SUPPRESS_IFGROUP] == NULL &&
	    (rule->is_l3mdev ? !rule->is_inverted : rule->table != 0))
		rule->action = IP_RULE_LOOKUP;
}

/* It keeps its selectors, since any rule for ports makes Linux read those of all packets. */
static void disarm(struct ip_rule *rule)
{
	rule->never_matches = true;
	rule->is_inverted = false;
}

static void read_action(struct ip_rule *rule, const struct fib_rule_hdr *header,
                        const struct nlattr *const *attributes)
{
	rule->action = IP_RULE_UNKNOWN;
	switch (header->action) {
	case FR_ACT_TO_TBL:
		read_lookup(rule, header, attributes);
		break;
	case FR_ACT_GOTO:
		rule->action = IP_RULE_GOTO;
		rule->target = netlink_u32(attributes[FRA_GOTO], 0);
		if (header->flags & FIB_RULE_UNRESOLVED)
			disarm(rule);
		break;
	case FR_ACT_NOP:
		disarm(rule);
		break;
	case FR_ACT_BLACKHOLE:
		rule->action = IP_RULE_BLACKHOLE;
		break;
	case FR_ACT_UNREACHABLE:
	case FR_ACT_PROHIBIT:
		rule->action = IP_RULE_REJECT;
		break;
	default:
		break;
	}
}

bool rule_message_read(const struct nlmsghdr *message, enum ip_family family, bool is_old_kernel,
                       struct rule_message *decoded)
{
	const struct fib_rule_hdr *header = netlink_header(message, sizeof(*header));
	const struct nlattr *attributes[RULE_ATTRIBUTES];
	struct ip_rule *rule = &decoded->rule;

	if (header == NULL || header->family != ip_socket_family(family))
		return false;
	netlink_attributes(message, sizeof(*header), attributes, RULE_ATTRIBUTES);
	memset(decoded, 0, sizeof(*decoded));
	rule->priority = netlink_u32(attributes[FRA_PRIORITY], 0);
	/* An unknown attribute may widen another, as the masks did when they came. */
	if (header->flags & ~(uint32_t)KNOWN_FLAGS || !knows_attributes(message) ||
	    !read_prefix(attributes[FRA_SRC], family, header->src_len, &rule->from) ||
	    !read_prefix(attributes[FRA_DST], family, header->dst_len, &rule->to)) {
		rule_give_up(rule);
		return true;
	}
	read_selectors(rule, header, attributes);
	read_tos(rule, header->tos, attributes, family, is_old_kernel);
	read_action(rule, header, attributes);
	if (!(header->flags & FIB_RULE_IIF_DETACHED))
		snprintf(decoded->iif, sizeof(decoded->iif), "%s",
		         netlink_text(attributes[FRA_IIFNAME]));
	if (!(header->flags & FIB_RULE_OIF_DETACHED))
		snprintf(decoded->oif, sizeof(decoded->oif), "%s",
		         netlink_text(attributes[FRA_OIFNAME]));
	return true;
}

#include "fwd/mirror/rule/rule_reader.h"

#include <errno.h>
#include <linux/fib_rules.h>
#include <linux/rtnetlink.h>

#include <rte_common.h>

#include "fwd/mirror/rule/rule_message.h"

static const uint32_t stock_tables[] = {RT_TABLE_LOCAL, RT_TABLE_MAIN, RT_TABLE_DEFAULT};

enum rule_dialect rule_dialect_of(const char *release)
{
	char *rest;
	const unsigned long major = strtoul(release, &rest, 10);
	const unsigned long version =
		1000 * major + (*rest == '.' ? strtoul(rest + 1, NULL, 10) : 0);

	if (version < 5018)
		return RULES_BEFORE_5_18;
	return version < 6015 ? RULES_BEFORE_6_15 : RULES_OF_TODAY;
}

int rule_list_set_stock(struct rule_list *list, enum ip_family family)
{
	static const uint32_t priorities[] = {0, 32766, 32767};

	list->rules.count = 0;
	for (size_t i = 0; i < RTE_DIM(stock_tables) - (family == IPV6); i++) {
		const struct ip_rule rule = {.priority = priorities[i], .table = stock_tables[i]};

		if (!array_push(&list->rules, rule))
			return -ENOMEM;
	}
	return 0;
}

bool rule_is_unconditional(const struct ip_rule *rule)
{
	return !rule->is_inverted && !rule->never_matches && !rule->is_l3mdev &&
	       (rule->from.length | rule->to.length | rule->iif | rule->oif | rule->mark_mask |
	        rule->tos_mask | rule->flow_label_mask | rule->protocol | rule->source_port.mask |
	        rule->destination_port.mask) == 0;
}

bool rule_list_is_stock(const struct rule_list *list)
{
	for (size_t i = 0; i < list->rules.count; i++) {
		const struct ip_rule *rule = &list->rules.items[i];

		if (i == RTE_DIM(stock_tables) || !rule_is_unconditional(rule) ||
		    rule->action != IP_RULE_LOOKUP || rule->table != stock_tables[i] ||
		    rule->suppresses)
			return false;
	}
	return list->rules.count >= 2;
}

static void read_ifindex(const struct nlmsghdr *message, void *ifindex)
{
	const struct ifinfomsg *header = netlink_header(message, sizeof(*header));

	if (header != NULL)
		*(int *)ifindex = header->ifi_index;
}

/* A rule may go by an alternative name, so Linux is asked about any other. Returns 0 for none. */
static int ifindex_of(struct rule_reader *reader, const char *name)
{
	const struct interface_table *interfaces = reader->interfaces;
	int ifindex = 0;

	for (size_t i = 0; i < interfaces->count; i++) {
		if (strcmp(interfaces->sorted[i].link.name, name) == 0)
			return interfaces->sorted[i].link.ifindex;
	}
	netlink_begin(&reader->netlink, RTM_GETLINK, 0, sizeof(struct ifinfomsg));
	mnl_attr_put_strz(netlink_message(&reader->netlink), IFLA_IFNAME, name);
	return netlink_call(&reader->netlink, read_ifindex, &ifindex) == 0 ? ifindex : 0;
}

/* For a rule whose selectors match all that Linux's do, and perhaps more. */
static void leave_to_linux(struct ip_rule *rule)
{
	if (rule->is_inverted)
		rule_give_up(rule);
	rule->action = IP_RULE_UNKNOWN;
}

/* IPv6 is routed as if it had come in by the VRF's device, so kernels agree on what that matches.
 */
static void bind_iif(struct ip_rule *rule, const struct iface *iface, enum ip_family family,
                     enum rule_dialect dialect)
{
	const bool is_sure = iface->is_vrf ? dialect != RULES_BEFORE_6_15 || family == IPV6
	                                   : dialect != RULES_BEFORE_5_18 || iface->vrf == 0;

	rule->iif_is_vrf = iface->is_vrf && (family == IPV4 || dialect != RULES_BEFORE_6_15);
	if (!is_sure)
		leave_to_linux(rule);
}

/* No lookup of fwd's names any other interface than those that it follows, and the loopback. */
static void bind_interfaces(struct rule_reader *reader, struct rule_message *decoded,
                            enum ip_family family)
{
	const int iif = decoded->iif[0] != '\0' ? ifindex_of(reader, decoded->iif) : -1;
	const int oif = decoded->oif[0] != '\0' ? ifindex_of(reader, decoded->oif) : -1;
	const struct interface_view *in = interface_find(reader->interfaces, iif),
				    *out = interface_find(reader->interfaces, oif);
	struct ip_rule *rule = &decoded->rule;

	rule->iif = RTE_MAX(iif, 0);
	rule->oif = RTE_MAX(oif, 0);
	rule->never_matches |= (iif > LOOPBACK_IFINDEX && in == NULL) || (oif > 0 && out == NULL);
	if (rule->never_matches)
		return;
	if (in != NULL)
		bind_iif(rule, &in->iface, family, reader->dialect);
	/* Linux has it bound to an interface that no longer goes by that name. */
	if (iif == 0 || oif == 0 || (out != NULL && out->iface.vrf != 0))
		leave_to_linux(rule);
}

struct rule_dump {
	enum ip_family family;
	bool is_old_kernel, is_out_of_memory, names_interfaces;
	ARRAY(struct rule_message) messages;
};

static void take_rule(const struct nlmsghdr *message, void *context)
{
	struct rule_dump *dump = context;
	const struct fib_rule_hdr *header = netlink_header(message, sizeof(*header));
	struct rule_message decoded;

	if (!rule_message_read(message, dump->family, dump->is_old_kernel, &decoded))
		return;
	dump->is_out_of_memory |= !array_push(&dump->messages, decoded);
	dump->names_interfaces |= decoded.iif[0] != '\0' || decoded.oif[0] != '\0' ||
	                          header->flags & (FIB_RULE_IIF_DETACHED | FIB_RULE_OIF_DETACHED);
}

static int dump_rules(struct netlink *netlink, struct rule_dump *dump, bool *came_in_parts)
{
	struct fib_rule_hdr *request =
		netlink_begin(netlink, RTM_GETRULE, NLM_F_DUMP, sizeof(*request));
	int result;

	request->family = ip_socket_family(dump->family);
	for (result = netlink_send(netlink) ?: 1; result > 0;) {
		const size_t before = dump->messages.count;

		result = netlink_read(netlink, take_rule, dump);
		*came_in_parts |= before > 0 && dump->messages.count > before;
		if (dump->messages.count > IP_RULES_MAX) {
			netlink_close(netlink); /* the only way to end a dump early */
			return -E2BIG;
		}
	}
	return result == 0 && dump->is_out_of_memory ? -ENOMEM : result;
}

int rule_list_read(struct rule_list *list, struct rule_reader *reader, enum ip_family family)
{
	struct rule_dump dump = {.family = family,
	                         .is_old_kernel = reader->dialect == RULES_BEFORE_5_18};
	int result;

	list->rules.count = 0;
	list->came_in_parts = false;
	result = reader->netlink.socket == NULL
	                 ? netlink_open(&reader->netlink, reader->netns, NETLINK_ROUTE)
	                 : 0;
	result = result ?: dump_rules(&reader->netlink, &dump, &list->came_in_parts);
	list->names_interfaces = dump.names_interfaces;
	for (size_t i = 0; result == 0 && i < dump.messages.count; i++) {
		bind_interfaces(reader, &dump.messages.items[i], family);
		if (!array_push(&list->rules, dump.messages.items[i].rule))
			result = -ENOMEM;
	}
	free(dump.messages.items);
	return result == -EOPNOTSUPP || result == -EAFNOSUPPORT ? rule_list_set_stock(list, family)
	                                                        : result;
}

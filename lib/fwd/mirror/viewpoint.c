#include "fwd/mirror/viewpoint.h"

#include <netinet/in.h>

#include "fwd/table/flow_tuple.h"

/* A host of the prefix that is unlikely to be the router; or one that nobody has (RFC 5737, 3849).
 */
static struct ip_address source_in(const struct ip_prefix *prefix, enum ip_family family)
{
	struct ip_address source = prefix->address;

	if (prefix->length == 0)
		ip_address_parse(family == IPV4 ? "203.0.113.254" : "2001:db8:ffff:ffff::fffe",
		                 &source);
	for (unsigned bit = prefix->length; prefix->length > 0 && bit < ip_bits(family); bit++)
		source.bytes[bit / 8] |= 0xaa & 0x80 >> bit % 8;
	return source;
}

/* The rule's own `iif`, or else any interface of the right VRF, if its transit is fwd's. */
static const struct iface *way_in(const struct interface_table *interfaces,
                                  const struct ip_rule *rule, const struct iface *vrf,
                                  enum ip_family family)
{
	const struct interface_view *named = interface_find(interfaces, (int)rule->iif);

	if (named != NULL && !named->iface.is_vrf)
		return iface_is_fast(&named->iface, family) ? &named->iface : NULL;
	vrf = named != NULL ? &named->iface : vrf;
	for (size_t i = 0; i < interfaces->count; i++) {
		const struct iface *iface = &interfaces->sorted[i].iface;

		if (!iface->is_vrf && iface->up && iface->bond == 0 &&
		    iface_is_fast(iface, family) && iface->vrf == (vrf != NULL ? vrf->vrf : 0))
			return iface;
	}
	return NULL;
}

/* Linux takes a question only for these protocols. */
static void set_transport(struct route_key *key, const struct ip_rule *rule)
{
	if (rule->protocol == IPPROTO_TCP || rule->protocol == icmp_protocol_of(key->family))
		key->fields[ROUTE_PROTOCOL] = rule->protocol;
	if (key->fields[ROUTE_PROTOCOL] != icmp_protocol_of(key->family))
		key->fields[ROUTE_PORTS] =
			(uint32_t)rule->source_port.low << 16 | rule->destination_port.low;
}

/* Returns false if Linux cannot be asked for a packet that the rule matches. */
static bool aim_at(struct question *question, const struct route_selection *selection,
                   const struct ip_rule *rule, const struct iface *vrf)
{
	struct route_key *key = &question->key;
	const struct ip_address source = source_in(&rule->from, key->family);
	const struct ip_prefix host = ip_host_prefix(&source);
	/* IPv4 lets the router's own packets have only its own addresses as their source. */
	const bool arrives =
		rule->iif > LOOPBACK_IFINDEX || (key->family == IPV4 && rule->from.length > 0);
	const struct iface *in =
		arrives ? way_in(selection->interfaces, rule, vrf, key->family) : NULL;

	if ((arrives && in == NULL) || select_is_reserved(&host) || (vrf != NULL && !vrf->up))
		return false;
	if (arrives || key->family == IPV6)
		route_key_set_address(key, ROUTE_SOURCE, source.bytes);
	key->fields[ROUTE_MARK] = rule->mark;
	key->fields[ROUTE_FIRST_WORD] = (rule->tos & 0xfc) << route_tos_shift(key->family);
	set_transport(key, rule);
	route_key_set_vrf(key, vrf);
	if (in != NULL)
		route_key_set_arrival(key, in);
	question->may_refuse_source =
		in != NULL && key->family == IPV4 &&
		(in->rp_filter != RP_FILTER_OFF ||
	         own_sources_may_have(&selection->fib->own_sources, read_word(source.bytes)));
	return true;
}

static bool add(struct viewpoints *viewpoints, const struct route_selection *selection,
                const struct ip_rule *rule, const struct iface *vrf, enum ip_family family)
{
	struct viewpoint viewpoint = {
		.table = vrf != NULL ? vrf->vrf_table : rule->table,
		.order = viewpoints->sorted.count,
		.to = rule->to,
		.question = question_for(&(struct ip_address){.family = family}),
	};

	if (viewpoint.table == 0 || viewpoint.table == TABLE_ID_LOCAL)
		viewpoint.table = TABLE_ID_MAIN;
	return !aim_at(&viewpoint.question, selection, rule, vrf) ||
	       array_push(&viewpoints->sorted, viewpoint);
}

/* An inverted rule gets a packet for each side. One that nothing matches gets none. */
static bool add_for_rule(struct viewpoints *viewpoints, const struct route_selection *selection,
                         const struct ip_rule *rule, enum ip_family family)
{
	const struct interface_table *interfaces = selection->interfaces;
	bool fits = true;

	if (rule->is_inverted)
		fits = add(viewpoints, selection, &(struct ip_rule){.table = rule->table}, NULL,
		           family);
	if (rule->never_matches)
		return fits;
	if (!rule->is_l3mdev)
		return fits && add(viewpoints, selection, rule, NULL, family);
	for (size_t i = 0; fits && i < interfaces->count; i++) {
		if (interfaces->sorted[i].iface.is_vrf)
			fits = add(viewpoints, selection, rule, &interfaces->sorted[i].iface,
			           family);
	}
	return fits;
}

static int compare_tables(const struct viewpoint *a, const struct viewpoint *b)
{
	if (a->question.key.family != b->question.key.family)
		return a->question.key.family == IPV4 ? -1 : 1;
	return (a->table > b->table) - (a->table < b->table);
}

static int compare(const void *left, const void *right)
{
	const struct viewpoint *a = left, *b = right;

	return compare_tables(a, b) ?: (a->order > b->order) - (a->order < b->order);
}

bool viewpoints_add(struct viewpoints *viewpoints, const struct rule_part *rules,
                    enum ip_family family)
{
	const struct route_selection *selection = &rules->routes->selection;
	const struct rule_list *list = &rules->families[family].list;
	const bool has_rules = fib_rules(selection->fib, family) != NULL;
	struct viewpoint *sorted;

	if (!add(viewpoints, selection, &(struct ip_rule){0}, NULL, family))
		return false;
	for (size_t i = 0; has_rules && i < list->rules.count; i++) {
		if (!add_for_rule(viewpoints, selection, &list->rules.items[i], family))
			return false;
	}
	sorted = viewpoints->sorted.items;
	qsort(sorted, viewpoints->sorted.count, sizeof(*sorted), compare);
	for (size_t i = 0; i < viewpoints->sorted.count; i++)
		sorted[i].takes_all = i == 0 || compare_tables(&sorted[i - 1], &sorted[i]) != 0;
	return true;
}

static int compare_with_first(const void *wanted, const void *viewpoint)
{
	return compare_tables(wanted, viewpoint)
	               ?: -!((const struct viewpoint *)viewpoint)->takes_all;
}

const struct viewpoint *viewpoint_of_table(const struct viewpoints *viewpoints, uint32_t table,
                                           enum ip_family family)
{
	const struct viewpoint wanted = {.table = table == TABLE_ID_LOCAL ? TABLE_ID_MAIN : table,
	                                 .question.key.family = family};

	return viewpoints->sorted.count > 0
	               ? bsearch(&wanted, viewpoints->sorted.items, viewpoints->sorted.count,
	                         sizeof(wanted), compare_with_first)
	               : NULL;
}

/* The fields that are filled one packet or one interface at a time. */
#include <linux/rtnetlink.h>

#include "fwd/packet/parse.h"
#include "fwd/policy/inspection.h"

static uint32_t big_endian_at(const void *bytes)
{
	return __builtin_bswap32(read_word(bytes));
}

struct ip_address inspection_address(const struct inspection *inspection, size_t i, bool is_source)
{
	const column_t *words = &inspection->columns[address_field(inspection->family, is_source)];
	struct ip_address address = {.family = inspection->family};

	for (unsigned word = 0; word < ip_bits(inspection->family) / 32; word++)
		((loose_uint32_t *)address.bytes)[word] = __builtin_bswap32(words[word][i]);
	return address;
}

/* The word at `offset` of `size` bytes, with zeros for any that are past them. */
static uint32_t word_within(const uint8_t *bytes, uint32_t size, uint32_t offset)
{
	uint32_t word = 0;

	if (likely(offset + sizeof(word) <= size))
		return big_endian_at(bytes + offset);
	if (offset < size)
		memcpy(&word, bytes + offset, size - offset);
	return __builtin_bswap32(word);
}

/* Until egress, Linux keeps the header that a packet came with. A VLAN sees it without its tag. */
static uint32_t link_word(const struct inspection *inspection, size_t i, unsigned offset)
{
	const uint8_t *frame = inspection->headers[i] - FRAME_IP;
	const bool is_leaving = inspection->place == PLACE_EGRESS;
	uint8_t header[FRAME_IP + TAG_BYTES] = {0}, *type = header + FRAME_TYPE;

	if (inspection->tagged >> i & 1)
		frame -= TAG_BYTES;
	memcpy(header, is_leaving ? (const void *)inspection->adjacencies[i] : frame, FRAME_TYPE);
	if (inspection->traits[TRAIT_SHOWS_TAG] >> i & 1) {
		write_be16(type, RTE_ETHER_TYPE_VLAN);
		write_be16(header + TAG_CONTROL, is_leaving ? inspection->adjacencies[i]->vlan
		                                            : read_be16(frame + TAG_CONTROL));
		type += TAG_BYTES;
	}
	write_be16(type, ether_type_of(inspection->family));
	return word_within(header, sizeof(header), offset);
}

/*
 * The bytes from the first extension header of a type to the packet's end. Linux looks past AH
 * for it, and not past the fragment header of a later fragment.
 */
static uint32_t extension_size(const uint8_t *header, uint32_t size, uint8_t type)
{
	uint8_t next = header[IPV6_NEXT_HEADER - FRAME_IP];
	uint32_t offset = sizeof(struct rte_ipv6_hdr);

	while (ipv6_is_extension_header(next) || next == IPPROTO_AH) {
		const uint8_t *extension = header + offset;
		uint32_t length;

		if (offset + EXTENSION_UNIT > size)
			return FIELD_UNKNOWN;
		length = next == IPPROTO_FRAGMENT ? EXTENSION_UNIT
		         : next == IPPROTO_AH     ? 4 * (extension[1] + 2)
		                                  : EXTENSION_UNIT * (extension[1] + 1);
		if (offset + length > size)
			return FIELD_UNKNOWN;
		if (next == type)
			return size - offset;
		if (next == IPPROTO_FRAGMENT && read_be16(extension + 2) & RTE_IPV6_EHDR_FO_MASK)
			return 0;
		next = extension[0];
		offset += length;
	}
	return next != type ? 0 : offset < size ? size - offset : FIELD_UNKNOWN;
}

/* With `on`, an address is local only on that interface, and the tables do not tell whose it is. */
static uint32_t ipv4_address_type(uint32_t nexthop, const struct iface *on)
{
	switch (nexthop) {
	case NEXTHOP_LOCAL:
		return on == NULL ? RTN_LOCAL : FIELD_UNKNOWN;
	case NEXTHOP_BROADCAST:
		return on == NULL ? RTN_BROADCAST : FIELD_UNKNOWN;
	case NEXTHOP_MULTICAST:
		return RTN_MULTICAST;
	case NEXTHOP_MARTIAN:
	case NEXTHOP_SLOW:
		return FIELD_UNKNOWN;
	default: /* also without a route: Linux asks only its table of local addresses */
		return RTN_UNICAST;
	}
}

/*
 * The first address of a route without a gateway is anycast, up to a /126. The mirror never gives
 * it a neighbour's nexthop, so one that leads to a neighbour is not such an address.
 */
static bool may_be_anycast(const struct ip_address *address, const struct adjacency *route)
{
	if (address->bytes[IP_ADDRESS_BYTES - 1] % 4 != 0)
		return false;
	if (route->kind != ADJACENCY_GROUP)
		return route->kind != ADJACENCY_NEIGHBOR;
	for (unsigned at = 0; at < group_of(route)->count; at++) {
		if (group_of(route)->members[at].adjacency.kind != ADJACENCY_NEIGHBOR)
			return true;
	}
	return false;
}

static uint32_t ipv6_address_type(const struct fib *fib, const struct ip_address *address,
                                  uint32_t nexthop, const struct iface *on)
{
	/* A subnet's first address may be anycast, and those in ::/32 are of several kinds. */
	const bool is_ordinary = address->bytes[IP_ADDRESS_BYTES - 1] != 0 &&
	                         read_word(address->bytes) != 0 &&
	                         !ipv6_is_link_local(address->bytes);
	const struct prefix_set *own =
		atomic_load_explicit(&fib->own_addresses, memory_order_acquire);
	const struct adjacency *route;

	if (nexthop == NEXTHOP_NONE)
		return RTN_UNREACHABLE;
	if (nexthop == NEXTHOP_BLACKHOLE)
		return RTN_BLACKHOLE;
	if (nexthop == NEXTHOP_LOCAL && on == NULL && is_ordinary &&
	    prefix_set_contains(own, address))
		return RTN_LOCAL;
	/* The given interface's own address is local, even if an ip rule routes it elsewhere. */
	if (on != NULL && fib_rules(fib, IPV6) != NULL && prefix_set_contains(own, address))
		return FIELD_UNKNOWN;
	if (!is_ordinary || nexthop < NEXTHOP_FIRST_TAKEN)
		return FIELD_UNKNOWN;
	route = nexthop_adjacency(&fib->nexthops, nexthop);
	return route->kind >= ADJACENCY_UNRESOLVED && !may_be_anycast(address, route)
	               ? RTN_UNICAST
	               : FIELD_UNKNOWN;
}

/* A VRF's device stands for all its members. */
static bool is_or_is_in(const struct iface *found, const struct iface *wanted)
{
	return found->ifindex == wanted->ifindex || found->vrf_ifindex == wanted->ifindex;
}

/* The interface of a route; but with `wanted`, that or none. */
static uint32_t route_attribute(const struct inspection *inspection, uint32_t nexthop,
                                const struct iface *wanted, unsigned attribute)
{
	const struct fib *fib = inspection->fib;
	const struct adjacency *route = nexthop_adjacency(&fib->nexthops, nexthop);
	const struct iface *found = adjacency_iface(&fib->ifaces, route);

	if (found != NULL)
		return wanted == NULL || is_or_is_in(found, wanted)
		               ? iface_attribute(wanted ?: found, attribute)
		               : 0;
	if (nexthop == NEXTHOP_NONE || nexthop == NEXTHOP_BLACKHOLE || nexthop == NEXTHOP_REJECT ||
	    nexthop == NEXTHOP_THROW || (nexthop == NEXTHOP_LOCAL && inspection->family == IPV4))
		return 0;
	/* Of IPv6's equal paths, some kernels try all and some only one. */
	if (route->kind != ADJACENCY_GROUP || wanted == NULL || inspection->family == IPV6)
		return FIELD_UNKNOWN;
	for (unsigned at = 0; at < group_of(route)->count; at++) {
		found = adjacency_iface(&fib->ifaces, &group_of(route)->members[at].adjacency);
		if (found != NULL && is_or_is_in(found, wanted))
			return iface_attribute(wanted, attribute);
	}
	return FIELD_UNKNOWN; /* Linux also tries the paths that are down */
}

/*
 * The expression ignores link state, in IPv6 only on some kernels. A link without carrier is not
 * the one that is wanted, and a route over it is still a route, so some answers hold either way.
 */
static uint32_t route_answer(const struct inspection *inspection, const struct field *field,
                             size_t i, const struct iface *wanted)
{
	const struct nexthop_table *nexthops = &inspection->fib->nexthops;
	const struct linkdown_routes *linkdown = &inspection->fib->linkdown[inspection->family];
	const uint32_t nexthop = inspection->columns[field->parent][i];
	const struct adjacency *route = nexthop_adjacency(nexthops, nexthop);
	const bool takes_any = wanted == NULL && field->detail & NFTA_FIB_F_PRESENT;
	const uint32_t answer =
		takes_any && route->kind == ADJACENCY_GROUP
			? 1
			: route_attribute(inspection, nexthop, wanted, field->offset);
	struct ip_address address;

	if (likely(linkdown->count == 0 && !linkdown->is_incomplete && !linkdown->are_elsewhere) ||
	    nexthop == NEXTHOP_LOCAL || (answer != 0 ? takes_any : wanted != NULL))
		return answer;
	if (inspection->rules != NULL)
		return FIELD_UNKNOWN;
	address = inspection_address(inspection, i, field->detail & NFTA_FIB_F_SADDR);
	return linkdown_route_may_win(linkdown, nexthops, address.bytes, route) ? FIELD_UNKNOWN
	                                                                        : answer;
}

static uint32_t fib_answer(const struct inspection *inspection, const struct field *field, size_t i,
                           const struct iface *iface)
{
	const uint32_t nexthop = inspection->columns[field->parent][i];
	struct ip_address address;

	if (!(inspection->routed_by_table >> i & 1))
		return FIELD_UNKNOWN;
	if (field->kind == FIELD_ROUTE_IFACE)
		return route_answer(inspection, field, i, iface);
	if (inspection->in_vrf >> i & 1 || (iface != NULL && iface->vrf != 0))
		return FIELD_UNKNOWN;
	if (inspection->family == IPV4)
		return ipv4_address_type(nexthop, iface);
	address = inspection_address(inspection, i, field->detail & NFTA_FIB_F_SADDR);
	return ipv6_address_type(inspection->fib, &address, nexthop, iface);
}

static void fill_fib(const struct inspection *inspection, const struct field *field,
                     uint32_t *column)
{
	const bool names_iface = field->detail & (NFTA_FIB_F_IIF | NFTA_FIB_F_OIF);
	const struct iface_groups *groups =
		inspection->ifaces[field->detail & NFTA_FIB_F_OIF ? SUBJECT_OUT : SUBJECT_IN];

	for (size_t group = 0; group < groups->count; group++) {
		FOR_EACH_BIT(i, groups->packets[group] & inspection->scope)
			column[i] = fib_answer(inspection, field, i,
			                       names_iface ? groups->ifaces[group] : NULL);
	}
}

void inspection_fill_singly(struct inspection *inspection, unsigned number)
{
	const struct field *field = &inspection->program->fields[number];
	const uint32_t *parent = inspection->columns[field->parent];
	const uint32_t *sizes = inspection_sizes(inspection, inspection->place);
	const struct iface_groups *groups;
	uint32_t *column = inspection->columns[number];

	switch (field->kind) {
	case FIELD_SPREAD:
		groups = inspection->ifaces[inspection->program->fields[field->parent].subject];
		for (size_t group = 0; group < groups->count; group++) {
			FOR_EACH_BIT(i, groups->packets[group])
				column[i] = parent[group];
		}
		break;
	case FIELD_EXTHDR_SIZE:
		FOR_EACH_BIT(i, inspection->scope)
			column[i] = extension_size(inspection->headers[i], sizes[i], field->detail);
		break;
	case FIELD_WORD:
		FOR_EACH_BIT(i, inspection->scope) {
			uint32_t size = parent[i] <= sizes[i] ? parent[i] : 0;

			column[i] = word_within(inspection->headers[i] + sizes[i] - size, size,
			                        field->offset);
		}
		break;
	case FIELD_LINK_WORD:
		FOR_EACH_BIT(i, inspection->scope)
			column[i] = link_word(inspection, i, field->offset);
		break;
	default:
		fill_fib(inspection, field, column);
	}
}

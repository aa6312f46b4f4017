#include "fwd/mirror/question.h"

#include <stdio.h>

struct question question_for(const struct ip_address *destination)
{
	struct question question = {
		.key = {.family = destination->family,
	                .fields = {
				[ROUTE_PROTOCOL] = IPPROTO_UDP, [ROUTE_IIF] = LOOPBACK_IFINDEX}}};

	route_key_set_address(&question.key, ROUTE_DESTINATION, destination->bytes);
	return question;
}

void question_describe(const struct question *question, const struct interface_table *interfaces,
                       char *text, size_t size)
{
	const struct route_key *key = &question->key;
	const struct ip_address source = route_key_address(key, ROUTE_SOURCE);
	const struct interface_view *in = interface_find(interfaces, (int)key->fields[ROUTE_IIF]),
				    *vrf = interface_find(interfaces, (int)key->fields[ROUTE_VRF]);
	const struct interface_view *named = in ?: vrf;

	snprintf(text, size, "from %s%s%s mark %#x tos %#x ipproto %u sport %u dport %u",
	         ip_address_text(&source).text,
	         in != NULL    ? " iif "
	         : vrf != NULL ? " vrf "
	                       : "",
	         named != NULL ? named->link.name : "", key->fields[ROUTE_MARK],
	         route_query_tos(key), key->fields[ROUTE_PROTOCOL], key->fields[ROUTE_PORTS] >> 16,
	         key->fields[ROUTE_PORTS] & UINT16_MAX);
}

#include "locals.h"

#include <linux/rtnetlink.h>
#include <netinet/in.h>

struct local_list {
	size_t count;
	struct steer_local locals[STEER_LOCALS_MAX];
};

static void add(struct local_list *list, struct ip_address address, uint16_t port, uint8_t protocol)
{
	struct steer_local local = {
		.port = htons(port), .protocol = protocol, .is_ipv6 = address.family == IPV6};

	memcpy(local.address, address.bytes, sizeof(local.address));
	if (list->count < STEER_LOCALS_MAX)
		list->locals[list->count++] = local;
}

static void take_listener(const struct endpoint *endpoint, bool is_udp, void *list)
{
	add(list, endpoint->address, endpoint->port, is_udp ? IPPROTO_UDP : IPPROTO_TCP);
}

/* Where there are both, IFA_ADDRESS is the far end of a point-to-point link. */
static void take_address(const struct nlmsghdr *message, void *list)
{
	const struct ifaddrmsg *header = netlink_header(message, sizeof(*header));
	const struct nlattr *attributes[IFA_LOCAL + 1];
	enum ip_family family;
	const void *bytes;

	if (header == NULL || (header->ifa_family != AF_INET && header->ifa_family != AF_INET6))
		return;
	family = header->ifa_family == AF_INET ? IPV4 : IPV6;
	netlink_attributes(message, sizeof(*header), attributes, MNL_ARRAY_SIZE(attributes));
	bytes = netlink_payload(attributes[IFA_LOCAL] ?: attributes[IFA_ADDRESS],
	                        ip_bits(family) / 8);
	if (bytes != NULL)
		add(list, ip_address_of(family, bytes), 0, 0);
}

/* After a failure the last list stands, until the mirror's next tick brings another try. */
void locals_publish(struct router *router)
{
	struct local_list *list = config_has_xdp(router->config) ? malloc(sizeof(*list)) : NULL;
	bool is_whole;

	if (list == NULL)
		return;
	list->count = 0;
	services_each_listener(router->services, take_listener, list);
	netlink_begin(&router->netlink, RTM_GETADDR, NLM_F_DUMP, sizeof(struct ifaddrmsg));
	is_whole = netlink_call(&router->netlink, take_address, list) == 0 &&
	           !router->netlink.interrupted;
	for (unsigned i = 0; is_whole && i < router->config->port_count; i++) {
		if (router->loans[i].steering != NULL)
			steering_set_locals(router->loans[i].steering, list->locals, list->count);
	}
	free(list);
}

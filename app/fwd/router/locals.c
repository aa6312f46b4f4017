#include "router/locals.h"

#include <linux/rtnetlink.h>
#include <netinet/in.h>

#include "fwd/linux/addresses.h"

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

static void take_address(const struct nlmsghdr *message, void *list)
{
	struct interface_address address;

	if (address_read(message, &address))
		add(list, address.own, 0, 0);
}

/* After a failure the old list stays in force, and the mirror's next tick tries again. */
void locals_publish(struct router *router)
{
	struct local_list *list = config_has_xdp(router->config) ? malloc(sizeof(*list)) : NULL;
	bool is_whole;

	if (list == NULL)
		return;
	list->count = 0;
	services_each_listener(router->services, take_listener, list);
	netlink_begin(&router->netlink, RTM_GETADDR, NLM_F_DUMP, sizeof(struct ifaddrmsg));
	is_whole = netlink_dump(&router->netlink, take_address, list) == 0;
	for (unsigned i = 0; is_whole && i < router->config->port_count; i++) {
		if (router->attachments[i].steering != NULL)
			steering_set_locals(router->attachments[i].steering, list->locals,
			                    list->count);
	}
	free(list);
}

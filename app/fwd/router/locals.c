#include "router/locals.h"

#include <linux/rtnetlink.h>
#include <netinet/in.h>

#include "fwd/base/log.h"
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

static bool add_addresses(struct router *router, struct local_list *list)
{
	netlink_begin(&router->netlink, RTM_GETADDR, NLM_F_DUMP, sizeof(struct ifaddrmsg));
	return netlink_dump(&router->netlink, take_address, list) == 0;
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
	is_whole = add_addresses(router, list);
	for (unsigned i = 0; is_whole && i < router->config->port_count; i++) {
		if (router->attachments[i].steering != NULL)
			steering_set_locals(router->attachments[i].steering, list->locals,
			                    list->count);
	}
	free(list);
}

static void warn_if_unreachable(const struct endpoint *endpoint, bool is_udp, void *context)
{
	static const struct ip_address wildcard;
	const struct ip_address *address = &endpoint->address;
	const struct local_list *own = context;
	bool is_reachable = memcmp(address->bytes, wildcard.bytes, sizeof(address->bytes)) == 0;

	for (size_t i = 0; !is_reachable && i < own->count; i++)
		is_reachable =
			own->locals[i].is_ipv6 == (address->family == IPV6) &&
			memcmp(own->locals[i].address, address->bytes, sizeof(address->bytes)) == 0;
	if (!is_reachable)
		log_warning("no client can reach %s by %s until the router has that address\n"
		            "  add it to a port, or correct `listen`",
		            endpoint_text(endpoint).text, is_udp ? "UDP" : "TCP");
}

void locals_warn_of_unreachable_listeners(struct router *router)
{
	struct local_list *own = calloc(1, sizeof(*own));

	if (own != NULL && add_addresses(router, own) && own->count < STEER_LOCALS_MAX)
		services_each_listener(router->services, warn_if_unreachable, own);
	free(own);
}

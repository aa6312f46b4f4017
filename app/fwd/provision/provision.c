#include "provision/provision.h"

#include <errno.h>
#include <linux/rtnetlink.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>

#include "config/lines.h"
#include "config/value.h"
#include "fwd/linux/netlink.h"

int provision_add_address(struct provision *provision, const char *twin, const char *text,
                          struct origin origin, struct error *error)
{
	struct provision_address address = {.origin = origin}, *grown;
	int result = value_prefix(text, &address.prefix, error);

	if (result != 0)
		return result;
	grown = reallocarray(provision->addresses, provision->address_count + 1, sizeof(address));
	if (grown == NULL)
		return error_set(error, ENOMEM, "out of memory");
	memcpy(address.device, twin, IFNAMSIZ);
	provision->addresses = grown;
	grown[provision->address_count++] = address;
	return 0;
}

int provision_check(struct provision *provision, const struct provision_site *site,
                    struct error *error)
{
	for (size_t i = 0; i < provision->address_count; i++) {
		const struct provision_address *address = &provision->addresses[i];

		for (unsigned j = 0; j < site->twin_count; j++) {
			if (address->prefix.address.family == IPV6 && site->twins[j].mtu < 1280 &&
			    strcmp(site->twins[j].name, address->device) == 0)
				return error_set(error, EINVAL, "%s:%u: IPv6 needs an MTU of 1280",
				                 address->origin.path, address->origin.line);
		}
	}
	return 0;
}

void provision_free(struct provision *provision)
{
	free(provision->addresses);
}

static int send_addresses(const struct provision *provision, const struct netns *netns,
                          uint16_t type, struct error *error)
{
	struct netlink netlink;
	int result = netlink_open(&netlink, netns, NETLINK_ROUTE);

	if (result != 0)
		return error_set(error, -result, "cannot open netlink: %s", strerror(-result));
	for (size_t i = 0; result == 0 && i < provision->address_count; i++) {
		const struct provision_address *address = &provision->addresses[i];
		const struct ip_address *ip = &address->prefix.address;
		struct ifaddrmsg *header = netlink_begin(
			&netlink, type, type == RTM_NEWADDR ? NLM_F_CREATE | NLM_F_REPLACE : 0,
			sizeof(*header));
		struct ifreq link = {0};

		memcpy(link.ifr_name, address->device, IFNAMSIZ);
		ioctl(netlink_fd(&netlink), SIOCGIFINDEX, &link);
		*header = (struct ifaddrmsg){ip_socket_family(ip->family), address->prefix.length,
		                             ip->family == IPV6 ? IFA_F_NODAD : 0, 0,
		                             link.ifr_ifindex};
		mnl_attr_put(netlink_message(&netlink), IFA_LOCAL, ip_bits(ip->family) / 8,
		             ip->bytes);
		result = netlink_call(&netlink, NULL, NULL);
		if (result != 0)
			error_format(error, "%s:%u: Linux refuses the address: %s",
			             address->origin.path, address->origin.line, netlink.refusal);
	}
	netlink_close(&netlink);
	return result;
}

int provision_apply(const struct provision *provision, const struct netns *netns,
                    struct error *error)
{
	int result = send_addresses(provision, netns, RTM_NEWADDR, error);

	if (result != 0)
		provision_withdraw(provision, netns);
	return result;
}

void provision_withdraw(const struct provision *provision, const struct netns *netns)
{
	struct error ignored;

	send_addresses(provision, netns, RTM_DELADDR, &ignored);
}

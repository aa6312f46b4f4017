#include "fwd/linux/twin.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/if_tun.h>
#include <linux/rtnetlink.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "fwd/linux/link.h"

static int attach(struct twin *twin, const struct netns *netns)
{
	struct ifreq request = {.ifr_flags = (short)(IFF_TAP | IFF_NO_PI | IFF_TUN_EXCL)};
	int control, result;

	memcpy(request.ifr_name, twin->name, IFNAMSIZ);
	if (ioctl(twin->fd, TUNSETIFF, &request) != 0)
		return -errno;
	control = netns_socket(netns, AF_INET, SOCK_DGRAM, 0);
	if (control < 0)
		return control;
	result = ioctl(control, SIOCGIFINDEX, &request) == 0 ? 0 : -errno;
	close(control);
	twin->ifindex = request.ifr_ifindex;
	return result;
}

int twin_create(struct twin *twin, const struct netns *netns, const char *name, struct error *error)
{
	int result;

	*twin = (struct twin){
		.fd = netns_open_file(netns, "/dev/net/tun", O_RDWR | O_NONBLOCK),
		.carrier = true,
	};
	snprintf(twin->name, sizeof(twin->name), "%s", name);
	result = twin->fd < 0 ? twin->fd : attach(twin, netns);
	if (result == 0)
		return 0;
	twin_destroy(twin);
	if (result == -EBUSY)
		return error_set(
			error, EBUSY,
			"an interface named %s already exists\n"
			"  rename the port, set another netns, or stop the fwd that has it",
			name);
	return error_set(error, -result,
	                 "cannot create the TAP interface %s: %s\n"
	                 "  run fwd as root, on a kernel with /dev/net/tun (modprobe tun)",
	                 name, strerror(-result));
}

void twin_destroy(struct twin *twin)
{
	if (twin->fd >= 0)
		close(twin->fd);
	twin->fd = -1;
}

/*
 * Linux solicits no neighbours until its link-local address has passed duplicate detection, a
 * second or two later. Give it the same address (RFC 4291 appendix A) without that wait. Where the
 * twin has no IPv6 this fails, and nothing is lost.
 */
static void add_link_local(const struct twin *twin, struct netlink *netlink,
                           const uint8_t mac[MAC_BYTES])
{
	const uint8_t address[IP_ADDRESS_BYTES] = {
		0xfe, 0x80, [8] = mac[0] ^ 2, mac[1], mac[2], 0xff, 0xfe, mac[3], mac[4], mac[5],
	};
	struct ifaddrmsg *request =
		netlink_begin(netlink, RTM_NEWADDR, NLM_F_CREATE, sizeof(*request));

	*request = (struct ifaddrmsg){AF_INET6, 64, IFA_F_NODAD, RT_SCOPE_LINK, twin->ifindex};
	mnl_attr_put(netlink_message(netlink), IFA_LOCAL, sizeof(address), address);
	netlink_call(netlink, NULL, NULL);
}

int twin_bring_up(const struct twin *twin, struct netlink *netlink, const uint8_t mac[MAC_BYTES],
                  unsigned mtu, struct error *error)
{
	int result =
		link_change(netlink, twin->ifindex, (struct link_change){.mac = mac, .mtu = mtu});

	if (result == 0) {
		add_link_local(twin, netlink, mac);
		result =
			link_change(netlink, twin->ifindex, (struct link_change){.bring_up = true});
	}
	if (result != 0)
		return error_set(error, -result,
		                 "Linux would not bring %s up: %s\n  check its mac and mtu",
		                 twin->name, netlink->refusal);
	return 0;
}

void twin_set_carrier(struct twin *twin, bool carrier)
{
	int on = carrier;

	ioctl(twin->fd, TUNSETCARRIER, &on);
	twin->carrier = carrier;
}

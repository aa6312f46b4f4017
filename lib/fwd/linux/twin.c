#include "fwd/linux/twin.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/if_tun.h>
#include <linux/rtnetlink.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "fwd/base/clock.h"
#include "fwd/linux/keeper.h"

/* Copper at 10G can take this long to train. */
#define SETTLING_TIME (15 * NANOSECONDS_PER_SECOND)

/* The flags show no carrier on an interface that is down, whatever it would have once up. */
static void take_link(const struct nlmsghdr *message, void *context)
{
	const struct ifinfomsg *header = netlink_header(message, sizeof(*header));
	const struct nlattr *attributes[IFLA_CARRIER + 1];
	struct twin *twin = context;
	const uint8_t *carrier;

	if (header == NULL)
		return;
	netlink_attributes(message, sizeof(*header), attributes, MNL_ARRAY_SIZE(attributes));
	carrier = netlink_payload(attributes[IFLA_CARRIER], sizeof(*carrier));
	twin->ifindex = header->ifi_index;
	twin->carrier = carrier != NULL && *carrier;
}

static void set_carrier(struct twin *twin, bool carrier)
{
	int on = carrier;

	ioctl(twin->fd, TUNSETCARRIER, &on);
	twin->carrier = carrier;
}

static int look_up(struct twin *twin, struct netlink *netlink)
{
	netlink_begin(netlink, RTM_GETLINK, 0, sizeof(struct ifinfomsg));
	mnl_attr_put_strz(netlink_message(netlink), IFLA_IFNAME, twin->name);
	return netlink_call(netlink, take_link, twin);
}

/* Returns a descriptor, or -errno. */
static int make_tap(const char name[IFNAMSIZ], const struct netns *netns)
{
	struct ifreq request = {.ifr_flags = (short)(IFF_TAP | IFF_NO_PI | IFF_TUN_EXCL)};
	int fd = netns_open_file(netns, "/dev/net/tun", O_RDWR | O_NONBLOCK), result;

	memcpy(request.ifr_name, name, IFNAMSIZ);
	if (fd < 0 || ioctl(fd, TUNSETIFF, &request) == 0)
		return fd;
	result = -errno;
	close(fd);
	return result;
}

/* Takes the descriptor. What it stood for may have been deleted or renamed since. */
static void adopt(struct twin *twin, int fd)
{
	struct ifreq tap;

	if (fd < 0)
		return;
	twin->adopted = ioctl(fd, TUNGETIFF, &tap) == 0 && strcmp(tap.ifr_name, twin->name) == 0;
	if (!twin->adopted) {
		close(fd);
		return;
	}
	twin->fd = fd;
	twin->settles_until = clock_now() + SETTLING_TIME;
}

int twin_create(struct twin *twin, const struct netns *netns, struct netlink *netlink,
                const char *name, unsigned keep_seconds, struct error *error)
{
	struct keepsake kept = keeper_ask(netns, name);
	int result;

	*twin = (struct twin){0};
	snprintf(twin->name, sizeof(twin->name), "%s", name);
	adopt(twin, kept.twin_fd);
	if (!twin->adopted)
		twin->fd = make_tap(twin->name, netns);
	result = twin->fd < 0 ? twin->fd : look_up(twin, netlink);
	if (result == 0 && keep_seconds > 0) {
		kept.twin_fd = twin->fd;
		twin->keeper = keeper_start(netns, name, kept, keep_seconds, error);
		return twin->keeper < 0 ? twin->keeper : 0;
	}
	if (kept.door_fd >= 0)
		close(kept.door_fd);
	if (result == 0)
		return 0;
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

/* Without carrier it gets no address, and whatever Linux would send on it goes nowhere. */
int twin_borrow(struct twin *twin, const struct netns *netns, struct netlink *netlink,
                const struct link *link, int *inlet, struct error *error)
{
	struct twin tap;
	char name[IFNAMSIZ];
	int result;

	snprintf(name, sizeof(name), "fwd-in%d", link->ifindex);
	result = twin_create(&tap, netns, netlink, name, 0, error);
	if (result != 0) {
		twin_destroy(&tap, true);
		return result;
	}
	set_carrier(&tap, false);
	*inlet = tap.ifindex;
	*twin = (struct twin){.fd = tap.fd, .ifindex = link->ifindex, .borrowed = true};
	memcpy(twin->name, link->name, IFNAMSIZ);
	result = link_change(netlink, tap.ifindex, (struct link_change){.bring_up = true});
	return result == 0 ? 0
	                   : error_set(error, -result, "Linux would not bring %s up: %s", name,
	                               netlink->refusal);
}

void twin_destroy(struct twin *twin, bool undo)
{
	if (undo && twin->keeper > 0 && !twin->adopted)
		keeper_dismiss(twin->keeper);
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

/* Setting even the same MAC would cost the twin its neighbours. */
static int adjust_adopted(const struct twin *twin, struct netlink *netlink, const uint8_t *mac,
                          unsigned mtu)
{
	struct link link;
	int result = link_query(netlink, twin->ifindex, &link);

	if (mac != NULL && memcmp(mac, link.mac, MAC_BYTES) == 0)
		mac = NULL;
	return result != 0 ? result
	                   : link_change(netlink, twin->ifindex,
	                                 (struct link_change){.mac = mac, .mtu = mtu});
}

static int prepare_new(const struct twin *twin, struct netlink *netlink, const uint8_t *mac,
                       unsigned mtu)
{
	int result =
		link_change(netlink, twin->ifindex, (struct link_change){.mac = mac, .mtu = mtu});

	if (result != 0)
		return result;
	add_link_local(twin, netlink, mac);
	return link_change(netlink, twin->ifindex, (struct link_change){.bring_up = true});
}

int twin_bring_up(const struct twin *twin, struct netlink *netlink, const uint8_t mac[MAC_BYTES],
                  bool insisted, unsigned mtu, struct error *error)
{
	int result = twin->adopted ? adjust_adopted(twin, netlink, insisted ? mac : NULL, mtu)
	                           : prepare_new(twin, netlink, mac, mtu);

	if (result != 0)
		return error_set(error, -result,
		                 "Linux would not bring %s up: %s\n  check its mac and mtu",
		                 twin->name, netlink->refusal);
	return 0;
}

bool twin_follow_link(struct twin *twin, bool has_link)
{
	if (has_link)
		twin->settles_until = 0;
	if (has_link == twin->carrier || clock_now() < twin->settles_until)
		return false;
	set_carrier(twin, has_link);
	return true;
}

#include "fwd/linux/twin.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/ethtool.h>
#include <linux/if_tun.h>
#include <linux/rtnetlink.h>
#include <linux/sockios.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "fwd/base/clock.h"
#include "fwd/linux/keeper.h"
#include "fwd/linux/tap_identity.h"

#define MARK_PREFIX "fwd-twin-"

/* How a reserved twin's MAC begins. The rest is random, since a bond may take it over. */
static const uint8_t placeholder_prefix[] = {0x0e, 'f', 'w', 'd'};

/* Copper at 10G can take this long to train. */
#define SETTLING_TIME (15 * NANOSECONDS_PER_SECOND)

/* Reads IFLA_CARRIER, since the flags show no carrier on an interface that is down. */
static void take_link(const struct nlmsghdr *message, void *context)
{
	const struct ifinfomsg *header = netlink_header(message, sizeof(*header));
	const struct nlattr *attributes[IFLA_CARRIER + 1];
	struct twin *twin = context;
	const uint8_t *carrier, *mac;

	if (header == NULL)
		return;
	netlink_attributes(message, sizeof(*header), attributes, MNL_ARRAY_SIZE(attributes));
	carrier = netlink_payload(attributes[IFLA_CARRIER], sizeof(*carrier));
	mac = netlink_payload(attributes[IFLA_ADDRESS], MAC_BYTES);
	twin->is_reserved =
		mac != NULL && memcmp(mac, placeholder_prefix, sizeof(placeholder_prefix)) == 0;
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

struct mark {
	char text[sizeof(MARK_PREFIX) + IFNAMSIZ];
};

static struct mark mark_of(const char *port)
{
	struct mark mark;

	snprintf(mark.text, sizeof(mark.text), MARK_PREFIX "%s", port);
	return mark;
}

static void read_link(const struct nlmsghdr *message, void *link)
{
	link_read(message, link);
}

bool twin_find(struct netlink *netlink, const char *port, struct link *link)
{
	*link = (struct link){0};
	netlink_begin(netlink, RTM_GETLINK, 0, sizeof(struct ifinfomsg));
	mnl_attr_put_strz(netlink_message(netlink), IFLA_ALT_IFNAME, mark_of(port).text);
	return netlink_call(netlink, read_link, link) == 0 && link->exists;
}

/* Returns a descriptor, or -errno. Linux makes the TAP if no interface has the name. */
static int open_tap(const char name[IFNAMSIZ], const struct netns *netns, int flags)
{
	struct ifreq request = {.ifr_flags = (short)(IFF_TAP | IFF_NO_PI | IFF_VNET_HDR | flags)};
	int fd = netns_open_file(netns, "/dev/net/tun", O_RDWR | O_NONBLOCK), result;

	memcpy(request.ifr_name, name, IFNAMSIZ);
	if (fd < 0 || ioctl(fd, TUNSETIFF, &request) == 0)
		return fd;
	result = -errno;
	close(fd);
	return result;
}

/* Takes a keeper's descriptor, or -1. Its TAP may have been deleted or moved since. */
static bool adopt_from_keeper(struct twin *twin, const struct netns *netns, struct netlink *netlink,
                              int fd)
{
	struct ifreq tap;
	struct link link;

	if (fd < 0)
		return false;
	if (look_up(twin, netlink) != 0 || link_query(netlink, twin->ifindex, &link) != 0 ||
	    !tap_is_link(fd, netns, netlink, &link)) {
		close(fd);
		return false;
	}
	twin->fd = fd;
	/* Only opening the TAP anew changes that flag, and it would lose its carrier meanwhile. */
	twin->has_vnet_header = ioctl(fd, TUNGETIFF, &tap) == 0 && tap.ifr_flags & IFF_VNET_HDR;
	twin->settles_until = clock_now() + SETTLING_TIME;
	return true;
}

/* Opens or makes the TAP `twin->name`. `is_marked` says that twin_find() has found it. */
static int open_twin(struct twin *twin, const struct netns *netns, struct netlink *netlink,
                     int keepers_fd, bool is_marked)
{
	twin->adopted = adopt_from_keeper(twin, netns, netlink, keepers_fd);
	if (twin->adopted)
		return 0;
	twin->fd = open_tap(twin->name, netns, is_marked ? IFF_NO_CARRIER : IFF_TUN_EXCL);
	if (twin->fd < 0)
		return twin->fd;
	twin->has_vnet_header = true;
	twin->adopted = is_marked;
	return look_up(twin, netlink);
}

static int explain_failure(const char *name, int result, bool is_marked, struct error *error)
{
	if (result == -EBUSY)
		return error_set(error, EBUSY,
		                 "an interface named %s already exists, and %s\n"
		                 "  rename the port, set another netns, or %s",
		                 name,
		                 is_marked ? "a running fwd has it" : "is no twin that fwd left",
		                 is_marked ? "stop that fwd" : "remove that interface");
	return error_set(error, -result,
	                 "cannot create the TAP interface %s: %s\n"
	                 "  run fwd as root, on a kernel with /dev/net/tun (modprobe tun)",
	                 name, strerror(-result));
}

int twin_create(struct twin *twin, const struct netns *netns, struct netlink *netlink,
                const char *name, unsigned keep_seconds, struct error *error)
{
	struct link left;
	bool is_marked = twin_find(netlink, name, &left);
	struct held_fds held;
	int result;

	*twin = (struct twin){.fd = -1};
	snprintf(twin->name, sizeof(twin->name), "%s", name);
	/* A second twin beside the renamed one would escape the rules that were made for that. */
	if (is_marked && strcmp(left.name, name) != 0)
		return error_set(error, EEXIST,
		                 "its twin has been renamed to %s\n"
		                 "  name it %s again, or run: fwd --remove-twins",
		                 left.name, name);
	held = keeper_ask(netns, name);
	result = open_twin(twin, netns, netlink, held.twin_fd, is_marked);
	if (result == 0 && keep_seconds > 0) {
		held.twin_fd = twin->fd;
		twin->keeper = keeper_start(netns, name, held, keep_seconds, error);
		return twin->keeper < 0 ? twin->keeper : 0;
	}
	if (held.listener_fd >= 0)
		close(held.listener_fd);
	return result == 0 ? 0 : explain_failure(name, result, is_marked, error);
}

int twin_claim(struct twin *twin, const struct netns *netns, struct netlink *netlink,
               const char *port)
{
	struct held_fds held;
	struct link left;

	*twin = (struct twin){.fd = -1};
	if (!twin_find(netlink, port, &left))
		return -ENODEV;
	memcpy(twin->name, left.name, IFNAMSIZ);
	held = keeper_ask(netns, port);
	if (held.listener_fd >= 0)
		close(held.listener_fd);
	return open_twin(twin, netns, netlink, held.twin_fd, true);
}

/* The inlet gets no carrier: it then has no address, and what Linux sends on it goes nowhere. */
int twin_borrow(struct twin *twin, const struct netns *netns, struct netlink *netlink,
                const struct link *link, int *inlet, struct error *error)
{
	struct twin tap = {0};
	int result;

	snprintf(tap.name, sizeof(tap.name), "fwd-in%d", link->ifindex);
	result = open_twin(&tap, netns, netlink, -1, false);
	*twin = (struct twin){
		.fd = tap.fd, .ifindex = link->ifindex, .has_vnet_header = true, .borrowed = true};
	memcpy(twin->name, link->name, IFNAMSIZ);
	if (result == -EBUSY)
		return error_set(error, EBUSY,
		                 "an interface named %s already exists\n"
		                 "  stop the fwd that has %s",
		                 tap.name, link->name);
	if (result != 0)
		return explain_failure(tap.name, result, false, error);
	set_carrier(&tap, false);
	*inlet = tap.ifindex;
	result = link_change(netlink, tap.ifindex, (struct link_change){.bring_up = true});
	return result == 0 ? 0
	                   : error_set(error, -result, "Linux would not bring %s up: %s", tap.name,
	                               netlink->refusal);
}

void twin_close(struct twin *twin, struct netlink *netlink, bool undo)
{
	if (twin->fd < 0)
		return;
	/* The offloads would outlast the descriptor, whose header they need. */
	ioctl(twin->fd, TUNSETOFFLOAD, 0UL);
	if (undo && !twin->adopted) {
		if (twin->keeper > 0)
			keeper_dismiss(twin->keeper);
		ioctl(twin->fd, TUNSETPERSIST, 0UL);
	} else if (undo && (twin->has_old_mac || twin->old_mtu != 0)) {
		link_change(netlink, twin->ifindex,
		            (struct link_change){.mac = twin->has_old_mac ? twin->old_mac : NULL,
		                                 .mtu = twin->old_mtu});
	}
	close(twin->fd);
	twin->fd = -1;
}

int twin_delete(struct twin *twin, struct netlink *netlink)
{
	struct ifinfomsg *request = netlink_begin(netlink, RTM_DELLINK, 0, sizeof(*request));
	int result;

	request->ifi_index = twin->ifindex;
	result = netlink_call(netlink, NULL, NULL);
	twin_close(twin, netlink, false);
	return result;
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

/* Changes only what differs, since setting even the same MAC would flush the twin's neighbours. */
static int adjust_adopted(struct twin *twin, struct netlink *netlink, const uint8_t *mac,
                          unsigned mtu)
{
	struct link link;
	int result = link_query(netlink, twin->ifindex, &link);

	/* A bond gives its members their MAC and MTU. */
	if (result != 0 || link.master_kind == LINK_BOND)
		return result;
	twin->has_old_mac = mac != NULL && memcmp(mac, link.mac, MAC_BYTES) != 0;
	memcpy(twin->old_mac, link.mac, MAC_BYTES);
	twin->old_mtu = mtu != 0 ? link.mtu : 0;
	if (twin->is_reserved && mac != NULL)
		add_link_local(twin, netlink, mac);
	return link_change(netlink, twin->ifindex,
	                   (struct link_change){.mac = twin->has_old_mac ? mac : NULL, .mtu = mtu});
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

static int add_mark(const struct twin *twin, struct netlink *netlink)
{
	struct ifinfomsg *request = netlink_begin(netlink, RTM_NEWLINKPROP, 0, sizeof(*request));
	struct nlmsghdr *message = netlink_message(netlink);
	struct nlattr *list = mnl_attr_nest_start(message, IFLA_PROP_LIST);

	request->ifi_index = twin->ifindex;
	mnl_attr_put_strz(message, IFLA_ALT_IFNAME, mark_of(twin->name).text);
	mnl_attr_nest_end(message, list);
	return netlink_call(netlink, NULL, NULL);
}

/*
 * Marks the twin, and only then makes it persistent, so that a kill leaves none unmarked. It gets
 * an owner because Linux lets every user open a persistent TAP that has none.
 */
static int persist(const struct twin *twin, struct netlink *netlink, struct error *error)
{
	struct link link;
	int result = twin_find(netlink, twin->name, &link) ? 0 : add_mark(twin, netlink);

	if (result == 0 && (ioctl(twin->fd, TUNSETOWNER, (unsigned long)geteuid()) != 0 ||
	                    ioctl(twin->fd, TUNSETPERSIST, 1UL) != 0))
		result = -errno;
	if (result != 0)
		return error_set(error, -result,
		                 "cannot make %s outlive fwd: %s\n  run fwd on Linux 5.5 or later",
		                 twin->name, strerror(-result));
	return 0;
}

static int explain_refusal(const struct twin *twin, const struct netlink *netlink, int result,
                           struct error *error)
{
	return error_set(error, -result, "Linux would not bring %s up: %s\n  check its mac and mtu",
	                 twin->name, netlink->refusal);
}

int twin_reserve(struct twin *twin, struct netlink *netlink, unsigned mtu, struct error *error)
{
	struct link link;
	int result = link_query(netlink, twin->ifindex, &link);

	set_carrier(twin, false);
	memcpy(link.mac, placeholder_prefix, sizeof(placeholder_prefix));
	result = result
	                 ?: link_change(netlink, twin->ifindex,
	                                (struct link_change){
						.mac = link.mac, .mtu = mtu, .bring_up = true});
	return result == 0 ? persist(twin, netlink, error)
	                   : explain_refusal(twin, netlink, result, error);
}

int twin_bring_up(struct twin *twin, struct netlink *netlink, const uint8_t *mac, unsigned mtu,
                  struct error *error)
{
	int result = twin->adopted ? adjust_adopted(twin, netlink, mac, mtu)
	                           : prepare_new(twin, netlink, mac, mtu);

	if (result != 0)
		return explain_refusal(twin, netlink, result, error);
	/* Should Linux refuse, it goes on cutting segments and adding up checksums itself. */
	if (twin->has_vnet_header)
		ioctl(twin->fd, TUNSETOFFLOAD,
		      (unsigned long)(TUN_F_CSUM | TUN_F_TSO4 | TUN_F_TSO6));
	return persist(twin, netlink, error);
}

bool twin_has_gro(const struct twin *twin, int socket_fd)
{
	struct ethtool_value gro = {.cmd = ETHTOOL_GGRO};
	struct ifreq request = {.ifr_ifindex = twin->ifindex};

	if (ioctl(socket_fd, SIOCGIFNAME, &request) != 0)
		return false;
	request.ifr_data = (void *)&gro;
	return ioctl(socket_fd, SIOCETHTOOL, &request) == 0 && gro.data != 0;
}

void twin_follow_speed(struct twin *twin, struct netlink *netlink, struct link_speed speed)
{
	if (speed.megabits == 0 || (speed.megabits == twin->speed.megabits &&
	                            speed.is_full_duplex == twin->speed.is_full_duplex))
		return;
	if (link_set_speed(netlink, twin->ifindex, speed) == 0)
		twin->speed = speed;
}

bool twin_follow_link(struct twin *twin, struct netlink *netlink, bool has_link)
{
	/* A new TAP has a carrier, but its state stays UNKNOWN until that first changes. */
	if (has_link && twin->carrier && !twin->is_operational)
		link_change(netlink, twin->ifindex, (struct link_change){.is_operational = true});
	twin->is_operational |= has_link;
	if (has_link)
		twin->settles_until = 0;
	if (has_link == twin->carrier || clock_now() < twin->settles_until)
		return false;
	set_carrier(twin, has_link);
	return true;
}

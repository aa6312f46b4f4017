#include "fwd/mirror/cause/stacked.h"

#include <errno.h>
#include <linux/rtnetlink.h>
#include <stdlib.h>

enum {
	DUMP_PARTS_PER_STEP = 32, /* about 700 links, or 16 small namespaces */
	PROBES_PER_STEP = 8,      /* in each, Linux waits for two grace periods */
};

struct stacked_search {
	struct stacked_scan *scan;
	struct stacked_subjects subjects;
	bool has_met_unknown_mac;
};

static bool is_macvlan(const char *kind)
{
	return strcmp(kind, "macvlan") == 0 || strcmp(kind, "macvtap") == 0;
}

static uint32_t macvlan_mode(const char *kind, const struct nlattr *data)
{
	const struct nlattr *macvlan[IFLA_MACVLAN_MODE + 1];

	netlink_nested(data, macvlan, MNL_ARRAY_SIZE(macvlan));
	return is_macvlan(kind) ? netlink_u32(macvlan[IFLA_MACVLAN_MODE], 0) : 0;
}

/* These name a lower interface, but leave it all IP that is sent to its own MAC and passes on. */
static bool is_harmless(const char *kind, const struct nlattr *data, const struct link *lower)
{
	static const char *const kinds[] = {
		"vlan",           /* takes only its own tag */
		"veth", "netkit", /* name their peer */
		"ipip", "sit",    "ip6tnl", "vti",    "vti6",      "xfrm",
		"amt", /* tunnels end at the router */
		"gre",  "gretap", "erspan", "ip6gre", "ip6gretap", "ip6erspan",
	};

	/* A VLAN on a bond's member gets its frames before the bond and the bond's VLANs do. */
	if (strcmp(kind, "vlan") == 0 && lower->master_kind == LINK_BOND)
		return false;
	for (size_t i = 0; i < MNL_ARRAY_SIZE(kinds); i++) {
		if (strcmp(kind, kinds[i]) == 0)
			return true;
	}
	/* In these modes it takes only frames for its own MAC. */
	return macvlan_mode(kind, data) &
	       (MACVLAN_MODE_PRIVATE | MACVLAN_MODE_VEPA | MACVLAN_MODE_BRIDGE);
}

static uint64_t number_of_mac(const uint8_t *mac)
{
	uint64_t number = 0;

	memcpy(&number, mac, MAC_BYTES);
	return number;
}

static struct bridged_mac bridged_mac_of(int lower, const uint8_t mac[MAC_BYTES])
{
	struct bridged_mac entry = {.lower = lower};

	memcpy(entry.mac, mac, MAC_BYTES);
	return entry;
}

static int compare_bridged(const void *a, const void *b)
{
	return memcmp(a, b, sizeof(struct bridged_mac));
}

bool bridged_macs_have(const struct bridged_macs *macs, int lower, const uint8_t mac[MAC_BYTES])
{
	struct bridged_mac wanted = bridged_mac_of(lower, mac);

	return macs->sorted.count > 0 && bsearch(&wanted, macs->sorted.items, macs->sorted.count,
	                                         sizeof(wanted), compare_bridged) != NULL;
}

bool stacked_scan_take_bridged(struct stacked_scan *scan, struct bridged_macs *macs)
{
	struct bridged_macs old = *macs;
	size_t count = scan->bridged.sorted.count;

	*macs = scan->bridged;
	scan->bridged = old;
	if (count == 0)
		return old.sorted.count > 0;
	qsort(macs->sorted.items, count, sizeof(struct bridged_mac), compare_bridged);
	return count != old.sorted.count || memcmp(macs->sorted.items, old.sorted.items,
	                                           count * sizeof(struct bridged_mac)) != 0;
}

static void read_upper(const struct nlmsghdr *message, void *context)
{
	const struct nlattr *upper[IFLA_LINK_NETNSID + 1], *info[IFLA_INFO_DATA + 1];
	struct stacked_search *search = context;
	struct stacked_scan *scan = search->scan;
	struct interface_hooks *hooks;
	const struct link *lower;
	const uint8_t *mac;
	const char *kind;

	netlink_attributes(message, sizeof(struct ifinfomsg), upper, MNL_ARRAY_SIZE(upper));
	/* Goes on only if there is a link below it, in our namespace. */
	if (upper[IFLA_LINK] == NULL ||
	    (int32_t)netlink_u32(upper[IFLA_LINK_NETNSID], NO_NSID) !=
	            (scan->is_in_own_namespace ? NO_NSID : scan->nsids.own))
		return;
	mac = netlink_payload(upper[IFLA_ADDRESS], MAC_BYTES);
	if (mac != NULL && !array_push(&scan->upper_macs, number_of_mac(mac)))
		scan->failure = -ENOMEM;
	hooks = search->subjects.find(search->subjects.context,
	                              (int)netlink_u32(upper[IFLA_LINK], 0), &lower);
	if (hooks == NULL)
		return;
	netlink_nested(upper[IFLA_LINKINFO], info, MNL_ARRAY_SIZE(info));
	kind = netlink_text(info[IFLA_INFO_KIND]);
	hooks->has_macvlan_so_far |= is_macvlan(kind);
	if (mac != NULL && macvlan_mode(kind, info[IFLA_INFO_DATA]) == MACVLAN_MODE_BRIDGE &&
	    !array_push(&scan->bridged.sorted, bridged_mac_of(lower->ifindex, mac)))
		scan->failure = -ENOMEM;
	if (!is_harmless(kind, info[IFLA_INFO_DATA], lower))
		cause_set(&hooks->stacked_so_far, "the %s interface %s%s takes frames from %s",
		          kind, netlink_text(upper[IFLA_IFNAME]),
		          scan->is_in_own_namespace ? "" : ", in another namespace,", lower->name);
}

/* Returns 1, as a dump that goes on, or -errno. */
static int request_links(struct stacked_scan *scan, int32_t nsid)
{
	struct netlink *netlink = &scan->netlink;

	netlink_begin(netlink, RTM_GETLINK, NLM_F_DUMP, sizeof(struct ifinfomsg));
	mnl_attr_put_u32(netlink_message(netlink), IFLA_EXT_MASK, RTEXT_FILTER_SKIP_STATS);
	if (nsid != NO_NSID)
		mnl_attr_put_u32(netlink_message(netlink), IFLA_TARGET_NETNSID, nsid);
	scan->is_in_own_namespace = nsid == NO_NSID;
	return netlink_send(netlink) ?: 1;
}

/* Returns as request_links() does. */
static int begin_dumps(struct stacked_scan *scan)
{
	scan->is_dumping = true;
	scan->upper_macs.count = scan->bridged.sorted.count = 0;
	scan->failure = 0;
	return nsid_list(&scan->netlink, scan->netns, &scan->nsids) ?: request_links(scan, NO_NSID);
}

/* Reads one part of a namespace's links, and asks for the next namespace at their end. */
static int read_part(struct stacked_search *search)
{
	struct stacked_scan *scan = search->scan;
	int result = netlink_read(&scan->netlink, read_upper, search);

	/* Passes over a namespace that has just gone, or that belongs to another user. */
	if (!scan->is_in_own_namespace && (result == -EINVAL || result == -EACCES))
		result = 0;
	if (result != 0 || scan->nsids.others.count == 0)
		return result;
	return request_links(scan, scan->nsids.others.items[--scan->nsids.others.count]);
}

static struct interface_hooks *subject_at(const struct stacked_search *search, size_t nth,
                                          const struct link **link)
{
	return search->subjects.at(search->subjects.context, nth, link);
}

/* Whether nothing is known so far to take an interface's frames. A master is a cause elsewhere. */
static bool seems_free(const struct interface_hooks *hooks, const struct link *link)
{
	return cause_text(&hooks->stacked_so_far) == NULL && !link_feeds_master(link) &&
	       link->kind != LINK_VRF;
}

/* Makes up to `most` of the probes that are due. Returns 1 if more are, 0 or -errno. */
static int probe_some(struct stacked_search *search, unsigned most)
{
	struct interface_hooks *hooks;
	const struct link *link;

	for (size_t nth = 0; (hooks = subject_at(search, nth, &link)) != NULL; nth++) {
		int handler;

		if (hooks->rx_handler != RX_HANDLER_UNKNOWN || !seems_free(hooks, link))
			continue;
		if (most-- == 0)
			return 1;
		handler = rx_handler_probe(&search->scan->netlink, link);
		if (handler < 0)
			return handler;
		hooks->rx_handler = handler;
		search->scan->may_have_new_macvlan |= handler == RX_HANDLER_MACVLAN;
	}
	return 0;
}

static int compare_macs(const void *a, const void *b)
{
	return memcmp(a, b, sizeof(uint64_t));
}

static void look_mac_up(const uint8_t mac[MAC_BYTES], void *context)
{
	struct stacked_search *search = context;
	const struct stacked_scan *scan = search->scan;

	search->has_met_unknown_mac |=
		scan->upper_macs.count == 0 ||
		bsearch(&(uint64_t){number_of_mac(mac)}, scan->upper_macs.items,
	                scan->upper_macs.count, sizeof(uint64_t), compare_macs) == NULL;
}

/* Whether an interface shows signs of one on top that the links did not have. */
static bool has_unseen_upper(struct stacked_search *search, const struct interface_hooks *hooks,
                             const struct link *link)
{
	if (hooks->rx_handler != RX_HANDLER_MACVLAN)
		return hooks->rx_handler == RX_HANDLER_OTHER;
	/* Linux puts a macvlan that is asked for on another beside it, and so finds the handler
	 * below. */
	if (link->kind == LINK_MACVLAN)
		return false;
	search->has_met_unknown_mac = false;
	return !hooks->has_macvlan_so_far ||
	       link_list_unicast_macs(&search->scan->netlink, link->ifindex, look_mac_up, search) !=
	               0 ||
	       search->has_met_unknown_mac;
}

/* Holds the links against the receive handlers. Returns 1 if it has begun to read them again. */
static int conclude(struct stacked_search *search)
{
	struct stacked_scan *scan = search->scan;
	struct interface_hooks *hooks;
	const struct link *link;

	if (scan->upper_macs.count > 0)
		qsort(scan->upper_macs.items, scan->upper_macs.count, sizeof(uint64_t),
		      compare_macs);
	scan->needs_repeating = false;
	for (size_t nth = 0; (hooks = subject_at(search, nth, &link)) != NULL; nth++) {
		bool is_free = seems_free(hooks, link);
		bool is_unseen = is_free && has_unseen_upper(search, hooks, link);

		scan->needs_repeating |=
			hooks->has_macvlan_so_far || hooks->rx_handler == RX_HANDLER_MACVLAN;
		if (!scan->has_numbered_processes && (is_unseen || scan->may_have_new_macvlan)) {
			scan->has_numbered_processes = true;
			scan->may_have_new_macvlan = false;
			nsid_assign_to_inhabited(&scan->netlink);
			return begin_dumps(scan);
		}
		if (is_free && hooks->rx_handler == RX_HANDLER_UNTESTABLE)
			cause_set(&hooks->stacked_so_far,
			          "fwd needs the macvlan module to tell whether another interface "
			          "takes frames from %s",
			          link->name);
		if (is_unseen)
			cause_set(&hooks->stacked_so_far,
			          "an interface in a namespace that fwd cannot read takes frames "
			          "from %s",
			          link->name);
	}
	return 0;
}

static int begin_scan(struct stacked_search *search)
{
	struct interface_hooks *hooks;
	const struct link *link;

	for (size_t nth = 0; (hooks = subject_at(search, nth, &link)) != NULL; nth++)
		hooks->has_macvlan_so_far = false;
	search->scan->has_numbered_processes = false;
	nsid_assign_to_named(&search->scan->netlink);
	return begin_dumps(search->scan);
}

int stacked_scan_open(struct stacked_scan *scan, const struct netns *netns)
{
	scan->netns = netns;
	return netlink_open(&scan->netlink, netns, NETLINK_ROUTE);
}

void stacked_scan_close(struct stacked_scan *scan)
{
	netlink_close(&scan->netlink);
	free(scan->nsids.others.items);
	free(scan->upper_macs.items);
	free(scan->bridged.sorted.items);
}

int stacked_scan_step(struct stacked_scan *scan, struct stacked_subjects subjects)
{
	struct stacked_search search = {.scan = scan, .subjects = subjects};
	/* The first step makes none, so that they never delay the change that began the scan. */
	unsigned probes = scan->is_running ? PROBES_PER_STEP : 0;
	int result = scan->is_running ? scan->is_dumping : begin_scan(&search);

	for (unsigned count = 0; result > 0 && count < DUMP_PARTS_PER_STEP; count++)
		result = read_part(&search);
	scan->is_dumping = result > 0;
	if (result == 0)
		result = scan->failure ?: probe_some(&search, probes) ?: conclude(&search);
	scan->is_running = result > 0;
	return result;
}

#include "fwd/port/xdp/attachment.h"

#include <errno.h>
#include <string.h>

#include "fwd/base/log.h"

/* Changes only what differs, since setting even the same MAC would flush the neighbours. */
static int adjust(struct attachment *attachment, struct netlink *netlink, struct link_change wanted,
                  struct error *error)
{
	const struct link *found = &attachment->found.link;
	int result;

	/* A bond gives its members their MAC and MTU. */
	if (found->master_kind == LINK_BOND)
		wanted = (struct link_change){0};
	if (wanted.mac != NULL && memcmp(wanted.mac, found->mac, MAC_BYTES) == 0)
		wanted.mac = NULL;
	if (wanted.mtu == found->mtu)
		wanted.mtu = 0;
	wanted.bring_up = !found->up && found->ifindex != attachment->earlier_ifindex;
	attachment->undo = (struct link_change){.mac = wanted.mac != NULL ? found->mac : NULL,
	                                        .mtu = wanted.mtu != 0 ? found->mtu : 0,
	                                        .bring_down = wanted.bring_up};
	result = link_change(netlink, found->ifindex, wanted);
	if (result != 0)
		return error_set(error, -result,
		                 "Linux would not bring %s up: %s\n  check its mac and mtu",
		                 found->name, netlink->refusal);
	return 0;
}

/* Turns VLAN stripping off: the XDP program must see the tag to tell VLANs apart. */
static int stop_stripping(struct attachment *attachment, const struct netns *netns,
                          struct error *error)
{
	const char *name = attachment->found.link.name;
	int result;

	if (!attachment->found.strips_tags)
		return 0;
	result = nic_set_tag_stripping(netns, name, false);
	if (result != 0)
		return error_set(error, -result,
		                 "%s hides VLAN tags from XDP, and will not stop: %s\n"
		                 "  bind the NIC to DPDK",
		                 name, strerror(-result));
	attachment->stopped_stripping = true;
	log_info("%s: set rxvlan off", name);
	return 0;
}

int attachment_begin(struct attachment *attachment, struct twin *twin, const struct netns *netns,
                     struct netlink *netlink, const char *interface, struct link_change wanted,
                     struct error *error)
{
	const struct link *link = &attachment->found.link;
	int result = nic_describe(netns, interface, &attachment->found);

	if (result != 0)
		return error_set(error, -result, "cannot ask Linux about %s: %s\n  run fwd as root",
		                 interface, strerror(-result));
	result = nic_check(&attachment->found, wanted.mtu ?: link->mtu, error)
	                 ?: twin_borrow(twin, netns, netlink, link, &attachment->inlet, error)
	                 ?: adjust(attachment, netlink, wanted, error);
	if (result != 0)
		return result;
	attachment->steering =
		steering_create(netns, link->ifindex, link->xdp_program, attachment->inlet, error);
	if (attachment->steering == NULL)
		return -EIO;
	return stop_stripping(attachment, netns, error);
}

void attachment_end(struct attachment *attachment, const struct netns *netns,
                    struct netlink *netlink, bool undo)
{
	const struct link *found = &attachment->found.link;
	struct link now; /* it may have been renamed */

	steering_destroy(attachment->steering, undo);
	if (attachment->stopped_stripping && link_query(netlink, found->ifindex, &now) == 0 &&
	    now.exists)
		nic_set_tag_stripping(netns, now.name, true);
	if (undo && found->exists)
		link_change(netlink, found->ifindex, attachment->undo);
	*attachment = (struct attachment){0};
}

#include "fwd/xdp/loan.h"

#include <errno.h>
#include <string.h>

#include "fwd/linux/sysctl.h"
#include "fwd/log.h"

/* Only what differs, since setting even the same MAC would cost the interface its neighbours. */
static int adjust(struct loan *loan, struct netlink *netlink, struct link_change wanted,
                  struct error *error)
{
	const struct link *found = &loan->found.link;
	int result;

	if (wanted.mac != NULL && memcmp(wanted.mac, found->mac, MAC_BYTES) == 0)
		wanted.mac = NULL;
	if (wanted.mtu == found->mtu)
		wanted.mtu = 0;
	wanted.bring_up = !found->up;
	loan->undo = (struct link_change){.mac = wanted.mac != NULL ? found->mac : NULL,
	                                  .mtu = wanted.mtu != 0 ? found->mtu : 0,
	                                  .bring_down = wanted.bring_up};
	result = link_change(netlink, found->ifindex, wanted);
	if (result != 0)
		return error_set(error, -result,
		                 "Linux would not bring %s up: %s\n  check its mac and mtu",
		                 found->name, netlink->refusal);
	return 0;
}

/* Or the workers would take a VLAN's frames for the interface's own. */
static int stop_stripping(struct loan *loan, const struct netns *netns, struct error *error)
{
	const char *name = loan->found.link.name;
	int result;

	if (!loan->found.strips_tags)
		return 0;
	result = nic_set_tag_stripping(netns, name, false);
	if (result != 0)
		return error_set(error, -result,
		                 "%s hides VLAN tags from XDP, and will not stop: %s\n"
		                 "  bind the NIC to DPDK",
		                 name, strerror(-result));
	loan->stopped_stripping = true;
	log_info("%s: set rxvlan off", name);
	return 0;
}

int loan_begin(struct loan *loan, struct twin *twin, const struct netns *netns,
               struct netlink *netlink, const char *interface, struct link_change wanted,
               struct error *error)
{
	const struct link *link = &loan->found.link;
	int result = nic_describe(netns, interface, &loan->found);

	if (result != 0)
		return error_set(error, -result, "cannot ask Linux about %s: %s", interface,
		                 strerror(-result));
	result = nic_check(&loan->found, wanted.mtu ?: link->mtu, error)
	                 ?: twin_borrow(twin, netns, netlink, link, &loan->inlet, error)
	                 ?: adjust(loan, netlink, wanted, error);
	if (result != 0)
		return result;
	loan->steering = steering_attach(netns, link->ifindex, loan->inlet, error);
	if (loan->steering == NULL)
		return -EIO;
	return stop_stripping(loan, netns, error)
	               ?: sysctl_prepare_twin(netns, interface, &loan->sysctls, error);
}

void loan_end(struct loan *loan, const struct netns *netns, struct netlink *netlink, bool undo)
{
	const struct link *found = &loan->found.link;

	steering_destroy(loan->steering);
	if (loan->stopped_stripping)
		nic_set_tag_stripping(netns, found->name, true);
	if (undo && found->exists) {
		sysctl_restore_twin(netns, found->name, loan->sysctls);
		link_change(netlink, found->ifindex, loan->undo);
	}
	*loan = (struct loan){0};
}

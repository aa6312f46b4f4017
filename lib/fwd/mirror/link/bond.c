#include "fwd/mirror/link/bond.h"

#include <linux/if_bonding.h>

static const char *const mode_names[] = {
	[BOND_MODE_ROUNDROBIN] = "balance-rr", [BOND_MODE_ACTIVEBACKUP] = "active-backup",
	[BOND_MODE_XOR] = "balance-xor",       [BOND_MODE_BROADCAST] = "broadcast",
	[BOND_MODE_8023AD] = "802.3ad",        [BOND_MODE_TLB] = "balance-tlb",
	[BOND_MODE_ALB] = "balance-alb",
};

/* fwd does not look inside tunnels, which keeps each inner flow in order all the same. */
static const struct {
	const char *name;
	enum bond_policy policy;
} policies[] = {
	[BOND_XMIT_POLICY_LAYER2] = {"layer2", BOND_LAYER2},
	[BOND_XMIT_POLICY_LAYER34] = {"layer3+4", BOND_LAYER3_4},
	[BOND_XMIT_POLICY_LAYER23] = {"layer2+3", BOND_LAYER2_3},
	[BOND_XMIT_POLICY_ENCAP23] = {"encap2+3", BOND_LAYER2_3},
	[BOND_XMIT_POLICY_ENCAP34] = {"encap3+4", BOND_LAYER3_4},
	[BOND_XMIT_POLICY_VLAN_SRCMAC] = {"vlan+srcmac", BOND_VLAN_SOURCE_MAC},
};

static bool has_known_policy(const struct link *bond)
{
	return bond->bond.hash_policy < MNL_ARRAY_SIZE(policies);
}

const char *bond_mode_name(const struct link *bond)
{
	return bond->bond.mode < MNL_ARRAY_SIZE(mode_names) ? mode_names[bond->bond.mode]
	                                                    : "unknown";
}

const char *bond_policy_name(const struct link *bond)
{
	return has_known_policy(bond) ? policies[bond->bond.hash_policy].name : "unknown";
}

enum bond_policy bond_policy_of(const struct link *bond)
{
	return has_known_policy(bond) ? policies[bond->bond.hash_policy].policy : BOND_LAYER2;
}

static bool is_up(const struct link *member)
{
	return member->up && member->carrier && member->member.is_monitored_up;
}

/* LACP's own `distributing` bit tells nothing: Linux does not go by it. */
static bool sends_by(const struct link *bond, const struct link *member)
{
	if (bond->bond.mode == BOND_MODE_ACTIVEBACKUP)
		return bond->bond.active_member == member->ifindex;
	if (bond->bond.mode == BOND_MODE_8023AD &&
	    (bond->bond.aggregator == 0 || member->member.aggregator != bond->bond.aggregator))
		return false;
	return is_up(member) && member->member.is_active;
}

uint32_t bond_senders(const struct interface_table *table, const struct interface_view *bond)
{
	uint32_t ports = 0;

	for (unsigned port = 0; port < PORTS_MAX; port++) {
		const struct interface_view *member = interface_member(table, bond, port);

		if (member != NULL && sends_by(&bond->link, &member->link))
			ports |= UINT32_C(1) << port;
	}
	return ports;
}

bool bond_is_promiscuous(const struct interface_table *table, const struct interface_view *bond)
{
	bool is_promiscuous = bond->link.promiscuous;

	for (unsigned port = 0; port < PORTS_MAX; port++) {
		const struct interface_view *member = interface_member(table, bond, port);

		is_promiscuous |= member != NULL && member->link.promiscuous;
	}
	return is_promiscuous;
}

const char *bond_member_state(const struct interface_view *bond,
                              const struct interface_view *member)
{
	if (!is_up(&member->link))
		return "down";
	return bond->iface.members >> member->iface.port & 1 ? "active" : "backup";
}

/*
 * Linux tells whether a frame is for this host by the member's MAC, which fail_over_mac lets differ
 * from the bond's. An ARP monitor may count any frame on a backup member as a sign of life.
 */
bool bond_takes_from(const struct link *bond, const struct link *member)
{
	return member->up && memcmp(member->mac, bond->mac, MAC_BYTES) == 0 &&
	       (member->member.is_active ||
	        (bond->bond.all_members_receive && !bond->bond.monitors_arp));
}

static struct cause ingress_cause(const struct link *bond)
{
	struct cause cause = {0};

	if (bond->bond.mode > BOND_MODE_8023AD)
		cause_set(&cause, "%s is in mode %s", bond->name, bond_mode_name(bond));
	if (bond->bond.monitors_arp && !bond->bond.validates_arp)
		cause_set(
			&cause,
			"%s's ARP monitor needs to see all frames, unless it has arp_validate all",
			bond->name);
	return cause;
}

static struct cause egress_cause(const struct interface_table *table,
                                 const struct interface_view *view)
{
	const struct link *bond = &view->link;
	struct cause cause = {0};

	if (bond->bond.mode != BOND_MODE_ACTIVEBACKUP) {
		if (bond->bond.mode != BOND_MODE_XOR && bond->bond.mode != BOND_MODE_8023AD)
			cause_set(&cause, "%s is in mode %s", bond->name, bond_mode_name(bond));
		if (!has_known_policy(bond))
			cause_set(&cause, "%s has an xmit_hash_policy that fwd does not know",
			          bond->name);
	}
	if (view->foreign_member.ifindex != 0)
		cause_set(&cause, "%s's member %s is none of fwd's ports", bond->name,
		          view->foreign_member.name);
	for (unsigned port = 0; port < PORTS_MAX; port++) {
		const struct interface_view *member = interface_member(table, view, port);

		if (member != NULL && member->link.member.queue_id != 0)
			cause_set(&cause, "%s's member %s has a queue_id", bond->name,
			          member->link.name);
		if (member != NULL && member->link.mtu < bond->mtu)
			cause_set(&cause, "%s's member %s has a smaller MTU", bond->name,
			          member->link.name);
	}
	return cause;
}

struct cause bond_cause(const struct interface_table *table, const struct interface_view *bond,
                        enum direction direction)
{
	return direction == INGRESS ? ingress_cause(&bond->link) : egress_cause(table, bond);
}

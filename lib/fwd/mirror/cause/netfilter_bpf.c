#include "fwd/mirror/cause/checks.h"

int check_netfilter_bpf(struct namespace_causes *causes, struct finding *finding)
{
	struct netfilter_links *found = &causes->netfilter_links;
	int result = causes->bpf_watcher != NULL ? bpf_watcher_ask(causes->bpf_watcher, found)
	                                         : netfilter_links_refresh(found, causes->netns);

	for (unsigned i = 0; i < NETFILTER_LINKS_MAX; i++) {
		const struct netfilter_link *link = &found->links[i];

		if (link->id != 0 && link->sees_transit)
			cause_set(&finding->causes[link->family],
			          "a BPF program on a netfilter hook sees transit traffic: link %u",
			          link->id);
		if (link->id != 0 && link->sees_input)
			cause_set(&finding->input[link->family],
			          "a BPF program on a netfilter hook sees input: link %u",
			          link->id);
	}
	return result;
}

#include "fwd/mirror/cause/checks.h"

int check_netfilter_bpf(struct namespace_causes *causes, struct finding *finding)
{
	struct netfilter_links *found = &causes->netfilter_links;
	int result = causes->bpf_watcher != NULL ? bpf_watcher_ask(causes->bpf_watcher, found)
	                                         : netfilter_links_refresh(found, causes->netns);

	for (unsigned i = 0; i < NETFILTER_LINKS_MAX; i++) {
		if (found->links[i].id != 0)
			cause_set(&finding->causes[found->links[i].family],
			          "a BPF program on a netfilter hook sees transit traffic: link %u",
			          found->links[i].id);
	}
	return result;
}

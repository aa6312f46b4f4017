#include "fwd/mirror/firewall.h"

#include "fwd/mirror/mirror_parts.h"

const struct firewall_report *mirror_hold_firewall(struct mirror *mirror)
{
	const struct fib *fib = mirror->fib;

	if (mirror->firewall_holds++ == 0)
		rte_rcu_qsbr_thread_online(fib->reclaim.readers,
		                           fib->ifaces.workers + READER_OF_FIREWALL);
	return nft_part_report(&mirror->nft);
}

void mirror_release_firewall(struct mirror *mirror)
{
	const struct fib *fib = mirror->fib;

	if (--mirror->firewall_holds == 0)
		rte_rcu_qsbr_thread_offline(fib->reclaim.readers,
		                            fib->ifaces.workers + READER_OF_FIREWALL);
}

struct firewall_counts mirror_firewall_counts(const struct mirror *mirror, uint32_t slot)
{
	return nft_part_counts(&mirror->nft, slot);
}

uint64_t mirror_request_firewall_counts(struct mirror *mirror)
{
	return nft_part_request_counts(&mirror->nft);
}

bool mirror_has_firewall_counts(const struct mirror *mirror, uint64_t ticket)
{
	return mirror->nft.done.counts >= ticket;
}

struct firewall_status mirror_firewall_status(struct mirror *mirror)
{
	return nft_part_status(&mirror->nft);
}

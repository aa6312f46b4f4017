#include <criterion/criterion.h>

#include "fwd/table/fib.h"

static struct fib *fib;

static void create(void)
{
	fib = fib_create(1);
	cr_assert_not_null(fib);
}

static void destroy(void)
{
	fib_destroy(fib);
}

TestSuite(nexthop, .init = create, .fini = destroy);

Test(nexthop, a_nexthop_is_not_reused_while_a_reader_may_hold_it)
{
	uint16_t first = nexthop_take(&fib->nexthops);

	rte_rcu_qsbr_thread_online(fib->reclaim.readers, 0);
	nexthop_release(&fib->nexthops, first);
	cr_assert(reclaim_poll(&fib->reclaim));
	cr_assert(reclaim_poll(&fib->reclaim));
	cr_assert_neq(nexthop_take(&fib->nexthops), first);

	rte_rcu_qsbr_thread_offline(fib->reclaim.readers, 0);
	cr_assert_not(reclaim_poll(&fib->reclaim));
	cr_assert_eq(nexthop_take(&fib->nexthops), first);
}

Test(nexthop, nexthops_run_out_before_they_could_mean_deeper)
{
	uint16_t nexthop, last = NEXTHOP_NONE;

	while ((nexthop = nexthop_take(&fib->nexthops)) != NEXTHOP_NONE)
		last = nexthop;
	cr_assert_eq(last, NEXTHOP_DEEPER - 1);
}

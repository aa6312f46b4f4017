/* Each transition in the table of resync.h, on the state machine alone. */
#include <criterion/criterion.h>

#include "fwd/mirror/route/resync.h"

static struct resync resync;

static void begin_dump(void)
{
	cr_assert_eq(resync_begin_turn(&resync), RESYNC_DRAINING);
	resync_drained(&resync);
}

static enum resync_state finish(bool is_whole)
{
	resync_dump_ended(&resync, is_whole);
	resync_caught_up(&resync);
	resync_swept(&resync);
	return resync.state;
}

static enum resync_state run(bool is_whole)
{
	begin_dump();
	return finish(is_whole);
}

/* Returns how many ticks pass until the next resync begins. */
static unsigned wait_out(void)
{
	unsigned ticks = 0;

	for (; resync_begin_turn(&resync) == RESYNC_BACKING_OFF; ticks++) {
		cr_assert(!resync_is_busy(&resync) && !resync_is_settled(&resync));
		resync_tick(&resync);
	}
	return ticks;
}

Test(resync_states, a_wanted_family_goes_through_each_state_once)
{
	cr_assert_eq(resync_begin_turn(&resync), RESYNC_IDLE);
	cr_assert(resync_is_settled(&resync));
	resync_want(&resync, IPV6);
	cr_assert(resync_is_busy(&resync) && !resync_is_settled(&resync));
	begin_dump();
	cr_assert_eq(resync_begin_turn(&resync), RESYNC_DUMPING);
	cr_assert(resync.families[IPV6].main.is_covered && !resync.families[IPV4].main.is_covered);
	resync_dump_ended(&resync, true);
	cr_assert_eq(resync_begin_turn(&resync), RESYNC_CATCHING_UP);
	resync_caught_up(&resync);
	cr_assert_eq(resync_begin_turn(&resync), RESYNC_SWEEPING);
	resync_swept(&resync);
	cr_assert(resync_is_settled(&resync) && resync.completed == 1);
}

Test(resync_states, a_family_joins_while_draining_only_at_the_start_of_a_turn)
{
	resync_want(&resync, IPV4);
	resync_begin_turn(&resync);
	resync_want(&resync, IPV6);
	cr_assert(!resync.families[IPV6].main.is_covered);
	cr_assert_eq(run(true), RESYNC_IDLE);
	cr_assert(resync_is_settled(&resync));
}

Test(resync_states, a_wish_during_a_dump_spoils_it_and_brings_another)
{
	struct rib_route unseen = {0};

	resync_want(&resync, IPV4);
	begin_dump();
	resync_want(&resync, IPV4);
	resync_dump_ended(&resync, true);
	resync_caught_up(&resync);
	cr_assert(!resync_sweeps(&resync.families[IPV4].main, &unseen) && unseen.stale);
	resync_swept(&resync);
	begin_dump();
	resync_dump_ended(&resync, true);
	resync_caught_up(&resync);
	cr_assert(resync_sweeps(&resync.families[IPV4].main, &unseen));
}

Test(resync_states, gaps_do_no_harm_if_no_route_is_unseen_and_none_was_lost)
{
	resync_want(&resync, IPV4);
	cr_assert_eq(run(false), RESYNC_IDLE);
	resync_note_loss(&resync);
	cr_assert_eq(run(false), RESYNC_BACKING_OFF);
}

Test(resync_states, retries_are_prompt_at_first_and_then_slow_down_to_a_limit)
{
	resync_note_loss(&resync);
	for (unsigned retries = 1; retries <= 40; retries++) {
		cr_assert_eq(run(false), RESYNC_BACKING_OFF);
		cr_assert_eq(wait_out(), retries <= 2 ? 0 : RTE_MIN(retries - 2, 30u));
	}
	cr_assert_eq(run(true), RESYNC_IDLE);
	resync_note_loss(&resync);
	run(false);
	cr_assert_eq(wait_out(), 0);
}

Test(resync_states, a_wish_ends_the_backing_off)
{
	resync_note_loss(&resync);
	for (int i = 0; i < 3; i++)
		run(false);
	cr_assert_eq(resync_begin_turn(&resync), RESYNC_BACKING_OFF);
	resync_want(&resync, IPV4);
	cr_assert_eq(run(true), RESYNC_IDLE);
}

Test(resync_states, trust_returns_only_with_a_whole_dump_that_had_memory_throughout)
{
	resync_note_out_of_memory(&resync, IPV6);
	cr_assert_eq(resync.state, RESYNC_BACKING_OFF);
	begin_dump();
	cr_assert(!resync.families[IPV4].main.is_covered);
	resync_note_out_of_memory(&resync, IPV6);
	cr_assert_eq(finish(true), RESYNC_BACKING_OFF);
	cr_assert_eq(run(false), RESYNC_BACKING_OFF);
	cr_assert(resync.families[IPV6].is_untrusted);
	wait_out();
	cr_assert_eq(run(true), RESYNC_IDLE);
	cr_assert(!resync.families[IPV6].is_untrusted);
}

Test(resync_states, a_stale_route_never_passes_for_seen_as_generations_wrap)
{
	struct rib_route unseen = {0};

	resync_note_loss(&resync);
	for (int i = 0; i < 300; i++) {
		wait_out();
		begin_dump();
		resync_dump_ended(&resync, false);
		resync_caught_up(&resync);
		unseen.stale = false;
		cr_assert(!resync_sweeps(&resync.families[IPV4].main, &unseen) && unseen.stale);
		resync_swept(&resync);
	}
}

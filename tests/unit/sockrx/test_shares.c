/* No listener or peer can take another's memory. */
#include <criterion/criterion.h>

#include "rig.h"

enum {
	HOGS = 80,
	BUFFER = 256 << 10,
	MEMORY = 8 << 20,
	PAGE = 16384
};

static struct tcp_rig *start(void)
{
	return rig_start_with((struct sockrx_config){.max_mbufs = 512,
	                                             .receive_memory = MEMORY,
	                                             .send_memory = MEMORY},
	                      (struct sockrx_listen_config){0});
}

static ssize_t write_all_that_fits(struct tcp_rig *rig, struct peer *peer)
{
	static uint8_t bytes[BUFFER];

	if (bytes[1] == 0)
		pattern_fill(bytes, 0, sizeof(bytes));
	ssize_t sent = sockrx_send(peer->socket, bytes, sizeof(bytes), SOCKRX_DONTWAIT);

	rig_poll(rig);
	return sent;
}

/* Clients of the IPv4 listener that fill both buffers, as echo clients do that never read. */
static void hoard(struct tcp_rig *rig, unsigned hosts)
{
	unsigned first = rig->peer_count;

	/* They all get their windows while memory is plentiful. */
	for (unsigned i = 0; i < HOGS; i++)
		say(rig, rig_connect_from(rig, false, 1 + i % hosts), .length = 1);
	for (struct peer *hog = rig->peers + first; hog < rig->peers + first + HOGS; hog++) {
		say(rig, hog, .at = rig_fill_window(rig, hog, 1), .window = ZERO_WINDOW);
		write_all_that_fits(rig, hog);
	}
	cr_assert(rig_counter(rig, SOCKRX_DROP_MEMORY) &&
	          rig_counter(rig, SOCKRX_LIMIT_SEND_MEMORY));
	cr_assert_leq(sockrx_gauge(rig->stack, SOCKRX_RECEIVE_MEMORY), MEMORY + HOGS * PAGE);
	cr_assert_leq(sockrx_gauge(rig->stack, SOCKRX_SEND_MEMORY), MEMORY + HOGS * PAGE);
}

/* It can mend a hole, and fill both its buffers. */
static void expect_full_service(struct tcp_rig *rig, struct peer *peer)
{
	for (int i = 1; i <= 10; i++)
		say(rig, peer, .at = i * MSS, .length = MSS);
	cr_assert_eq(say(rig, peer, .length = MSS).ack, 11 * MSS);
	cr_assert_geq(rig_fill_window(rig, peer, 11 * MSS), BUFFER - MSS);
	cr_assert_eq(write_all_that_fits(rig, peer), BUFFER);
}

Test(shares, many_peers_of_one_listener_leave_another_its_part)
{
	struct tcp_rig *rig = start();

	hoard(rig, HOGS);
	expect_full_service(rig, rig_connect_from(rig, true, 1));
	rig_finish(rig);
}

Test(shares, one_peer_leaves_room_for_another_of_the_same_listener)
{
	struct tcp_rig *rig = start();

	hoard(rig, 1);
	/* Two peers share a count once in PEER_SLOTS tries, so either of these will do. */
	struct peer *one = rig_connect_from(rig, false, 2), *two = rig_connect_from(rig, false, 3);

	cr_assert(write_all_that_fits(rig, one) == BUFFER ||
	          write_all_that_fits(rig, two) == BUFFER);
	cr_assert(rig_fill_window(rig, one, 0) >= BUFFER - MSS ||
	          rig_fill_window(rig, two, 0) >= BUFFER - MSS);
	rig_finish(rig);
}

Test(shares, holes_at_one_listener_leave_mbufs_to_another)
{
	struct tcp_rig *rig = start();

	for (unsigned i = 0; i < HOGS; i++) {
		struct peer *hog = rig_connect_from(rig, false, i);

		for (int at = 1; at < 40; at++)
			say(rig, hog, .at = at, .length = 1);
	}
	expect_full_service(rig, rig_connect_from(rig, true, 0));
	rig_finish(rig);
}

Test(shares, peers_that_stall_on_scarce_memory_are_reset_until_it_is_no_longer_scarce)
{
	struct tcp_rig *rig = start();

	hoard(rig, HOGS);
	struct peer *slow = rig_connect(rig);

	cr_assert_eq(write_all_that_fits(rig, slow), PAGE);
	say(rig, slow, .flags = RST);
	rig_wait(rig, 59 * SECONDS);
	cr_assert_eq(rig_counter(rig, SOCKRX_LIMIT_STALLED), 0);
	for (int second = 0; second < 60; second++) {
		rig_wait(rig, SECONDS);
		for (struct peer *hog = rig->peers; hog < rig->peers + HOGS; hog++) {
			if (hog->socket && sockrx_error(hog->socket) == -ETIMEDOUT) {
				sockrx_close(hog->socket);
				hog->socket = NULL;
			}
		}
	}
	cr_assert_gt(rig_counter(rig, SOCKRX_LIMIT_STALLED), 0);
	cr_assert_eq(rig_counter(rig, SOCKRX_PEERS_LOST), 0);
	expect_full_service(rig, rig_connect(rig));
	rig_finish(rig);
}

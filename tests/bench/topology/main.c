/*
 * A real worker between two ports in memory, with a bond, a VRF, ip rules and a macvlan by turns.
 * It needs none of those from the kernel. Prints a line for each turn: family, Mpps and setup.
 */
#include <stdio.h>

#include "fwd/base/clock.h"
#include "fwd/worker/datapath.h"
#include "nic.h"
#include "setups.h"

enum {
	SETUPS_MAX = 8,
	WARMING_ROUNDS = 200,
	TIMED_ROUNDS = 1000,
};

static struct lab lab;
static struct port ports[NIC_PORTS];
static struct datapath datapaths[SETUPS_MAX];

static void open_setup(const struct setup *setup, struct datapath *datapath)
{
	struct datapath_settings settings = {
		.worker_count = 1, .variant = forward_variant_find(NULL), .polling.burst = 64};
	struct lab own = {.fib = fib_create(1), .iface = lab.iface};
	struct error error;

	RTE_VERIFY(own.fib != NULL);
	setup->build(&own);
	RTE_VERIFY(datapath_init(datapath, &settings, ports, NIC_PORTS, own.fib, &error) == 0);
}

static void run_rounds(struct worker *worker, unsigned rounds)
{
	while (rounds-- > 0)
		worker_round(worker, 1);
}

/* Every packet must be sent, and each port must get its share. */
static double measure(struct worker *worker)
{
	const uint64_t offered = (uint64_t)TIMED_ROUNDS * NIC_PORTS * 64;
	uint64_t began, one, other;
	double nanoseconds;

	run_rounds(worker, WARMING_ROUNDS);
	one = nic_sent(0);
	other = nic_sent(1);
	began = clock_now();
	run_rounds(worker, TIMED_ROUNDS);
	nanoseconds = clock_now() - began;
	one = nic_sent(0) - one;
	other = nic_sent(1) - other;
	RTE_VERIFY(one + other == offered && RTE_MIN(one, other) > offered / 3);
	return offered * 1000 / nanoseconds;
}

int main(int argc, char **argv)
{
	lab_open(&lab);
	nic_open(&lab, ports);
	for (size_t at = 0; setups[at].name != NULL; at++)
		open_setup(&setups[at], &datapaths[at]);
	for (long round = argc > 1 ? strtol(argv[1], NULL, 10) : 1; round > 0; round--) {
		for (int family = 0; family < IP_FAMILIES; family++) {
			nic_offer(family);
			for (size_t at = 0; setups[at].name != NULL; at++)
				printf("%s %.2f %s\n", ip_family_name(family),
				       measure(datapaths[at].workers[0]), setups[at].name);
		}
	}
	return 0;
}

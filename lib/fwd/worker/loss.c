#include "fwd/worker/loss.h"

#include <stdlib.h>

#include <rte_common.h>

/* A cause matters from `share` of a port's traffic on, if that is also `rate` packets a second. */
struct loss_kind {
	const char *limit;
	double share, rate;
	const char *cure;
};

/* What an operator means to drop, or what any link brings, has to be more than a fault has. */
static const struct loss_kind kinds[REASONS] = {
	[LOSS_MISSED] = {"ring", 0, 0, NULL},
	[DROP_TX_FULL] = {"transmit", 0.01, 0, NULL},
	[DROP_PORT_DOWN] = {"link", 0.01, 10, "see `ip link`"},
	[DROP_NO_MBUF] = {"drop", 0, 0, NULL},
	[DROP_FIREWALL] = {"firewall", 0.1, 10,
                           "`fwdctl capture --reason firewall` names the rule"},
	[DROP_BLACKHOLE] = {"route", 0.1, 0, "`fwdctl capture --reason blackhole` shows them"},
	[DROP_RP_FILTER] = {"route", 0.1, 10, "`fwdctl capture --reason rp_filter` shows them"},

	/* Linux drops these punts too. */
	[PUNT_NO_ROUTE] = {"route", 0.01, 0, "`fwdctl capture --reason no_route` shows them"},
	[PUNT_REJECT_ROUTE] = {"route", 0.1, 0,
                               "`fwdctl capture --reason reject_route` shows them"},
	[PUNT_UNRESOLVED] = {"route", 0.1, 100, "see `ip neighbour`"},
	[PUNT_TTL_EXPIRED] = {"route", 0.1, 100, "look for a routing loop"},
	[PUNT_TOO_BIG] = {"route", 0.01, 100, "raise the MTU, or clamp the MSS"},
	[PUNT_SUSPECT_SOURCE] = {"drop", 0.1, 10, NULL},
	[PUNT_SUSPECT_DESTINATION] = {"drop", 0.1, 10, NULL},
};

enum punt_class loss_class(enum reason cause)
{
	int class = 0;

	while (class < PUNT_CLASSES && punt_classes[class].excess != cause)
		class ++;
	return class;
}

/* Its `limit` is NULL for a punt that is no loss. */
static struct loss_kind kind_of(enum reason cause)
{
	if (kinds[cause].limit != NULL || !reason_is_drop(cause))
		return kinds[cause];
	return loss_class(cause) != PUNT_CLASSES ? (struct loss_kind){"punt", 0, 0, NULL}
	                                         : (struct loss_kind){"drop", 0.1, 10, NULL};
}

const char *loss_name(enum reason cause)
{
	return cause == LOSS_MISSED ? "missed" : reasons[cause].name;
}

const char *loss_limit(enum reason cause)
{
	return kind_of(cause).limit;
}

const char *loss_cure(enum reason cause)
{
	return kind_of(cause).cure;
}

/* A punt that Linux would drop is lost under any rate, so it takes its share of the excess. */
static void count_port(const struct port_window *port, double lost[REASONS])
{
	double admitted[PUNT_CLASSES] = {0};

	lost[LOSS_MISSED] = port->missed;
	for (int reason = REASON_NONE + 1; reason < REASONS; reason++) {
		lost[reason] = kind_of(reason).limit != NULL ? port->reasons[reason] : 0;
		if (!reason_is_drop(reason))
			admitted[reasons[reason].class] += port->reasons[reason];
	}
	for (int reason = REASON_NONE + 1; !reason_is_drop(reason); reason++) {
		const enum punt_class class = reasons[reason].class;
		const enum reason excess = punt_classes[class].excess;
		const double share =
			lost[reason] > 0 ? port->reasons[excess] * (lost[reason] / admitted[class])
					 : 0;

		lost[reason] += share;
		lost[excess] = lost[excess] - share >= 0.5 ? lost[excess] - share : 0;
	}
}

static bool matters(const struct window *window, const struct port_window *port, enum reason cause,
                    double lost)
{
	const struct loss_kind kind = kind_of(cause);
	const double traffic =
		cause == DROP_TX_FULL ? port->sent + lost : port->received + port->missed;

	return lost > 0 && lost >= kind.share * traffic && lost >= kind.rate * window->seconds;
}

static int compare_weights(const void *a, const void *b)
{
	const struct loss *one = a, *other = b;

	return (one->weight < other->weight) - (one->weight > other->weight)
	               ?: (int)one->cause - (int)other->cause;
}

/*
 * A missed packet would have fared as the received ones did. So where a punt rate lets few of those
 * through, most misses are put down to that rate, and not to the worker.
 */
static void weigh(struct losses *losses)
{
	struct loss *missed = &losses->by_weight[LOSS_MISSED];
	const double received = losses->offered - missed->packets;
	double doomed = 0;

	for (int cause = LOSS_MISSED + 1; cause < REASONS; cause++) {
		struct loss *loss = &losses->by_weight[cause];
		const double share = received > 0 ? RTE_MIN(loss->packets / received, 1.0) : 0;

		loss->weight = loss->packets + share * missed->packets;
		doomed += share;
	}
	missed->weight = missed->packets * RTE_MAX(1 - doomed, 0.0);
	qsort(losses->by_weight, REASONS, sizeof(struct loss), compare_weights);
}

void losses_count(const struct window *window, struct losses *losses)
{
	double most[REASONS] = {0};

	*losses = (struct losses){0};
	for (int cause = 0; cause < REASONS; cause++)
		losses->by_weight[cause].cause = cause;
	for (unsigned index = 0; index < window->port_count; index++) {
		const struct port_window *port = &window->ports[index];
		double lost[REASONS], largest = 0;

		count_port(port, lost);
		losses->offered += port->received + port->missed;
		for (int cause = 0; cause < REASONS; cause++) {
			struct loss *loss = &losses->by_weight[cause];

			losses->lost += lost[cause];
			loss->packets += lost[cause];
			loss->port_count += lost[cause] > 0;
			if (lost[cause] > most[cause]) {
				most[cause] = lost[cause];
				loss->port = index;
			}
			if (!matters(window, port, cause, lost[cause]))
				continue;
			loss->matters = true;
			if (lost[cause] > largest) {
				largest = lost[cause];
				losses->of_port[index] = loss_name(cause);
			}
		}
	}
	weigh(losses);
}

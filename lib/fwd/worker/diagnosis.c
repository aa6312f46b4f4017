#include "fwd/worker/diagnosis.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "fwd/worker/loss.h"

static bool __attribute__((format(printf, 3, 4)))
say(struct diagnosis *diagnosis, const char *limit, const char *format, ...)
{
	va_list arguments;

	diagnosis->limit = limit;
	va_start(arguments, format);
	vsnprintf(diagnosis->text, sizeof(diagnosis->text), format, arguments);
	va_end(arguments);
	return true;
}

static bool misses_steadily(const struct window *window)
{
	bool found = false;

	for (unsigned i = 0; i < window->port_count; i++)
		found |= window->ports[i].missed > window->ports[i].received / 20;
	return found;
}

/*
 * Load alone does not show it: as packets come faster, bursts first grow and get cheaper, so a
 * worker is busy all the time long before it falls behind. Then its bursts are full as well. Those
 * from its quieter queues are not, nor any if `burst` exceeds the ring, so steady misses count too.
 */
static bool find_saturation(const struct window *window, struct diagnosis *diagnosis)
{
	double fullest = misses_steadily(window) ? 0 : 0.9;
	const struct worker_window *found = NULL;

	for (unsigned i = 0; i < window->worker_count; i++) {
		const struct worker_window *worker = &window->workers[i];

		if (worker->load >= 0.95 && worker->received > 0 &&
		    worker->backlogged >= fullest * worker->received) {
			fullest = (double)worker->backlogged / worker->received;
			found = worker;
		}
	}
	return found != NULL &&
	       say(diagnosis, "worker", "worker %td is saturated at %.0f kpps; %s",
	           found - window->workers, found->received / window->seconds / 1000,
	           window->polling.burst < 32 ? "raise burst" : "add cpus, and rx_queues for them");
}

static bool find_cap(const struct window *window, const struct port_window *port,
                     struct diagnosis *diagnosis)
{
	unsigned quota = polling_quota(window->polling, port->rx_descriptors);
	bool by_ring = quota > port->rx_descriptors, capped;
	const char *size = by_ring ? "rx_descriptors" : "quota";
	double kpps = (double)window->polling.hz * (by_ring ? port->rx_descriptors : quota) / 1000;
	int decimals = kpps >= 10 ? 0 : 1;
	double ticks, ticks_a_second;
	char cure[96] = "; raise either";

	if (!polling_ticks(window->polling) || port->visits == 0)
		return false;
	ticks = (double)port->visits / port->rx_queues;
	/* Most visits to at least one queue met the quota, or found the smaller ring full. */
	capped = by_ring ? port->missed > 0 && port->received >= 0.9 * ticks * port->rx_descriptors
	                 : port->quota_hits >= ticks / 2;
	/* A higher hz would do nothing for a worker that cannot wake as often as it is asked to. */
	ticks_a_second = ticks / window->seconds;
	if (ticks_a_second < window->polling.hz / 2.0)
		snprintf(cure, sizeof(cure), ", and meets only %.0f ticks a second; raise %s",
		         ticks_a_second, size);
	return capped &&
	       say(diagnosis, "hz", "%s: capped by hz × %s at %.*f kpps%s%s, or set idle = spin",
	           port->name, size, decimals, kpps, port->rx_queues > 1 ? " a queue" : "", cure);
}

static void explain_misses(const struct window *window, const struct port_window *port,
                           struct diagnosis *diagnosis)
{
	const char *cure = "keep other work off its worker's CPU";

	if (find_saturation(window, diagnosis) || find_cap(window, port, diagnosis))
		return;
	if (!window->polling.spin)
		cure = polling_ticks(window->polling) ? "raise hz" : "set idle = spin";
	say(diagnosis, "ring",
	    "%s: bursts overflow its ring between polls; raise rx_descriptors, or %s", port->name,
	    cure);
}

/* The port's own cause, or else that of another, by which its packets would leave. */
static const char *slow_cause_for(const struct window *window, const struct port_window *port)
{
	for (unsigned i = 0; port->slow_cause[0] == '\0' && i < window->port_count; i++) {
		if (window->ports[i].slow_cause[0] != '\0')
			return window->ports[i].slow_cause;
	}
	return port->slow_cause[0] != '\0' ? port->slow_cause : NULL;
}

/* REASON_NONE if the class has admitted nothing. */
static enum reason commonest_punt(const struct port_window *port, enum punt_class class)
{
	enum reason commonest = REASON_NONE;

	for (int reason = REASON_NONE + 1; !reason_is_drop(reason); reason++) {
		if (reasons[reason].class == class &&
		    port->reasons[reason] > port->reasons[commonest])
			commonest = reason;
	}
	return commonest;
}

/* Names a rule only if it can account for half of what its class drops. */
static void explain_excess(const struct window *window, const struct loss *loss, const char *where,
                           struct diagnosis *diagnosis)
{
	const struct port_window *port = &window->ports[loss->port];
	const enum punt_class class = loss_class(loss->cause);
	const enum reason commonest = commonest_punt(port, class);
	const double dropped = loss->packets / window->seconds;
	const char *cure =
		punt_classes[class].default_rate == PUNT_RATE_MAX
			? "find their source, or raise its rate in [punt] if you have set one"
			: "find their source, or raise its rate in [punt]";
	char why[512];

	if (class == reasons[PUNT_FIREWALL].class && port->reasons[PUNT_FIREWALL] > 0 &&
	    window->punting_rule.rate >= dropped / 2)
		snprintf(why, sizeof(why), "%s sends %.0f a second to Linux, because %s",
		         window->punting_rule.name, window->punting_rule.rate,
		         window->punting_rule.cause);
	else if (commonest == PUNT_SLOW_PORT && slow_cause_for(window, port) != NULL)
		snprintf(why, sizeof(why), "transit is left to Linux, because %s",
		         slow_cause_for(window, port));
	else if (commonest != REASON_NONE)
		snprintf(why, sizeof(why), "most are %s: %s", reasons[commonest].name, cure);
	else
		snprintf(why, sizeof(why), "%s", cure);
	say(diagnosis, "punt", "%s: %.0f punts a second of class %s are dropped; %s", where,
	    dropped, punt_classes[class].name, why);
}

static void explain(const struct window *window, const struct loss *loss,
                    struct diagnosis *diagnosis)
{
	const struct port_window *port = &window->ports[loss->port];
	const char *cure = loss_cure(loss->cause);
	const double rate = loss->packets / window->seconds;
	char where[64];

	snprintf(where, sizeof(where), loss->port_count > 1 ? "%s and %u more" : "%s", port->name,
	         loss->port_count - 1);
	if (loss->cause == LOSS_MISSED)
		explain_misses(window, port, diagnosis);
	else if (loss_class(loss->cause) != PUNT_CLASSES)
		explain_excess(window, loss, where, diagnosis);
	else if (loss->cause == DROP_TX_FULL)
		say(diagnosis, loss_limit(loss->cause),
		    "%s: cannot send all that is routed to it, and drops %.0f packets a second",
		    where, rate);
	else
		say(diagnosis, loss_limit(loss->cause),
		    "%s: %.0f packets a second are lost as %s (%s)%s%s", where, rate,
		    loss_name(loss->cause), reasons[loss->cause].meaning, cure != NULL ? "; " : "",
		    cure ?: "");
}

/* The heaviest cause may be meant, as a firewall's drops are, and must not hide a fault. */
static void add_next_cause(const struct window *window, const struct losses *losses,
                           struct diagnosis *diagnosis)
{
	const size_t length = strlen(diagnosis->text);

	for (int rank = 1; rank < REASONS; rank++) {
		const struct loss *loss = &losses->by_weight[rank];

		if (!loss->matters)
			continue;
		snprintf(diagnosis->text + length, sizeof(diagnosis->text) - length,
		         ". Next is %s, with %.0f a second", loss_name(loss->cause),
		         loss->packets / window->seconds);
		return;
	}
}

static bool do_most_senders_wait(const struct window *window)
{
	double balance = 0;

	for (unsigned i = 0; i < window->port_count; i++)
		balance += (window->ports[i].holds_back ? 1.0 : -1.0) * window->ports[i].received;
	return balance > 0;
}

/* Many virtual devices do not count what they miss, so a limit may show only in the polling. */
static bool find_uncounted_misses(const struct window *window, struct diagnosis *diagnosis)
{
	if (!do_most_senders_wait(window) && find_saturation(window, diagnosis))
		return true;
	for (unsigned i = 0; i < window->port_count; i++) {
		if (find_cap(window, &window->ports[i], diagnosis))
			return true;
	}
	return false;
}

struct diagnosis diagnose(const struct window *window)
{
	struct diagnosis diagnosis = {.limit = "none", .text = "nothing limits forwarding"};
	bool does_any_matter = false;
	struct losses losses;

	losses_count(window, &losses);
	memcpy(diagnosis.port_losses, losses.of_port, sizeof(losses.of_port));
	for (int rank = 0; rank < REASONS; rank++)
		does_any_matter |= losses.by_weight[rank].matters;
	if (does_any_matter) {
		explain(window, &losses.by_weight[0], &diagnosis);
		add_next_cause(window, &losses, &diagnosis);
	} else if (!find_uncounted_misses(window, &diagnosis) && losses.lost > 0) {
		say(&diagnosis, "none",
		    "nothing limits forwarding; %.0f packets a second are dropped, most as %s",
		    losses.lost / window->seconds, loss_name(losses.by_weight[0].cause));
	}
	return diagnosis;
}

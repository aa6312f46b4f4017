#include "fwd/worker/diagnosis.h"

#include <stdarg.h>
#include <stdio.h>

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

static bool find_misses(const struct window *window, const struct port_window *port,
                        struct diagnosis *diagnosis)
{
	const char *cure = "keep other work off its worker's CPU";

	if (port->missed == 0)
		return false;
	if (!window->polling.spin)
		cure = polling_ticks(window->polling) ? "raise hz" : "set idle = spin";
	return say(diagnosis, "ring",
	           "%s: bursts overflow its ring between polls; raise rx_descriptors, or %s",
	           port->name, cure);
}

static bool find_congestion(const struct window *window, const struct port_window *port,
                            struct diagnosis *diagnosis)
{
	return port->tx_full > 0 &&
	       say(diagnosis, "transmit",
	           "%s: cannot send all that is routed to it, and drops %.0f packets a second",
	           port->name, port->tx_full / window->seconds);
}

/* Names a rule only if it can account for half of what its class drops. */
static bool find_punting_rule(const struct window *window, const struct port_window *port,
                              struct diagnosis *diagnosis)
{
	enum punt_class class = reasons[PUNT_FIREWALL].class;
	double dropped = port->excess[class] / window->seconds;

	return dropped > 0 && port->rule_punts > 0 && window->punting_rule.rate >= dropped / 2 &&
	       say(diagnosis, "punt",
	           "%s: %.0f punts a second of class %s are dropped; %s sends %.0f a second to Linux, because %s",
	           port->name, dropped, punt_classes[class].name, window->punting_rule.name,
	           window->punting_rule.rate, window->punting_rule.cause);
}

static bool find_excess(const struct window *window, const struct port_window *port,
                        struct diagnosis *diagnosis)
{
	for (int class = 0; class < PUNT_CLASSES; class ++) {
		if (port->excess[class] > 0)
			return say(
				diagnosis, "punt",
				"%s: %.0f punts a second of class %s are dropped; find their source, or raise its rate in [punt]",
				port->name, port->excess[class] / window->seconds,
				punt_classes[class].name);
	}
	return false;
}

struct diagnosis diagnose(const struct window *window)
{
	static bool (*const gravest_first[])(const struct window *, const struct port_window *,
	                                     struct diagnosis *) = {
		find_cap, find_misses, find_congestion, find_punting_rule, find_excess,
	};
	struct diagnosis diagnosis = {"none", "nothing limits forwarding"};

	if (find_saturation(window, &diagnosis))
		return diagnosis;
	for (size_t test = 0; test < sizeof(gravest_first) / sizeof(*gravest_first); test++) {
		for (unsigned port = 0; port < window->port_count; port++) {
			if (gravest_first[test](window, &window->ports[port], &diagnosis))
				return diagnosis;
		}
	}
	return diagnosis;
}

/* What Linux calls a route's metrics: its MTU, and settings for the router's own connections. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "provision/route_draft.h"

static const struct metric {
	const char *name;
	uint32_t max;
	uint32_t per_millisecond; /* of a time */
} metrics[ROUTE_METRICS] = {
	[RTAX_MTU] = {"mtu", UINT16_MAX, 0},
	[RTAX_WINDOW] = {"window", UINT32_MAX, 0},
	[RTAX_RTT] = {"rtt", UINT32_MAX, 8},
	[RTAX_RTTVAR] = {"rttvar", UINT32_MAX, 4},
	[RTAX_SSTHRESH] = {"ssthresh", UINT32_MAX, 0},
	[RTAX_CWND] = {"cwnd", UINT32_MAX, 0},
	[RTAX_ADVMSS] = {"advmss", UINT16_MAX, 0},
	[RTAX_REORDERING] = {"reordering", UINT32_MAX, 0},
	[RTAX_HOPLIMIT] = {"hoplimit", UINT8_MAX, 0},
	[RTAX_INITCWND] = {"initcwnd", UINT32_MAX, 0},
	[RTAX_FEATURES] = {"features", 0, 0},
	[RTAX_RTO_MIN] = {"rto_min", UINT32_MAX, 1},
	[RTAX_INITRWND] = {"initrwnd", UINT32_MAX, 0},
	[RTAX_QUICKACK] = {"quickack", 1, 0},
	[RTAX_CC_ALGO] = {"congctl", 0, 0},
	[RTAX_FASTOPEN_NO_COOKIE] = {"fastopen_no_cookie", 1, 0},
};

const char *route_metric_name(unsigned metric)
{
	return metrics[metric].name;
}

/* Parses a time such as 10ms or 1s. A bare number is in Linux's own unit. */
static int parse_time(const struct metric *metric, const char *text, uint32_t *time,
                      struct error *error)
{
	char *unit;
	double value = strtod(text, &unit);

	if (strcasecmp(unit, "s") == 0)
		value *= 1000 * metric->per_millisecond;
	else if (strcasecmp(unit, "ms") == 0)
		value *= metric->per_millisecond;
	else if (*unit != '\0')
		value = -1;
	if (unit == text || !(value >= 0 && value <= metric->max))
		return error_set(error, EINVAL,
		                 "%s must be a time such as 200ms or 1.5s, not `%.64s`",
		                 metric->name, text);
	*time = value;
	return 0;
}

int route_parse_metric(struct route_draft *draft, unsigned metric, struct words *words,
                       struct error *error)
{
	static const char *const features[] = {"ecn", NULL};
	const struct metric *kind = &metrics[metric];
	struct route_spec *spec = draft->route.spec;
	const char *text;

	if (draft->metrics_said & 1U << metric)
		return error_set(error, EINVAL, "the route says `%s` twice", kind->name);
	draft->metrics_said |= 1U << metric;
	if (words_accept(words, "lock") ||
	    metric == RTAX_RTO_MIN) /* Linux heeds it only if locked */
		spec->metrics[RTAX_LOCK] |= 1U << metric;
	if (kind->max > 0 && kind->per_millisecond == 0)
		return words_number(words, kind->name, (struct number_range){.max = kind->max},
		                    &spec->metrics[metric], error);
	if (words_value(words, kind->name, &text, error) != 0)
		return -EINVAL;
	if (kind->per_millisecond != 0)
		return parse_time(kind, text, &spec->metrics[metric], error);
	if (metric == RTAX_FEATURES) {
		spec->metrics[metric] = RTAX_FEATURE_ECN;
		return value_choice(kind->name, text, features, error);
	}
	if (strlen(text) >= sizeof(spec->congestion_control))
		return error_set(error, EINVAL, "`%.64s` is too long to name a congestion control",
		                 text);
	memcpy(spec->congestion_control, text, strlen(text) + 1);
	return 0;
}

#include <errno.h>
#include <string.h>

#include "config/section.h"

#define DEFAULT_LISTEN "127.0.0.1:9180"

static int set_listen(const struct setting *setting, struct error *error)
{
	struct dashboard_config *dashboard = &setting->config->dashboard;
	struct dashboard_listener listener = {.line = setting->line};
	int result = endpoint_parse(setting->value, &listener.endpoint, error);

	if (result != 0)
		return result;
	if (dashboard->is_default)
		*dashboard = (struct dashboard_config){.shows_talkers = dashboard->shows_talkers};
	for (unsigned i = 0; i < dashboard->listener_count; i++) {
		const struct dashboard_listener *other = &dashboard->listeners[i];

		if (endpoint_overlaps(&listener.endpoint, &other->endpoint))
			return error_set(error, EEXIST,
			                 "line %u already listens on %s\n  keep one of the two",
			                 other->line, endpoint_text(&other->endpoint).text);
	}
	if (dashboard->listener_count == DASHBOARD_LISTENERS_MAX)
		return error_set(error, E2BIG,
		                 "the dashboard listens on %d addresses at most\n"
		                 "  use 0.0.0.0 or [::] to listen on all",
		                 DASHBOARD_LISTENERS_MAX);
	dashboard->listeners[dashboard->listener_count++] = listener;
	return 0;
}

static int set_talkers(const struct setting *setting, struct error *error)
{
	return value_switch("talkers", setting->value, &setting->config->dashboard.shows_talkers,
	                    error);
}

static int close_dashboard(const struct setting *setting, struct error *error)
{
	struct dashboard_config *dashboard = &setting->config->dashboard;

	if (dashboard->listener_count > 0)
		return 0;
	dashboard->is_default = true;
	dashboard->listener_count = 1;
	dashboard->listeners[0].line = setting->line;
	return endpoint_parse(DEFAULT_LISTEN, &dashboard->listeners[0].endpoint, error);
}

const struct section dashboard_section = {
	.kind = "dashboard",
	.keys = (const struct key[]){{"listen", set_listen, .repeatable = true},
                                     {.name = "talkers", .set = set_talkers},
                                     {0}},
	.close = close_dashboard,
};

#include "dashboard/dashboard.h"

#include <errno.h>
#include <string.h>

#include "dashboard/server.h"
#include "dashboard/telemetry.h"

struct dashboard {
	struct publisher publisher;
	struct server *server; /* NULL without a [dashboard] section */
};

struct dashboard *dashboard_start(const struct config *config, struct error *error)
{
	struct dashboard *dashboard = calloc(1, sizeof(*dashboard));
	int result = dashboard != NULL ? publisher_init(&dashboard->publisher) : -ENOMEM;

	if (result != 0) {
		free(dashboard);
		error_format(error, "cannot publish the counters: %s", strerror(-result));
		return NULL;
	}
	telemetry_start(&dashboard->publisher);
	if (config->dashboard.listener_count == 0)
		return dashboard;
	dashboard->server = server_start(config, &dashboard->publisher, error);
	if (dashboard->server != NULL)
		return dashboard;
	dashboard_stop(dashboard);
	return NULL;
}

void dashboard_stop(struct dashboard *dashboard)
{
	if (dashboard == NULL)
		return;
	publisher_stop(&dashboard->publisher);
	telemetry_stop();
	server_stop(dashboard->server);
	publisher_destroy(&dashboard->publisher);
	free(dashboard);
}

int dashboard_fd(const struct dashboard *dashboard)
{
	return dashboard->publisher.fd;
}

bool dashboard_wants_snapshot(struct dashboard *dashboard)
{
	return publisher_is_wanted(&dashboard->publisher);
}

void dashboard_publish(struct dashboard *dashboard, json_t *snapshot)
{
	publisher_put(&dashboard->publisher, snapshot);
}

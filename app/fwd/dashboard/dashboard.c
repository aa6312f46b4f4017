#include "dashboard/dashboard.h"

#include "dashboard/server.h"
#include "dashboard/telemetry.h"
#include "stats.h"

struct dashboard {
	struct publisher publisher;
	struct server *server; /* NULL without a [dashboard] section */
};

int dashboard_start(struct router *router, struct error *error)
{
	struct dashboard *dashboard = calloc(1, sizeof(*dashboard));
	int result = dashboard != NULL ? publisher_init(&dashboard->publisher) : -ENOMEM;

	if (result != 0) {
		free(dashboard);
		return error_set(error, -result, "cannot publish the counters: %s",
		                 strerror(-result));
	}
	router->dashboard = dashboard;
	telemetry_start(&dashboard->publisher);
	if (router->config->dashboard.listener_count == 0)
		return 0;
	dashboard->server = server_start(router->config, &dashboard->publisher, error);
	return dashboard->server != NULL ? 0 : -EIO;
}

void dashboard_stop(struct router *router)
{
	struct dashboard *dashboard = router->dashboard;

	if (dashboard == NULL)
		return;
	publisher_stop(&dashboard->publisher);
	telemetry_stop();
	server_stop(dashboard->server);
	publisher_destroy(&dashboard->publisher);
	free(dashboard);
	router->dashboard = NULL;
}

int dashboard_fd(const struct router *router)
{
	return router->dashboard->publisher.fd;
}

void dashboard_work(struct router *router)
{
	struct publisher *publisher = &router->dashboard->publisher;

	if (publisher_is_wanted(publisher))
		publisher_put(publisher, stats_snapshot(router));
}

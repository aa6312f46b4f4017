#include "router/exports.h"

#include "router/router.h"

int exports_check(const struct config *config, struct error *error)
{
	return subagent_check(config->agentx, error);
}

int exports_start(struct router *router, struct error *error)
{
	struct exports *exports = &router->exports;
	int result = exports_check(router->config, error);

	if (result != 0)
		return result;
	exports->sampling =
		sampling_create(router->config, &router->datapath, router->fib, router->mirror);
	if (exports->sampling == NULL)
		return error_set(
			error, errno,
			"cannot set up sampling: %s\n  raise the limits on memory and open files",
			strerror(errno));
	exports->subagent = (struct subagent){.control_socket = router->config->socket,
	                                      .netns = &router->netns};
	subagent_configure(&exports->subagent, router->config->agentx);
	return 0;
}

void exports_stop(struct exports *exports)
{
	subagent_configure(&exports->subagent, "");
	sampling_destroy(exports->sampling);
}

static struct provision_tally tally_of(bool was_on, bool is_on, bool is_same)
{
	return (struct provision_tally){.added = !was_on && is_on,
	                                .changed = was_on && is_on && !is_same,
	                                .removed = was_on && !is_on};
}

struct export_changes exports_configure(struct exports *exports, const struct config *config)
{
	const struct sflow_config *sflow = sampling_config(exports->sampling);
	const char *agentx = exports->subagent.agentx;
	const struct export_changes changes = {
		tally_of(sflow->is_on, config->sflow.is_on,
	                 sflow_config_equal(sflow, &config->sflow)),
		tally_of(*agentx != '\0', *config->agentx != '\0',
	                 strcmp(agentx, config->agentx) == 0),
	};

	sampling_configure(exports->sampling, &config->sflow);
	subagent_configure(&exports->subagent, config->agentx);
	return changes;
}

void exports_tick(struct router *router)
{
	struct if_entries entries = {0};

	if (sampling_wants_counters(router->exports.sampling))
		if_entries_list(router, &entries);
	sampling_tick(router->exports.sampling, &entries);
	free(entries.list.items);
	subagent_tick(&router->exports.subagent);
}

#include "provision/provision.h"

#include <search.h>
#include <stdlib.h>

#include "provision/ledger.h"

void provision_free(struct provision *provision)
{
	for (size_t i = 0; i < provision->path_count; i++)
		free(provision->paths[i]);
	free(provision->paths);
	free(provision->addresses);
	free(provision->neighbors);
	free(provision->routes);
	free(provision->route_slots);
	tdestroy(provision->route_specs, free);
	ledger_free(provision->ledger);
	*provision = (struct provision){0};
}

#include "provision/provision.h"

#include <search.h>
#include <stdlib.h>

#include "provision/undo_log.h"

void provision_free(struct provision *provision)
{
	for (size_t i = 0; i < provision->paths.count; i++)
		free(provision->paths.items[i]);
	free(provision->paths.items);
	free(provision->addresses.items);
	free(provision->neighbors.items);
	free(provision->routes.items);
	free(provision->route_slots);
	tdestroy(provision->route_specs, free);
	undo_log_free(provision->undo_log);
	*provision = (struct provision){0};
}

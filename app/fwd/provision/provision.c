#include "provision/provision.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

#include "provision/ledger.h"

const struct provision_twin *provision_twin(const struct provision_site *site, const char *device)
{
	for (unsigned i = 0; i < site->twin_count; i++) {
		if (strcmp(device, site->twins[i].name) == 0)
			return &site->twins[i];
	}
	return NULL;
}

const char *provision_interface(const struct provision_site *site, const char *device)
{
	const struct provision_twin *twin = provision_twin(site, device);

	return twin != NULL ? twin->interface : device;
}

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

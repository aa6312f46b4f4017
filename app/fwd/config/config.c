#include "config/config.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "config/reader.h"
#include "config/section.h"

static int set_defaults(struct config *config, const char *path, struct error *error)
{
	*config = (struct config){
		.path = strdup(path),
		.socket = strdup(CONTROL_DEFAULT_SOCKET),
		.max_flows = MAX_FLOWS_DEFAULT,
		.burst = 64,
		.sflow = sflow_defaults,
		.tcp = tcp_defaults,
	};
	for (unsigned i = 0; i < PUNT_CLASSES; i++)
		config->punt_rates[i] = punt_classes[i].default_rate;
	if (config->path == NULL || config->socket == NULL)
		return error_set(error, ENOMEM, "out of memory");
	return 0;
}

static int apply_override(struct config *config, const struct override *override,
                          struct error *error)
{
	const struct section *section = sections[section_find(override->section, error)];
	struct key key = section_key(section, section_find_key(section, override->key, error));
	struct setting setting = {config, config, &key, override->value, 0};
	int result = 0;

	if (section == &port_section) {
		for (unsigned i = 0; result == 0 && i < config->port_count; i++) {
			setting.target = &config->ports[i];
			result = key.set(&setting, error);
		}
	} else {
		result = key.set(&setting, error);
	}
	if (result != 0)
		error_prefix(error, "%s: ", override->flag);
	return result;
}

static int check_provision(struct config *config, struct error *error)
{
	struct provision_site site = {
		.twin_count = config->port_count,
		.netns = config->netns,
	};

	for (unsigned i = 0; i < config->port_count; i++) {
		memcpy(site.twins[i].name, config->ports[i].name, IFNAMSIZ);
		memcpy(site.twins[i].interface, config->ports[i].interface, IFNAMSIZ);
		site.twins[i].is_borrowed = config->ports[i].is_xdp;
		site.twins[i].mtu = config->ports[i].mtu;
	}
	return provision_check(&config->provision, &site, error);
}

int config_load(struct config *config, const struct options *options, struct error *error)
{
	int result = set_defaults(config, options->config_path, error);

	if (result == 0)
		result = config_read(config, error);
	if (result == 0 && config->port_count == 0)
		result = error_set(error, EINVAL,
		                   "%s:1: the file defines no port\n"
		                   "  add [port em0], and under it: device = 0000:03:00.0",
		                   config->path);
	for (unsigned i = 0; result == 0 && i < options->override_count; i++)
		result = apply_override(config, &options->overrides[i], error);
	if (result == 0)
		result = check_provision(config, error);
	if (result == 0)
		result = config_check_services(config, error);
	if (result != 0)
		config_free(config);
	return result;
}

void config_free(struct config *config)
{
	provision_free(&config->provision);
	transcript_free(&config->transcript);
	for (unsigned i = 0; i < config->port_count; i++)
		free(config->ports[i].device);
	free(config->services);
	free(config->path);
	free(config->netns);
	free(config->socket);
	free(config->socket_group);
	free(config->variant);
	memset(config, 0, sizeof(*config));
}

bool config_has_xdp(const struct config *config)
{
	for (unsigned i = 0; i < config->port_count; i++) {
		if (config->ports[i].is_xdp)
			return true;
	}
	return false;
}

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "config/size.h"
#include "provision/address.h"

#define FIELD(name) .offset = offsetof(struct service_config, settings.name)

const char *const service_type_names[] = {
	[SERVICE_DISCARD] = "discard", [SERVICE_ECHO] = "echo",     [SERVICE_FILE] = "file",
	[SERVICE_IPERF3] = "iperf3",   [SERVICE_TBENCH] = "tbench", [SERVICE_TYPES] = NULL,
};
const char *const service_protocol_names[] = {"tcp", "udp", NULL};
const char *const service_receive_names[] = {"stream", "generic", NULL};

static struct service_settings *settings_of(const struct setting *setting)
{
	return &((struct service_config *)setting->target)->settings;
}

static bool is_good_name(const char *name)
{
	for (const char *at = name; *at != '\0'; at++) {
		if (!isalnum((unsigned char)*at) && strchr("-_.", *at) == NULL)
			return false;
	}
	return strlen(name) < SERVICE_NAME_BYTES;
}

static int open_service(struct setting *setting, const char *name, struct error *error)
{
	struct config *config = setting->config;
	struct service_config *service;

	if (!is_good_name(name))
		return error_set(error, EINVAL,
		                 "`%.64s` cannot be the name of a service\n"
		                 "  use up to %d letters, digits, dots, - and _",
		                 name, SERVICE_NAME_BYTES - 1);
	for (unsigned i = 0; i < config->service_count; i++) {
		if (strcmp(name, config->services[i].settings.name) == 0)
			return error_set(error, EEXIST,
			                 "service %s is already defined on line %u\n"
			                 "  give one of them another name",
			                 name, config->services[i].section_line);
	}
	if (config->service_count == SERVICES_MAX)
		return error_set(error, E2BIG,
		                 "fwd runs at most %d services\n  give one several listen lines",
		                 SERVICES_MAX);
	if (config->services == NULL)
		config->services = calloc(SERVICES_MAX, sizeof(*config->services));
	if (config->services == NULL)
		return error_set(error, ENOMEM, "out of memory");

	service = setting->target = &config->services[config->service_count++];
	service->section_line = setting->line;
	memcpy(service->settings.name, name, strlen(name));
	service->settings.type = SERVICE_TYPES;
	service->settings.rcvbuf = service->settings.sndbuf = 1 << 20;
	service->settings.read_size = service->settings.low_water = 64 << 10;
	service->settings.backlog = 4096;
	service->settings.readers = 1;
	service->settings.busy_poll = 50;
	return 0;
}

static int close_service(const struct setting *setting, struct error *error)
{
	const struct service_settings *service = settings_of(setting);

	if (service->type == SERVICE_TYPES)
		return error_set(error, EINVAL,
		                 "service %s has no type\n"
		                 "  add: type = discard, echo, file, iperf3 or tbench",
		                 service->name);
	if (service->listen_count == 0)
		return error_set(error, EINVAL,
		                 "service %s listens nowhere\n"
		                 "  add a line such as: listen = 198.18.0.1:5201",
		                 service->name);
	if (service->type == SERVICE_FILE && service->path[0] == '\0')
		return error_set(error, EINVAL,
		                 "service %s has no file to send\n"
		                 "  add a line such as: path = /srv/image.iso",
		                 service->name);
	return 0;
}

static int add_endpoint(const struct setting *setting, const struct endpoint *endpoint,
                        struct error *error)
{
	struct service_config *service = setting->target;
	const struct ip_address *address = &endpoint->address;
	struct endpoint *added;

	if (!address_is_unicast(address) && !address_is_unspecified(address))
		return error_set(error, EINVAL,
		                 "no client on a port can reach %s\n"
		                 "  give a unicast address of the router's, or *:%u",
		                 ip_address_text(address).text, endpoint->port);
	if (service->settings.listen_count == SERVICE_LISTENS_MAX)
		return error_set(error, E2BIG,
		                 "a service listens on at most %d addresses\n  write *:%u for all",
		                 SERVICE_LISTENS_MAX, endpoint->port);
	service->listen_lines[service->settings.listen_count] = setting->line;
	added = &service->settings.listen[service->settings.listen_count++];
	/* Copy field by field, so that the padding stays zero for memcmp(). */
	added->address = *address;
	added->port = endpoint->port;
	return 0;
}

/* *:PORT stands for every address of both families. */
static int set_listen(const struct setting *setting, struct error *error)
{
	struct endpoint endpoint = {0};
	uint32_t port;
	int result;

	if (strncmp(setting->value, "*:", 2) != 0)
		return endpoint_parse(setting->value, &endpoint, error)
		               ?: add_endpoint(setting, &endpoint, error);
	result = value_number("the port", setting->value + 2,
	                      (struct number_range){1, UINT16_MAX, 0}, &port, error);
	for (int family = 0; result == 0 && family < IP_FAMILIES; family++)
		result = add_endpoint(setting, &(struct endpoint){{.family = family}, port}, error);
	return result;
}

static int set_allow(const struct setting *setting, struct error *error)
{
	struct service_settings *service = settings_of(setting);
	struct ip_prefix prefix, network;
	int result;

	if (strpbrk(setting->value, " ,") != NULL)
		return error_set(error, EINVAL,
		                 "allow takes one prefix, not `%.64s`\n  repeat the key for each",
		                 setting->value);
	result = value_prefix(setting->value, &prefix, error);
	if (result != 0)
		return result;
	network = ip_prefix_of(&prefix.address, prefix.length);
	if (memcmp(&network, &prefix, sizeof(prefix)) != 0)
		return error_set(
			error, EINVAL,
			"%s has host bits set\n  write %s for the network, or %s for the host",
			setting->value, ip_prefix_text(&network).text,
			ip_address_text(&prefix.address).text);
	if (service->allow_count == SERVICE_ALLOWS_MAX)
		return error_set(error, E2BIG,
		                 "a service allows at most %d prefixes\n  use fewer, shorter ones",
		                 SERVICE_ALLOWS_MAX);
	service->allow[service->allow_count++] = network;
	return 0;
}

/* A relative path starts from the config file's directory. */
static int set_path(const struct setting *setting, struct error *error)
{
	const char *beside = setting->config->path;
	const char *slash = setting->value[0] == '/' ? NULL : strrchr(beside, '/');

	if (snprintf(settings_of(setting)->path, PATH_MAX, "%.*s%s",
	             slash != NULL ? (int)(slash + 1 - beside) : 0, beside,
	             setting->value) >= PATH_MAX)
		return error_set(error, ENAMETOOLONG,
		                 "the path is longer than Linux allows\n  use under %d bytes",
		                 PATH_MAX);
	return 0;
}

static int set_reader_cpus(const struct setting *setting, struct error *error)
{
	return value_cpus(setting->value, &settings_of(setting)->reader_cpus, error);
}

/* It need not exist yet, as it is made with `ip` on the twins. */
static int set_vrf(const struct setting *setting, struct error *error)
{
	char *name = settings_of(setting)->vrf;

	if (strcmp(setting->value, "default") != 0)
		return value_interface(setting->value, name, error);
	memset(name, 0, IFNAMSIZ);
	return 0;
}

static const struct service_key {
	struct key key;
	const char *const *choices; /* for a key without a setter */
} keys[SERVICE_KEYS_MAX] = {
	{{"type", FIELD(type)}, service_type_names},
	{{"protocol", FIELD(protocol)}, service_protocol_names},
	{{"receive", FIELD(receive)}, service_receive_names},
	{{"send", FIELD(send)}, (const char *const[]){"reference", "copy", NULL}},
	{.key = {"listen", set_listen, .repeatable = true}},
	{.key = {"allow", set_allow, .repeatable = true}},
	{.key = {"vrf", set_vrf, .verbatim = true}},
	{.key = {"path", set_path, .verbatim = true}},
	{.key = {"rcvbuf", set_size, FIELD(rcvbuf), .range = {4, 256 << 10, 1024}}},
	{.key = {"sndbuf", set_size, FIELD(sndbuf), .range = {4, 256 << 10, 1024}}},
	{.key = {"read_size", set_size, FIELD(read_size), .range = {1, 16 << 20, 1}}},
	{.key = {"low_water", set_size, FIELD(low_water), .range = {1, 16 << 20, 1}}},
	{.key = {"backlog", set_number, FIELD(backlog), .range = {1, 1 << 20, 1024}}},
	{.key = {"readers", set_number, FIELD(readers), .range = {1, SERVICE_READERS_MAX, 0}}},
	{.key = {.name = "reader_cpus", .set = set_reader_cpus}},
	{.key = {"busy_poll", set_number, FIELD(busy_poll), .range = {0, 100000, 0}}},
};

static unsigned index_of(const char *name)
{
	unsigned index = 0;

	while (strcmp(keys[index].key.name, name) != 0)
		index++;
	return index;
}

unsigned service_line(const struct service_config *service, const char *key)
{
	return service->key_lines[index_of(key)] ?: service->section_line;
}

/* Every key notes its line, since only the whole section shows whether the key fits the type. */
static int set_any(const struct setting *setting, struct error *error)
{
	struct service_config *service = setting->target;
	unsigned index = index_of(setting->key->name);
	const struct key *key = &keys[index].key;
	int choice;

	service->key_lines[index] = setting->line;
	if (key->set != NULL)
		return key->set(setting, error);
	choice = value_choice(key->name, setting->value, keys[index].choices, error);
	if (choice < 0)
		return choice;
	*(uint32_t *)((char *)service + key->offset) = choice;
	return 0;
}

static struct key key_at(unsigned index)
{
	struct key key = index < SERVICE_KEYS_MAX ? keys[index].key : (struct key){0};

	key.set = set_any;
	return key;
}

const struct section service_section = {
	.kind = "service",
	.key_at = key_at,
	.open = open_service,
	.close = close_service,
};

/* What can be wrong with a service whose keys are each sound. */
#include <errno.h>
#include <string.h>
#include <sys/stat.h>

#include "config/config.h"
#include "fwd/base/log.h"
#include "fwd/packet/routing_ports.h"
#include "provision/address.h"
#include "syntax/lines.h"

enum {
	READS = 1 << SERVICE_DISCARD | 1 << SERVICE_FILE | 1 << SERVICE_IPERF3,
	STREAMS_OUT = 1 << SERVICE_FILE | 1 << SERVICE_IPERF3,
	ANY_TYPE = (1 << SERVICE_TYPES) - 1,
};

static bool is_given(const struct service_config *service, const char *key)
{
	return service_line(service, key) != service->section_line;
}

static void warn_of_idle_keys(const struct config *config, const struct service_config *service)
{
	static const struct {
		const char *key;
		unsigned types; /* of TCP service */
	} uses[] = {
		{"rcvbuf", ANY_TYPE},    {"sndbuf", ANY_TYPE},  {"receive", ANY_TYPE},
		{"backlog", ANY_TYPE},   {"readers", ANY_TYPE}, {"reader_cpus", ANY_TYPE},
		{"busy_poll", ANY_TYPE}, {"read_size", READS},  {"low_water", READS},
		{"send", STREAMS_OUT},
	};
	bool is_udp = service->settings.protocol == SERVICE_UDP;

	for (size_t i = 0; i < sizeof(uses) / sizeof(*uses); i++) {
		if (is_given(service, uses[i].key) &&
		    (is_udp || !(uses[i].types >> service->settings.type & 1)))
			log_warning("%s:%u: %s has no effect on %s services\n  remove the line",
			            config->path, service_line(service, uses[i].key), uses[i].key,
			            is_udp ? "UDP" : service_type_names[service->settings.type]);
	}
}

static int check_protocol(const struct service_settings *service, struct error *error)
{
	if (service->protocol == SERVICE_UDP && service->type != SERVICE_DISCARD)
		return error_set(error, EINVAL, "%s %s\n  remove the line, or set type = discard",
		                 service_type_names[service->type],
		                 service->type == SERVICE_IPERF3
		                         ? "listens on TCP, and serves UDP tests from there"
		                         : "runs over TCP only");
	return 0;
}

/* Checks the path, but leaves permissions to the start, since --check needs no privileges. */
static int check_path(const struct service_settings *service, struct error *error)
{
	struct stat status;

	if (service->path[0] == '\0')
		return 0;
	if (service->type != SERVICE_FILE)
		return error_set(error, EINVAL,
		                 "%s sends no file\n  remove the line, or set type = file",
		                 service_type_names[service->type]);
	if (stat(service->path, &status) != 0)
		return errno == EACCES
		               ? 0
		               : error_set(error, errno,
		                           "cannot find %.512s: %s\n  name a file that exists",
		                           service->path, strerror(errno));
	if (!S_ISREG(status.st_mode))
		return error_set(error, EINVAL, "%.512s is not a regular file\n  name one that is",
		                 service->path);
	return 0;
}

static int check_port(const struct service_settings *service, const struct endpoint *endpoint,
                      struct error *error)
{
	if (service->protocol == SERVICE_UDP && is_routing_port(endpoint->port))
		return error_set(error, EINVAL,
		                 "UDP port %u is a routing protocol's, and always goes to Linux\n"
		                 "  choose another port",
		                 endpoint->port);
	return 0;
}

/* Refuses a listener that clashes with one that comes before it. */
static int check_overlap(const struct config *config, const struct service_config *service,
                         const struct endpoint *endpoint, struct error *error)
{
	for (const struct service_config *other = config->services; other <= service; other++) {
		if (other->settings.protocol != service->settings.protocol)
			continue;
		for (unsigned i = 0; i < other->settings.listen_count; i++) {
			const struct endpoint *taken = &other->settings.listen[i];

			if (taken == endpoint)
				return 0;
			if (endpoint_overlaps(taken, endpoint))
				return error_set(error, EADDRINUSE,
				                 "service %s already listens on %s, on line %u\n"
				                 "  choose another port or address",
				                 other->settings.name, endpoint_text(taken).text,
				                 other->listen_lines[i]);
		}
	}
	return 0;
}

/* Only warns of an address that no port has, since one can be added to a twin at any time. */
static void warn_of_foreign_address(const struct config *config, const struct endpoint *endpoint,
                                    unsigned line)
{
	const struct ip_address *address = &endpoint->address;

	if (config->provision.addresses.count > 0 && !address_is_unspecified(address) &&
	    !address_is_ipv6_link_local(address) &&
	    address_equal_to(&config->provision, "", address) == NULL)
		log_warning("%s:%u: no port has the address %s\n"
		            "  the service will hear nothing there until the router is given it",
		            config->path, line, ip_address_text(address).text);
}

/* Warns of an ephemeral port, by Linux's default range: the namespace may not exist yet. */
static void warn_of_ephemeral_port(const struct config *config, const struct endpoint *endpoint,
                                   unsigned line)
{
	if (endpoint->port >= 32768 && endpoint->port <= 60999)
		log_warning("%s:%u: Linux may choose port %u for a connection of its own, "
		            "whose replies the service would take\n"
		            "  use a lower port, or list it in net.ipv4.ip_local_reserved_ports",
		            config->path, line, endpoint->port);
}

static int check_service(const struct config *config, const struct service_config *service,
                         struct error *error)
{
	const struct service_settings *settings = &service->settings;
	int result = locate_error(check_protocol(settings, error), config->path,
	                          service_line(service, "protocol"), error);

	if (result == 0)
		result = locate_error(check_path(settings, error), config->path,
		                      service_line(service, "path"), error);
	for (unsigned i = 0; result == 0 && i < settings->listen_count; i++) {
		result = check_port(settings, &settings->listen[i], error)
		                 ?: check_overlap(config, service, &settings->listen[i], error);
		result = locate_error(result, config->path, service->listen_lines[i], error);
	}
	return result;
}

int config_check_services(const struct config *config, struct error *error)
{
	int result = 0;

	for (unsigned i = 0; result == 0 && i < config->service_count; i++)
		result = check_service(config, &config->services[i], error);
	for (unsigned i = 0; result == 0 && i < config->service_count; i++) {
		const struct service_config *service = &config->services[i];

		warn_of_idle_keys(config, service);
		for (unsigned at = 0; at < service->settings.listen_count; at++) {
			const struct endpoint *endpoint = &service->settings.listen[at];

			if (service->settings.vrf[0] == '\0')
				warn_of_foreign_address(config, endpoint,
				                        service->listen_lines[at]);
			warn_of_ephemeral_port(config, endpoint, service->listen_lines[at]);
		}
	}
	return result;
}

#include "sflow/exporter.h"

#include <errno.h>
#include <netinet/in.h>
#include <string.h>
#include <unistd.h>

#include "fwd/base/clock.h"
#include "fwd/base/log.h"

void exporter_init(struct exporter *exporter, const struct sflow_config *config)
{
	*exporter = (struct exporter){.config = config, .started_at = clock_now()};
	for (unsigned i = 0; i < SFLOW_COLLECTORS_MAX; i++)
		exporter->collectors[i].fd = -1;
}

void exporter_close(struct exporter *exporter)
{
	exporter_flush(exporter);
	for (unsigned i = 0; i < SFLOW_COLLECTORS_MAX; i++) {
		if (exporter->collectors[i].fd >= 0)
			close(exporter->collectors[i].fd);
		exporter->collectors[i] = (struct collector){.fd = -1};
	}
	exporter->has_agent = false;
}

static int open_socket(const struct endpoint *to)
{
	return socket(ip_socket_family(to->address.family),
	              SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
}

/* Asks Linux which of its addresses it would send from. There is none while there is no route. */
static bool find_source(const struct endpoint *to, struct ip_address *source)
{
	union {
		struct sockaddr_storage storage;
		struct sockaddr any;
		struct sockaddr_in ipv4;
		struct sockaddr_in6 ipv6;
	} address;
	socklen_t length = endpoint_sockaddr(to, &address.storage);
	int fd = open_socket(to);
	bool is_found = fd >= 0 && connect(fd, &address.any, length) == 0 &&
	                getsockname(fd, &address.any, &length) == 0;

	if (fd >= 0)
		close(fd);
	if (is_found)
		*source = to->address.family == IPV4 ? ip_address_of(IPV4, &address.ipv4.sin_addr)
		                                     : ip_address_of(IPV6, &address.ipv6.sin6_addr);
	return is_found;
}

/* Collectors know a router by its agent address, so the first that is found stays. */
static void choose_agent(struct exporter *exporter)
{
	const struct sflow_config *config = exporter->config;

	exporter->has_agent = config->has_agent;
	exporter->origin.agent = config->agent;
	for (unsigned i = 0; !exporter->has_agent && i < config->collector_count; i++)
		exporter->has_agent = find_source(&config->collectors[i], &exporter->origin.agent);
}

/* The socket is not connected, so it follows any change of routes and addresses. */
static bool send_to(struct collector *collector, const struct endpoint *to, const uint8_t *bytes,
                    size_t size)
{
	struct sockaddr_storage address;
	socklen_t length = endpoint_sockaddr(to, &address);

	if (collector->fd < 0)
		collector->fd = open_socket(to);
	if (collector->fd >= 0 &&
	    sendto(collector->fd, bytes, size, 0, (struct sockaddr *)&address, length) >= 0)
		return true;
	if (errno != collector->failure) {
		collector->failure = errno;
		log_warning("sflow: cannot send to %s: %s\n"
		            "  fwd keeps trying; it sends from its own namespace, not from `netns`",
		            endpoint_text(to).text, strerror(collector->failure));
	}
	return false;
}

void exporter_flush(struct exporter *exporter)
{
	const struct sflow_config *config = exporter->config;
	const uint8_t *bytes;
	size_t size;

	if (exporter->datagram.count == 0)
		return;
	if (!exporter->has_agent)
		choose_agent(exporter);
	exporter->origin.sequence++;
	exporter->origin.uptime =
		(clock_now() - exporter->started_at) / NANOSECONDS_PER_MILLISECOND;
	bytes = datagram_finish(&exporter->datagram, &exporter->origin, &size);
	for (unsigned i = 0; i < config->collector_count; i++) {
		if (send_to(&exporter->collectors[i], &config->collectors[i], bytes, size))
			exporter->sent++;
		else
			exporter->unsent++;
	}
}

struct sflow_datagram *exporter_reserve(struct exporter *exporter)
{
	if (!datagram_has_room(&exporter->datagram))
		exporter_flush(exporter);
	return &exporter->datagram;
}

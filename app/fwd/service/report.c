/* The services' counters and sockets, as JSON. */
#include "fwd/base/clock.h"
#include "service/address.h"
#include "service/services_state.h"
#include "syntax/suggest.h"

struct socket_listing {
	const struct services *services;
	const char *name;
	size_t limit, total;
	json_t *sockets;
};

static void put(json_t *object, const char *name, uint64_t value)
{
	json_object_set_new(object, name, json_integer(value));
}

static void put_counters(json_t *object, const uint64_t values[SOCKRX_COUNTERS])
{
	for (unsigned i = 0; i < SOCKRX_COUNTERS; i++)
		put(object, sockrx_counter_name(i), values[i]);
}

static void sum_listeners(const struct service *service, uint64_t sums[SOCKRX_COUNTERS])
{
	for (unsigned at = 0; at < service->listener_count; at++) {
		uint64_t values[SOCKRX_COUNTERS];

		sockrx_listener_counters(service->listeners[at], values, SOCKRX_COUNTERS);
		for (unsigned i = 0; i < SOCKRX_COUNTERS; i++)
			sums[i] += values[i];
	}
}

/* UDP borrows TCP's names, so that all services have the same fields. Returns the datagrams. */
static uint64_t sum_udp(const struct service *service, uint64_t sums[SOCKRX_COUNTERS])
{
	uint64_t datagrams = 0;

	for (unsigned worker = 0; service->udp != NULL && worker < service->environment.workers;
	     worker++) {
		const struct udp_counters *counters = &service->udp[worker];

		datagrams += counters->datagrams;
		sums[SOCKRX_BYTES_RECEIVED] += counters->bytes;
		sums[SOCKRX_SEGMENTS_OUT] += counters->datagrams_sent;
		sums[SOCKRX_BYTES_WRITTEN] += counters->bytes_sent;
		sums[SOCKRX_BYTES_ACKED] += counters->bytes_sent;
		sums[SOCKRX_REFUSED_NOT_ALLOWED] += counters->not_allowed;
		sums[SOCKRX_DROP_CHECKSUM] += counters->bad_checksums;
		sums[SOCKRX_DROP_MALFORMED] += counters->malformed;
		sums[SOCKRX_DROP_FRAGMENT] += counters->fragments;
	}
	return datagrams;
}

static json_t *service_json(const struct service *service)
{
	const struct service_settings *settings = &service->settings;
	uint64_t sums[SOCKRX_COUNTERS] = {0}, ended = service->ended, accepted = service->accepted;
	json_t *listen = json_array(), *object;

	for (unsigned i = 0; i < settings->listen_count; i++)
		json_array_append_new(listen,
		                      json_string(endpoint_text(&settings->listen[i]).text));
	object = json_pack("{s:s, s:s, s:s, s:o, s:s, s:i, s:f}", "name", settings->name, "type",
	                   service_type_names[settings->type], "protocol",
	                   service_protocol_names[settings->protocol], "listen", listen, "receive",
	                   service_receive_names[settings->receive], "readers",
	                   service->reader_count, "reader_cpu_seconds",
	                   service_cpu_seconds(service));
	json_object_set_new(object, "vrf",
	                    settings->vrf[0] != '\0' ? json_string(settings->vrf) : json_null());
	put(object, "connections", accepted - ended);
	put(object, "accepted", accepted);
	put(object, "errors", service->errors);
	put(object, "datagrams", sum_udp(service, sums));
	sum_listeners(service, sums);
	put_counters(object, sums);
	return object;
}

json_t *services_json(struct services *services)
{
	json_t *array = json_array();

	for (unsigned i = 0; i < services->running.count; i++)
		json_array_append_new(array, service_json(services->running.members[i]));
	return array;
}

static json_t *limits_json(const struct services *services)
{
	json_t *object = json_object();

	put(object, sockrx_gauge_name(SOCKRX_CONNECTIONS), services->tcp.max_connections);
	put(object, sockrx_gauge_name(SOCKRX_HALF_OPEN), services->tcp.max_half_open);
	put(object, sockrx_gauge_name(SOCKRX_MBUFS), services->socket_mbufs);
	put(object, sockrx_gauge_name(SOCKRX_RECEIVE_MEMORY), services->tcp.receive_memory);
	put(object, sockrx_gauge_name(SOCKRX_SEND_MEMORY), services->tcp.send_memory);
	return object;
}

json_t *services_tcp_json(struct services *services)
{
	double seconds = services->retired_cpu_seconds;
	uint64_t values[SOCKRX_COUNTERS];
	json_t *object;

	if (!services->hook.is_attached)
		return json_null();
	object = json_object();
	for (unsigned i = 0; i < SOCKRX_GAUGES; i++)
		put(object, sockrx_gauge_name(i), sockrx_gauge(services->hook.stack, i));
	json_object_set_new(object, "limits", limits_json(services));
	for (unsigned i = 0; i < services->running.count; i++)
		seconds += service_cpu_seconds(services->running.members[i]);
	json_object_set_new(object, "reader_cpu_seconds", json_real(seconds));
	sockrx_counters(services->hook.stack, values, SOCKRX_COUNTERS);
	put_counters(object, values);
	return object;
}

static json_t *socket_json(const char *service, const struct sockrx_socket *socket)
{
	static const enum sockrx_counter shown[] = {SOCKRX_BYTES_RECEIVED, SOCKRX_BYTES_ACKED,
	                                            SOCKRX_READS, SOCKRX_READ_LOCKS,
	                                            SOCKRX_RETRANSMISSIONS};
	uint64_t values[SOCKRX_COUNTERS];
	json_t *object =
		json_pack("{s:s, s:s, s:s, s:s, s:f}", "service", service, "local",
	                  sockrx_address_text(sockrx_local_address(socket)).text, "peer",
	                  sockrx_address_text(sockrx_peer_address(socket)).text, "state",
	                  sockrx_state(socket), "rtt_seconds",
	                  (double)sockrx_get(socket, SOCKRX_RTT_NS) / NANOSECONDS_PER_SECOND);

	put(object, "worker", sockrx_get(socket, SOCKRX_WORKER_INDEX));
	put(object, "unread_bytes", sockrx_get(socket, SOCKRX_UNREAD_BYTES));
	put(object, "unacked_bytes", sockrx_get(socket, SOCKRX_UNACKED_BYTES));
	put(object, "cwnd_bytes", sockrx_get(socket, SOCKRX_CWND_BYTES));
	put(object, "mss_bytes", sockrx_get(socket, SOCKRX_MSS_BYTES));
	sockrx_socket_counters(socket, values, SOCKRX_COUNTERS);
	for (size_t i = 0; i < RTE_DIM(shown); i++)
		put(object, sockrx_counter_name(shown[i]), values[shown[i]]);
	return object;
}

static const char *owner_of(const struct service_list *list, const struct sockrx_listener *listener)
{
	for (unsigned i = 0; i < list->count; i++) {
		const struct service *service = list->members[i];

		for (unsigned at = 0; at < service->listener_count; at++) {
			if (service->listeners[at] == listener)
				return service->settings.name;
		}
	}
	return "";
}

static void list_socket(void *context, const struct sockrx_listener *listener,
                        struct sockrx_socket *socket)
{
	struct socket_listing *listing = context;
	const char *service = owner_of(&listing->services->running, listener);

	if (listing->name != NULL && strcmp(listing->name, service) != 0)
		return;
	if (listing->total++ < listing->limit)
		json_array_append_new(listing->sockets, socket_json(service, socket));
}

static bool has_service(const struct service_list *list, const char *name, struct error *error)
{
	struct suggestion suggestion = {.word = name};

	for (unsigned i = 0; i < list->count; i++) {
		if (strcmp(name, list->members[i]->settings.name) == 0)
			return true;
		suggestion_offer(&suggestion, list->members[i]->settings.name);
	}
	error_format(error, "there is no service `%.64s`%s", name,
	             list->count > 0 ? suggestion_cure(&suggestion) : "\n  none is configured");
	return false;
}

json_t *services_sockets_json(struct services *services, const char *name, size_t limit,
                              struct error *error)
{
	struct socket_listing listing = {services, name, limit, 0, NULL};

	if (name != NULL && !has_service(&services->running, name, error))
		return NULL;
	listing.sockets = json_array();
	if (services->hook.is_attached)
		sockrx_list(services->hook.stack, list_socket, &listing);
	return json_pack("{s:I, s:o}", "total", (json_int_t)listing.total, "sockets",
	                 listing.sockets);
}

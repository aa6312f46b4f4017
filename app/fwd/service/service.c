#include "service/service.h"

#include "fwd/base/clock.h"
#include "fwd/base/log.h"
#include "service/address.h"
#include "service/reader.h"
#include "syntax/lines.h"

static const struct service_ops *const ops_by_type[SERVICE_TYPES] = {
	[SERVICE_DISCARD] = &discard_ops, [SERVICE_ECHO] = &echo_ops,
	[SERVICE_FILE] = &file_ops,       [SERVICE_IPERF3] = &iperf3_ops,
	[SERVICE_TBENCH] = &tbench_ops,
};

static int make_udp_counters(struct service *service, struct error *error)
{
	size_t size = service->environment.workers * sizeof(*service->udp);

	service->udp = aligned_alloc(_Alignof(struct udp_counters), size);
	if (service->udp == NULL)
		return error_set(error, ENOMEM, "out of memory");
	memset(service->udp, 0, size);
	return 0;
}

static int open_type(struct service *service, struct error *error)
{
	const struct service_ops *ops = ops_by_type[service->settings.type];
	int result = ops->open != NULL ? ops->open(service, error) : 0;

	if (result == 0)
		service->ops = ops;
	return result;
}

static int start_readers(struct service *service, struct error *error)
{
	while (service->reader_count < service->settings.readers) {
		int result = reader_start(&service->readers[service->reader_count], service,
		                          service->reader_count, error);

		if (result != 0)
			return result;
		service->reader_count++;
	}
	return 0;
}

int service_create(struct service **made, const struct service_config *config, const char *path,
                   const struct service_environment *environment, struct error *error)
{
	struct service *service = calloc(1, sizeof(*service));
	int result;

	if (service == NULL)
		return error_set(error, ENOMEM, "out of memory");
	memcpy(&service->settings, &config->settings, sizeof(service->settings));
	service->environment = *environment;
	pthread_mutex_init(&service->lock, NULL);
	if (service->settings.protocol == SERVICE_UDP) {
		result = make_udp_counters(service, error);
	} else {
		result = locate_error(open_type(service, error), path, service_line(config, "path"),
		                      error);
		if (result == 0)
			result = locate_error(start_readers(service, error), path,
			                      service_line(config, "reader_cpus"), error);
		if (result == 0 && service->iperf3 != NULL)
			result = make_udp_counters(service, error);
	}
	if (result == 0)
		*made = service;
	else
		service_destroy(service);
	return result;
}

int service_listen(struct service *service, struct error *error)
{
	const struct service_settings *settings = &service->settings;
	struct sockrx_prefix allow[SERVICE_ALLOWS_MAX];

	for (unsigned i = 0; i < settings->allow_count; i++)
		allow[i] = prefix_to_sockrx(&settings->allow[i]);
	while (settings->protocol == SERVICE_TCP &&
	       service->listener_count < settings->listen_count) {
		struct sockrx_listener **listener = &service->listeners[service->listener_count];
		struct sockrx_listen_config config = {
			.size = sizeof(config),
			.address = endpoint_to_sockrx(&settings->listen[service->listener_count]),
			.backlog = settings->backlog,
			.allow = allow,
			.allow_count = settings->allow_count,
			.rcvbuf = settings->rcvbuf,
			.sndbuf = settings->sndbuf,
			.receive = settings->receive == RECEIVE_GENERIC ? SOCKRX_GENERIC
		                                                        : SOCKRX_STREAM,
		};
		int result = sockrx_listen(service->environment.stack, &config, listener);

		if (result != 0)
			return error_set(error, -result, "service %s cannot listen on %s: %s",
			                 settings->name, sockrx_address_text(config.address).text,
			                 strerror(-result));
		reader_watch_listener(service->readers[0], *listener);
		service->listener_count++;
	}
	return 0;
}

void service_destroy(struct service *service)
{
	for (unsigned i = 0; i < service->reader_count; i++)
		reader_stop(service->readers[i]);
	for (unsigned i = 0; i < service->listener_count; i++)
		sockrx_listener_close(service->listeners[i]);
	while (!LIST_EMPTY(&service->sessions))
		session_reset(LIST_FIRST(&service->sessions));
	for (unsigned i = 0; i < service->reader_count; i++)
		reader_destroy(service->readers[i]);
	if (service->ops != NULL && service->ops->close != NULL)
		service->ops->close(service);
	pthread_mutex_destroy(&service->lock);
	free(service->udp);
	free(service);
}

double service_cpu_seconds(const struct service *service)
{
	double seconds = 0;

	for (unsigned i = 0; i < service->reader_count; i++)
		seconds += reader_cpu_seconds(service->readers[i]);
	return seconds;
}

void service_log_error(struct service *service, const struct sockrx_socket *socket,
                       const char *text)
{
	uint64_t now = clock_now(), quiet_until = service->quiet_until;

	service->errors++;
	if (now >= quiet_until &&
	    atomic_compare_exchange_strong(&service->quiet_until, &quiet_until,
	                                   now + NANOSECONDS_PER_SECOND))
		log_info("service %s: %s: %s", service->settings.name,
		         sockrx_address_text(sockrx_peer_address(socket)).text, text);
}

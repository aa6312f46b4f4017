#include <unistd.h>

#include "fwd/base/log.h"
#include "service/services_state.h"

enum {
	STOP_WAITS = 500 /* of a millisecond each */
};

static struct service *list_find(const struct service_list *list, const char *name)
{
	for (unsigned i = 0; i < list->count; i++) {
		if (strcmp(list->members[i]->settings.name, name) == 0)
			return list->members[i];
	}
	return NULL;
}

static bool list_has(const struct service_list *list, const struct service *service)
{
	return list_find(list, service->settings.name) == service;
}

/* Empties `leaving`, and destroys those that are not also in `staying`. */
static void destroy_unless_staying(struct services *services, struct service_list *leaving,
                                   const struct service_list *staying)
{
	while (leaving->count > 0) {
		struct service *service = leaving->members[--leaving->count];

		if (list_has(staying, service))
			continue;
		services->retired_cpu_seconds += service_cpu_seconds(service);
		service_destroy(service);
	}
}

static int open_stack(struct services *services, const struct config *config, struct error *error)
{
	services->tcp = config->tcp;
	services->tcp.mbufs_per_worker = services->mbufs_per_worker; /* the pools are made */
	services->file_cache = file_cache_create(config->tcp.file_cache);
	if (services->file_cache == NULL)
		return error_set(error, ENOMEM, "out of memory\n  lower file_cache under [tcp]");
	return hook_open(&services->hook, &services->tcp, services->socket_mbufs,
	                 config->port_count, error);
}

static void close_stack(struct services *services)
{
	hook_close(&services->hook);
	file_cache_destroy(services->file_cache);
	services->file_cache = NULL;
}

static int prepare_stack(struct services *services, const struct config *config,
                         struct error *error)
{
	if (services->hook.is_attached || config->service_count == 0)
		return 0;
	return open_stack(services, config, error);
}

static struct service_environment environment_of(const struct services *services)
{
	const struct datapath *datapath = services->hook.datapath;
	struct service_environment environment = {
		.stack = services->hook.stack,
		.file_cache = services->file_cache,
		.rcu = services->reclaim->readers,
		.workers = datapath->worker_count,
	};

	for (unsigned i = 0; i < datapath->worker_count; i++) {
		rte_cpuset_t cpus = rte_lcore_cpuset(datapath->workers[i]->lcore);

		CPU_OR(&environment.worker_cpus, &environment.worker_cpus, &cpus);
	}
	return environment;
}

static bool are_same(const struct service_settings *a, const struct service_settings *b)
{
	/* NOLINTNEXTLINE(bugprone-suspicious-memory-comparison): their padding is zero. */
	return memcmp(a, b, sizeof(*a)) == 0;
}

static int prepare_service(struct services *services, const struct service_config *wanted,
                           const char *path, struct error *error)
{
	struct service *service = list_find(&services->running, wanted->settings.name);
	struct service_environment environment = environment_of(services);
	int result = 0;

	if (service == NULL || !are_same(&service->settings, &wanted->settings))
		result = service_create(&service, wanted, path, &environment, error);
	if (result == 0)
		services->next.members[services->next.count++] = service;
	return result;
}

static int prepare_udp(struct services *services, struct error *error)
{
	for (unsigned i = 0; i < services->next.count; i++) {
		const struct service *service = services->next.members[i];

		if (service->udp == NULL)
			continue;
		if (services->next_udp == NULL)
			services->next_udp = calloc(1, sizeof(*services->next_udp));
		if (services->next_udp == NULL)
			return error_set(error, ENOMEM, "out of memory");
		udp_table_add(
			services->next_udp,
			(struct udp_entry){&service->settings, service->udp, service->iperf3});
	}
	return 0;
}

/* An iperf3 service takes both protocols. */
static void add_vrf_listeners(struct vrf_listeners *all, const struct service *service,
                              uint8_t slot)
{
	for (unsigned at = 0; at < service->settings.listen_count; at++) {
		const struct endpoint *own = &service->settings.listen[at];

		if (service->settings.protocol == SERVICE_TCP)
			all->entries[all->count++] =
				(struct vrf_listener){own->address, own->port, IPPROTO_TCP, slot};
		if (service->udp != NULL)
			all->entries[all->count++] =
				(struct vrf_listener){own->address, own->port, IPPROTO_UDP, slot};
	}
}

static int prepare_vrfs(struct services *services, const char *path, struct error *error)
{
	const size_t room = (size_t)services->next.count * 2 * SERVICE_LISTENS_MAX;

	for (unsigned i = 0; i < services->next.count; i++) {
		const struct service *service = services->next.members[i];
		const struct service_settings *settings = &service->settings;
		struct vrf_listeners *all = services->next_vrfs;
		int slot;

		if (settings->vrf[0] == '\0')
			continue;
		slot = service_vrf_slot(&services->hook.vrfs, settings->vrf);
		if (slot < 0)
			return error_set(
				error, -slot,
				"%s: services have been in %d VRFs since fwd started, and can be in no more\n"
				"  restart fwd",
				path, VRF_SLOTS - 1);
		all = services->next_vrfs =
			all ?: calloc(1, sizeof(*all) + room * sizeof(*all->entries));
		if (all == NULL)
			return error_set(error, ENOMEM, "out of memory");
		add_vrf_listeners(all, service, slot);
	}
	return 0;
}

/* The listeners that the commit will open. Those of a service that stays are open already. */
static unsigned listeners_wanted(const struct service_list *next)
{
	unsigned count = 0;

	for (unsigned i = 0; i < next->count; i++) {
		const struct service *service = next->members[i];

		if (service->settings.protocol == SERVICE_TCP)
			count += service->settings.listen_count - service->listener_count;
	}
	return count;
}

/*
 * Checks that the stack has room for the new listeners, by opening as many on an address that no
 * client can reach (RFC 6666). A closed listener keeps its slot until its last connection has left
 * TIME-WAIT, so room can run out. It cannot shrink before the commit, as only this thread listens.
 */
static int check_listener_room(const struct services *services, const char *path,
                               struct error *error)
{
	struct sockrx_listen_config config = {.size = sizeof(config),
	                                      .address = {.family = AF_INET6, .ip = {0x01, 0x00}}};
	struct sockrx_listener *trials[SERVICES_MAX * SERVICE_LISTENS_MAX];
	unsigned wanted = listeners_wanted(&services->next), count = 0;
	int result = 0;

	while (count < wanted && (result == 0 || result == -EADDRINUSE)) {
		config.address.port++;
		result = sockrx_listen(services->hook.stack, &config, &trials[count]);
		count += result == 0;
	}
	while (count > 0)
		sockrx_listener_close(trials[--count]);
	if (result == -EMFILE)
		return error_set(error, EMFILE,
		                 "%s: the services cannot listen, as connections to earlier ones "
		                 "still hold the listeners\n  reload again in a minute",
		                 path);
	if (result != 0)
		return error_set(error, -result, "%s: the services cannot listen: %s", path,
		                 strerror(-result));
	return 0;
}

int services_prepare(struct services *services, const struct config *config, struct error *error)
{
	int result = prepare_stack(services, config, error);

	for (unsigned i = 0; result == 0 && i < config->service_count; i++)
		result = prepare_service(services, &config->services[i], config->path, error);
	if (result == 0)
		result =
			prepare_udp(services, error) ?: prepare_vrfs(services, config->path, error);
	if (result == 0)
		result = check_listener_room(services, config->path, error);
	if (result != 0)
		services_cancel(services);
	return result;
}

struct service_changes services_pending(const struct services *services)
{
	struct service_changes changes = {0};

	for (unsigned i = 0; i < services->next.count; i++) {
		const struct service *service = services->next.members[i];
		const struct service *old = list_find(&services->running, service->settings.name);

		changes.added += old == NULL;
		changes.changed += old != NULL && old != service;
	}
	changes.removed = services->running.count + changes.added - services->next.count;
	return changes;
}

const char *services_tcp_needing_restart(const struct services *services,
                                         const struct tcp_config *wanted)
{
	struct tcp_config rest = *wanted;

	rest.mbufs_per_worker = services->mbufs_per_worker;
	if (services->hook.is_attached && memcmp(&rest, &services->tcp, sizeof(rest)) != 0)
		return "[tcp]";
	return wanted->mbufs_per_worker != rest.mbufs_per_worker ? "[tcp] mbufs_per_worker" : NULL;
}

void services_cancel(struct services *services)
{
	destroy_unless_staying(services, &services->next, &services->running);
	free(services->next_udp);
	services->next_udp = NULL;
	free(services->next_vrfs);
	services->next_vrfs = NULL;
	if (!services->hook.is_attached)
		close_stack(services);
}

/* For when no TCP listener is open whose VRF changes, so that none is reached from a wrong one. */
static void change_vrfs(struct services *services)
{
	struct vrf_listeners *old =
		atomic_exchange(&services->hook.vrfs.listeners, services->next_vrfs);

	if (old != NULL || services->next_vrfs != NULL)
		reclaim_wait(services->reclaim);
	free(old);
	services->next_vrfs = NULL;
}

/* Replaces the running services. The old stop first, as the new may want their addresses. */
static int change_over(struct services *services, struct error *error)
{
	struct udp_table *old_udp = atomic_exchange(&services->hook.udp, services->next_udp);
	int result = 0;

	if (old_udp != NULL)
		reclaim_wait(services->reclaim);
	free(old_udp);
	services->next_udp = NULL;
	destroy_unless_staying(services, &services->running, &services->next);
	change_vrfs(services);
	services->running = services->next;
	services->next.count = 0;
	if (services->running.count > 0)
		hook_attach(&services->hook);
	for (unsigned i = 0; i < services->running.count; i++)
		result = service_listen(services->running.members[i], error) ?: result;
	return result;
}

int services_commit(struct services *services, struct error *error)
{
	bool is_first = !services->hook.is_attached && services->next.count > 0;
	int result = change_over(services, error);

	if (is_first && services->mbufs_per_worker == 0)
		log_info(
			"fwd started without services, so sockets have only %u mbufs and will copy more\n"
			"  restart it for their full speed",
			services->socket_mbufs);
	return result;
}

int services_start(struct services **made, const struct config *config, struct datapath *datapath,
                   struct reclaim *reclaim, struct error *error)
{
	struct services *services = *made = calloc(1, sizeof(*services));

	if (services == NULL)
		return error_set(error, ENOMEM, "out of memory");
	services->hook.datapath = datapath;
	services->reclaim = reclaim;
	services->socket_mbufs = config_socket_mbufs(config, datapath->worker_count);
	services->mbufs_per_worker = config->tcp.mbufs_per_worker;
	return services_prepare(services, config, error) ?: change_over(services, error);
}

void services_each_listener(const struct services *services, listener_visitor *visit, void *context)
{
	for (unsigned i = 0; services != NULL && i < services->running.count; i++) {
		const struct service *service = services->running.members[i];

		for (unsigned at = 0; at < service->settings.listen_count; at++) {
			if (service->settings.protocol == SERVICE_TCP)
				visit(&service->settings.listen[at], false, context);
			if (service->udp != NULL)
				visit(&service->settings.listen[at], true, context);
		}
	}
}

const char *services_listener(const struct services *services, const struct endpoint *endpoint,
                              bool is_udp, const char *vrf)
{
	for (unsigned i = 0; i < services->running.count; i++) {
		const struct service *service = services->running.members[i];
		const struct service_settings *settings = &service->settings;

		for (unsigned at = 0; at < settings->listen_count; at++) {
			if ((settings->protocol == SERVICE_UDP) == is_udp &&
			    strcmp(settings->vrf, vrf) == 0 &&
			    endpoint_overlaps(&settings->listen[at], endpoint))
				return settings->name;
		}
	}
	return NULL;
}

void services_stop(struct services *services)
{
	struct error unused;

	if (services == NULL || !services->hook.is_attached)
		return;
	/* Stop every service, by changing over to an empty list. */
	change_over(services, &unused);
	sockrx_stop(services->hook.stack);
	for (int nap = 0;
	     nap < STOP_WAITS && sockrx_gauge(services->hook.stack, SOCKRX_CONNECTIONS) > 0; nap++)
		usleep(1000);
}

void services_destroy(struct services *services)
{
	if (services != NULL)
		close_stack(services);
	free(services);
}

#include "dashboard/server.h"

#include <errno.h>
#include <netinet/in.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <unistd.h>

#include "dashboard/clients.h"
#include "dashboard/site.h"
#include "fwd/base/clock.h"
#include "fwd/base/log.h"

enum {
	REQUEST_BYTES_MAX = 32 * 1024,
	SEND_BUFFER_BYTES = 128 * 1024,
	NICENESS = 5, /* it shares its CPUs with the control and punt threads */
};

enum {
	WAIT_STOP,
	WAIT_CLIENTS,
	WAIT_LISTENERS,
	WAITS = WAIT_LISTENERS + DASHBOARD_LISTENERS_MAX,
};

struct server {
	struct pollfd waits[WAITS];
	struct MHD_Daemon *daemon;
	struct http_clients clients;
	struct site site;
	pthread_t thread;
	bool has_thread;
};

static int open_listener(const struct endpoint *endpoint)
{
	const int yes = 1, send_buffer = SEND_BUFFER_BYTES;
	struct sockaddr_storage address;
	socklen_t length = endpoint_sockaddr(endpoint, &address);
	int fd = socket(address.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0), result;

	if (fd < 0)
		return -errno;
	setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof(yes));
	setsockopt(fd, SOL_SOCKET, SO_SNDBUF, &send_buffer, sizeof(send_buffer));
	if (address.ss_family == AF_INET6)
		setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &yes, sizeof(yes));
	if (bind(fd, (struct sockaddr *)&address, length) == 0 && listen(fd, SOMAXCONN) == 0)
		return fd;
	result = -errno;
	close(fd);
	return result;
}

static const char *cure_for(int code)
{
	if (code == EADDRINUSE)
		return "stop the program that listens there, or choose another port";
	if (code == EADDRNOTAVAIL)
		return "choose an address that is up in fwd's own namespace, or 0.0.0.0 or [::]";
	return "choose another address or port";
}

static int open_listeners(struct server *server, const struct config *config, struct error *error)
{
	for (unsigned i = 0; i < config->dashboard.listener_count; i++) {
		const struct dashboard_listener *listener = &config->dashboard.listeners[i];
		int fd = open_listener(&listener->endpoint);

		if (fd < 0)
			return error_set(error, -fd,
			                 "%s:%u: the dashboard cannot listen on %s: %s\n  %s",
			                 config->path, listener->line,
			                 endpoint_text(&listener->endpoint).text, strerror(-fd),
			                 cure_for(-fd));
		server->waits[WAIT_LISTENERS + i].fd = fd;
	}
	return 0;
}

/* Accepts one client a turn, so that it is served before a crowd behind it can take its slot. */
static void accept_client(struct server *server, struct pollfd *listener)
{
	struct sockaddr_storage address;
	socklen_t length = sizeof(address);
	int fd = accept4(listener->fd, (struct sockaddr *)&address, &length,
	                 SOCK_NONBLOCK | SOCK_CLOEXEC);

	if (fd >= 0)
		MHD_add_connection(server->daemon, fd, (struct sockaddr *)&address, length);
	else if (errno == EMFILE || errno == ENFILE || errno == ENOMEM || errno == ENOBUFS)
		listener->events = 0; /* pause until the next tick, or we would spin */
}

static void tick(struct server *server, uint64_t now)
{
	json_t *snapshot = publisher_get(server->site.publisher);

	if (snapshot != NULL)
		history_add(&server->site.history, snapshot);
	json_decref(snapshot);
	clients_expire(&server->clients, now);
	for (unsigned i = 0; i < WAITS; i++)
		server->waits[i].events = POLLIN;
}

static int milliseconds_to_wait(const struct server *server, uint64_t due)
{
	uint64_t now = clock_now();
	unsigned long long pending;

	/* Do not wait if libmicrohttpd names a timeout: with no timers, that means work left. */
	if (due <= now || MHD_get_timeout(server->daemon, &pending) == MHD_YES)
		return 0;
	return (due - now) / NANOSECONDS_PER_MILLISECOND + 1;
}

static void *run(void *argument)
{
	struct server *server = argument;
	uint64_t due = clock_now();

	setpriority(PRIO_PROCESS, gettid(), getpriority(PRIO_PROCESS, gettid()) + NICENESS);
	while (server->waits[WAIT_STOP].revents == 0) {
		uint64_t now = clock_now();

		if (now >= due) {
			tick(server, now);
			due = clock_now() + NANOSECONDS_PER_SECOND;
		}
		for (unsigned i = WAIT_LISTENERS; i < WAITS; i++) {
			if (server->waits[i].revents != 0)
				accept_client(server, &server->waits[i]);
		}
		MHD_run(server->daemon);
		poll(server->waits, WAITS, milliseconds_to_wait(server, due));
	}
	return NULL;
}

static int start_serving(struct server *server)
{
	struct MHD_OptionItem options[] = {
		{MHD_OPTION_CONNECTION_MEMORY_LIMIT, REQUEST_BYTES_MAX, NULL},
		{MHD_OPTION_NOTIFY_CONNECTION, (intptr_t)clients_on_connection, &server->clients},
		{MHD_OPTION_NOTIFY_COMPLETED, (intptr_t)clients_on_answered, &server->clients},
		{MHD_OPTION_END, 0, NULL},
	};
	int result;

	server->waits[WAIT_STOP].fd = eventfd(0, EFD_CLOEXEC);
	if (server->waits[WAIT_STOP].fd < 0)
		return -errno;
	server->daemon = MHD_start_daemon(MHD_USE_EPOLL | MHD_USE_NO_LISTEN_SOCKET, 0, NULL, NULL,
	                                  site_answer, &server->site, MHD_OPTION_ARRAY, options,
	                                  MHD_OPTION_END);
	if (server->daemon == NULL)
		return errno != 0 ? -errno : -EIO;
	server->waits[WAIT_CLIENTS].fd =
		MHD_get_daemon_info(server->daemon, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd;
	result = -pthread_create(&server->thread, NULL, run, server);
	server->has_thread = result == 0;
	if (server->has_thread)
		pthread_setname_np(server->thread, "fwd-dashboard");
	return result;
}

struct server *server_start(const struct config *config, struct publisher *publisher,
                            struct error *error)
{
	struct server *server = calloc(1, sizeof(*server));
	int result;

	if (server == NULL) {
		error_format(error, "out of memory");
		return NULL;
	}
	server->site.publisher = publisher;
	for (unsigned i = 0; i < WAITS; i++)
		server->waits[i].fd = -1;
	result = open_listeners(server, config, error);
	if (result == 0 && (result = start_serving(server)) != 0)
		error_format(error,
		             "cannot start the dashboard: %s\n"
		             "  raise the limits on open files and threads",
		             strerror(-result));
	if (result != 0) {
		server_stop(server);
		return NULL;
	}
	for (unsigned i = 0; i < config->dashboard.listener_count; i++)
		log_info("the dashboard is at http://%s/",
		         endpoint_text(&config->dashboard.listeners[i].endpoint).text);
	return server;
}

void server_stop(struct server *server)
{
	if (server == NULL)
		return;
	if (server->has_thread) {
		eventfd_write(server->waits[WAIT_STOP].fd, 1);
		pthread_join(server->thread, NULL);
	}
	if (server->daemon != NULL)
		MHD_stop_daemon(server->daemon);
	for (unsigned i = 0; i < WAITS; i++) {
		if (i != WAIT_CLIENTS && server->waits[i].fd >= 0)
			close(server->waits[i].fd);
	}
	history_free(&server->site.history);
	free(server);
}

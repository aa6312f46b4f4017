/* One running [service]. Only the control thread makes these calls, but for service_log_error(). */
#pragma once

#include <pthread.h>
#include <sys/queue.h>

#include <sockrx/socket.h>

#include "config/service.h"
#include "service/udp_discard.h"

struct service;
struct service_session;

/*
 * What a type of TCP service does.
 * Its calls for a session all run on one reader, and never wait.
 */
struct service_ops {
	size_t session_size; /* of a struct that begins with a struct service_session, and starts
	                        zeroed */
	bool groups_by_peer; /* the sessions of one host get the same reader */

	/* These four may be NULL. `open` and `close` are for the service's `state`. */
	int (*open)(struct service *service, struct error *error);
	void (*close)(struct service *service);
	void (*begin)(struct service_session *session);
	void (*end)(
		struct service_session *session); /* follows `begin`, however the session ends */

	/* `events` has enum sockrx_events and SESSION_TIMER. */
	void (*serve)(struct service_session *session, uint32_t events);
};

extern const struct service_ops discard_ops, echo_ops, file_ops, iperf3_ops, tbench_ops;

/* What the services share. */
struct service_environment {
	struct sockrx *stack;
	struct file_cache *file_cache;
	struct rte_rcu_qsbr *rcu; /* of the workers */
	unsigned workers;
	cpu_set_t worker_cpus;
};

struct service {
	struct service_settings settings;
	struct service_environment environment;
	struct udp_counters *udp;  /* for each worker, or NULL; a UDP service has nothing more */
	struct iperf3_udp *iperf3; /* the UDP tests of an iperf3 service, which counts in `udp` */

	const struct service_ops *ops;
	void *state;
	struct sockrx_listener *listeners[SERVICE_LISTENS_MAX];
	unsigned listener_count;
	struct reader_thread *readers[SERVICE_READERS_MAX];
	unsigned reader_count;

	pthread_mutex_t lock; /* for `sessions` */
	LIST_HEAD(, service_session) sessions;
	_Atomic uint64_t accepted, ended, errors;
	_Atomic uint64_t quiet_until;
};

/*
 * Does all that can fail for a reason in the config, and hears no client yet.
 * Errors are located.
 */
int service_create(struct service **made, const struct service_config *config, const char *path,
                   const struct service_environment *environment, struct error *error);

/* No other service may have its addresses. Fails only for want of memory or of listeners. */
int service_listen(struct service *service, struct error *error);

/* Resets its connections. No worker may still see its UDP counters. */
void service_destroy(struct service *service);

double service_cpu_seconds(const struct service *service);

/* Counts an error, and logs it unless another was logged in the last second. For any thread. */
void service_log_error(struct service *service, const struct sockrx_socket *socket,
                       const char *text);

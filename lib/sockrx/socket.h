/*
 * The socket half of sockrx: passive-open TCP for ordinary threads. None of these calls runs TCP,
 * and none may be made from a worker. <sockrx/driver.h> makes the stack that they need.
 *
 * A failure is a negative errno. A wait that ends before it is satisfied gives -EAGAIN. A
 * connection fails with -ECONNRESET, -ETIMEDOUT (the peer fell silent or stalled), -ECONNABORTED
 * (sockrx_abort) or -ESHUTDOWN (sockrx_stop).
 *
 * Threads may share a handle, but closing it must be the last call on it, with no other under way.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <sys/socket.h>
#include <sys/types.h>
#include <sys/uio.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

struct sockrx;
struct sockrx_listener;
struct sockrx_poller;
struct sockrx_socket;

#define SOCKRX_FOREVER INT64_C(-1)

struct sockrx_address {
	uint16_t family; /* AF_INET or AF_INET6 */
	uint16_t port;   /* in host order */
	uint8_t ip[16];  /* in network order; IPv4 uses the first four */
};

struct sockrx_prefix {
	uint16_t family;
	uint16_t length;
	uint8_t ip[16];
};

enum sockrx_receive {
	SOCKRX_STREAM,  /* one lock a read */
	SOCKRX_GENERIC, /* a lock for each mbuf, shared with the worker: a baseline to measure */
};

/* A zero field takes its default. */
struct sockrx_listen_config {
	size_t size;                       /* sizeof this structure */
	struct sockrx_address address;     /* an all-zero ip is every address of its family */
	uint32_t backlog;                  /* connections awaiting accept; 1024 */
	const struct sockrx_prefix *allow; /* copied; others are refused before the handshake */
	uint32_t allow_count;              /* 0 allows anyone */
	uint32_t rcvbuf;                   /* bytes; 256 KiB */
	uint32_t sndbuf;                   /* bytes; 256 KiB */
	uint32_t receive;                  /* enum sockrx_receive */
};

/* Says what is wrong with `config` and how to mend it, or gives NULL. Needs no stack. */
const char *sockrx_listen_problem(const struct sockrx_listen_config *config);

/* Returns 0, -EINVAL (see above), -EADDRINUSE, -EMFILE (max_listeners), -ENOMEM or -ESHUTDOWN. */
int sockrx_listen(struct sockrx *stack, const struct sockrx_listen_config *config,
                  struct sockrx_listener **listener);

/* Takes the oldest established connection. Returns 0, -EAGAIN or -ESHUTDOWN. */
int sockrx_accept(struct sockrx_listener *listener, int64_t timeout_ns,
                  struct sockrx_socket **socket);

/* Refuses new peers, resets those not yet accepted and ends every accept. Other sockets live on. */
void sockrx_listener_shutdown(struct sockrx_listener *listener);

/* Shuts the listener down and gives up the handle. */
void sockrx_listener_close(struct sockrx_listener *listener);

enum sockrx_flag {
	SOCKRX_DONTWAIT = 1, /* never sleep; overrides WAITALL and the low-water mark */
	SOCKRX_PEEK = 2,     /* leave the bytes queued */
	SOCKRX_WAITALL = 4,  /* wait for `size` bytes; with PEEK, at most for a full buffer */
};

/*
 * Copies up to `size` queued bytes into `buffer`, taking the socket's lock once. Bytes that arrived
 * before a failure are read before it is reported. The rest of `buffer` may be overwritten too.
 *
 * Returns the bytes copied, 0 at end of stream or if `size` is 0, or a failure.
 */
ssize_t sockrx_recv(struct sockrx_socket *socket, void *buffer, size_t size, int flags);

/*
 * Lends queued bytes where they lie, in up to `*count` read-only pieces, and sets `*count`. Takes
 * DONTWAIT, and returns as sockrx_recv does. A positive result keeps other readers out until
 * sockrx_release, which must follow.
 */
ssize_t sockrx_borrow(struct sockrx_socket *socket, struct iovec *pieces, unsigned *count,
                      int flags);

/*
 * Ends a loan and consumes its first `size` bytes.
 * -EINVAL, for more than was lent, does neither.
 */
int sockrx_release(struct sockrx_socket *socket, size_t size);

/*
 * Queues a copy of `data`, all of it unless DONTWAIT, the timeout or a failure intervenes.
 * Returns the bytes queued if there were any, -EPIPE after a shutdown, or a failure.
 */
ssize_t sockrx_send(struct sockrx_socket *socket, const void *data, size_t size, int flags);

/* The same for the bytes of `count` pieces, which the worker is told of together. */
ssize_t sockrx_sendv(struct sockrx_socket *socket, const struct iovec *pieces, unsigned count,
                     int flags);

/* A reference takes as much send memory as this many copied bytes, so copy what is shorter. */
#define SOCKRX_REFERENCE_COST 16384

/*
 * Queues all of `data`, from 1 byte to 1 GiB, without copying it. Workers read it, so it must stay
 * resident and unchanged until `done(context)`, which may be NULL, runs once on a worker or in
 * sockrx_destroy, and must not block.
 *
 * Returns 0, or -EMSGSIZE or an error of sockrx_send, in which case `done` never runs.
 */
int sockrx_send_reference(struct sockrx_socket *socket, const void *data, size_t size, int flags,
                          void (*done)(void *context), void *context);

/* SHUT_WR sends a FIN after the queued bytes. SHUT_RD makes reads give 0 instead of waiting. */
int sockrx_shutdown(struct sockrx_socket *socket, int how);

/* Resets the connection and fails the calls blocked on it. The handle still needs closing. */
void sockrx_abort(struct sockrx_socket *socket);

/* Gives up the handle at once. Queued bytes and a FIN follow, or a reset if bytes go unread. */
void sockrx_close(struct sockrx_socket *socket);

enum sockrx_option {
	SOCKRX_LOW_WATER,       /* bytes that a read or poller waits for, to half of rcvbuf; 1 */
	SOCKRX_RECV_TIMEOUT_NS, /* SOCKRX_FOREVER */
	SOCKRX_SEND_TIMEOUT_NS, /* SOCKRX_FOREVER */
	SOCKRX_BUSY_POLL_NS,    /* how long a read or send spins before it sleeps; 0 */
};

/* Returns 0, -EINVAL or -ENOPROTOOPT. */
int sockrx_set(struct sockrx_socket *socket, enum sockrx_option option, int64_t value);

/* What the connection has failed with, or 0. It stays, and bytes may still wait to be read. */
int sockrx_error(const struct sockrx_socket *socket);

struct sockrx_address sockrx_local_address(const struct sockrx_socket *socket);
struct sockrx_address sockrx_peer_address(const struct sockrx_socket *socket);

enum sockrx_events {
	SOCKRX_READABLE =
		1, /* recv, borrow or accept would not wait, unless a checksum proves wrong */
	SOCKRX_WRITABLE = 2, /* half of what last held up a send has drained */
	SOCKRX_FAILED = 4,   /* reported whatever was asked for */
};

struct sockrx_event {
	void *context;
	uint32_t events;
};

/* A poller lets one thread wait on many handles. It is level-triggered. Returns 0 or -ENOMEM. */
int sockrx_poller_create(struct sockrx *stack, struct sockrx_poller **poller);
void sockrx_poller_close(struct sockrx_poller *poller);

/*
 * Sets the one poller that watches a handle, or none if `poller` is NULL. Any thread may hand over
 * an unwatched handle; only the poller's thread may change or close a watched one.
 */
void sockrx_watch(struct sockrx_socket *socket, struct sockrx_poller *poller, uint32_t events,
                  void *context);
void sockrx_watch_listener(struct sockrx_listener *listener, struct sockrx_poller *poller,
                           void *context);

/* Returns how many of `events` it filled, 0 on a timeout or an interruption, or -ESHUTDOWN. */
int sockrx_poller_wait(struct sockrx_poller *poller, struct sockrx_event *events, unsigned capacity,
                       int64_t timeout_ns);

/*
 * Returns a descriptor for epoll or poll, or a failure such as -EMFILE. It becomes readable when
 * sockrx_poller_wait may have something to report, and stays so until that returns 0. Neither read
 * nor close it, and stop waiting on it before the poller is closed. For the poller's thread.
 */
int sockrx_poller_fd(struct sockrx_poller *poller);

/* Ends the present wait, or else the next. For any thread. */
void sockrx_poller_interrupt(struct sockrx_poller *poller);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

/* The server side of protocol/control.h. It never blocks, so no client can hold up the router. */
#pragma once

#include <jansson.h>
#include <stdint.h>
#include <sys/types.h>

#include "control/listener.h"
#include "protocol/control.h"

enum {
	CONTROL_CLIENTS_MAX = 32
};

/* Bytes that follow a result, for as long as the client wants them. */
struct control_stream {
	/* Returns how many bytes it has put in `buffer`, which may be none, or -1 at the end. */
	ssize_t (*read)(struct control_stream *stream, char *buffer, size_t size);
	/* The client wants what is left, and then the end. May be called again. */
	void (*finish)(struct control_stream *stream);
	void (*close)(struct control_stream *stream);
};

struct control_call {
	const char *command;
	json_t *arguments;
	uint64_t ticket;               /* 0 at first; a handler that waits may keep a number here */
	struct control_stream *stream; /* a handler that gives a result may set one */
};

/*
 * Returns the result, or NULL with an error. NULL with an empty error means "not yet": the same
 * call is offered again at each later control_socket_answer().
 */
typedef json_t *control_handler(void *context, struct control_call *call, struct error *error);

struct control_socket {
	int epoll_fd; /* readable when there is work */
	struct control_listener listener;
	struct control_client *clients[CONTROL_CLIENTS_MAX];
};

int control_socket_open(struct control_socket *control, const char *path, struct error *error);
void control_socket_close(struct control_socket *control);

/* Accepts clients and reads their requests. */
void control_socket_receive(struct control_socket *control, uint64_t now);

/*
 * Answers the requests read so far, and drops clients that have stalled. Returns whether a stream
 * is open: nothing announces its bytes, so the next call should come soon.
 */
bool control_socket_answer(struct control_socket *control, uint64_t now, control_handler *handler,
                           void *context);

/* Hangs up on every client, which closes every stream. */
void control_socket_drop_clients(struct control_socket *control);

/* As json_string(), for text from a file: if it is not UTF-8, all but ASCII becomes '?'. */
json_t *control_text(const char *text);

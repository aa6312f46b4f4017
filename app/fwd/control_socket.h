/* The server side of control_protocol.h. It never blocks, so no client can hold up the router. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/un.h>

#include "control_protocol.h"
#include "fwd/error.h"

enum {
	CONTROL_CLIENTS_MAX = 32
};

/*
 * Returns the result, or NULL with an error. NULL with an empty error means "not yet": the same
 * request is offered again at each later control_socket_answer().
 */
typedef json_t *control_handler(void *context, const char *command, json_t *arguments,
                                struct error *error);

struct control_client {
	int fd; /* -1: the slot is free */
	uint64_t deadline;
	size_t received;
	char request[CONTROL_REQUEST_MAX];
	char *reply;
	size_t sent;
};

struct control_socket {
	int epoll_fd; /* readable when there is work */
	int listener;
	struct sockaddr_un address;
	bool made_folder;
	struct control_client clients[CONTROL_CLIENTS_MAX];
};

/* Replaces a socket that a dead process left, but never a live one or another kind of file. */
int control_socket_open(struct control_socket *control, const char *path, struct error *error);
void control_socket_close(struct control_socket *control);

/* Accepts clients and reads their requests. */
void control_socket_receive(struct control_socket *control, uint64_t now);

/* Answers the requests read so far, and drops clients that have stalled. */
void control_socket_answer(struct control_socket *control, uint64_t now, control_handler *handler,
                           void *context);

#include "control/socket.h"

#include <errno.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <unistd.h>

#include "fwd/base/clock.h"

/* How long a client has to send its request, and again to take the answer. */
#define TIMEOUT (5 * NANOSECONDS_PER_SECOND)
/* A client that has not asked by then loses its slot, if another needs it. */
#define GRACE_PERIOD (250 * NANOSECONDS_PER_MILLISECOND)

enum {
	ACCEPTS_PER_TURN = 2 * CONTROL_CLIENTS_MAX,
	STREAM_BYTES = 1 << 20, /* the most that a stream moves in one turn */
};

struct control_client {
	int fd;
	enum {
		ASKING,
		WAITING,
		READING
	} phase;
	bool has_finished; /* it will send no more */
	bool has_gone;
	uint64_t since; /* when its timeout began */

	size_t received;
	char text[CONTROL_REQUEST_MAX];
	json_t *request;
	struct control_call call;

	char *output;
	size_t sent, length;
};

/* Edge-triggered, so that a client whose answer is not ready does not keep us awake. */
static int watch(const struct control_socket *control, int operation, int fd, void *client)
{
	struct epoll_event event = {EPOLLIN | EPOLLOUT | EPOLLRDHUP | EPOLLET, {client}};

	return epoll_ctl(control->epoll_fd, operation, fd, &event);
}

int control_socket_open(struct control_socket *control, const char *path, struct error *error)
{
	int result;

	*control = (struct control_socket){0};
	result = control_listener_open(&control->listener, path, error);
	if (result != 0)
		return result;
	control->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
	if (control->epoll_fd >= 0 &&
	    watch(control, EPOLL_CTL_ADD, control->listener.fd, NULL) == 0)
		return 0;
	result = error_set(error, errno, "cannot watch the control socket: %m");
	control_socket_close(control);
	return result;
}

static void drop_client(const struct control_socket *control, struct control_client **slot)
{
	struct control_client *client = *slot;

	if (client == NULL)
		return;
	if (client->call.stream != NULL)
		client->call.stream->close(client->call.stream);
	/* close() ends the watch only if no other process, such as a new child, has the socket. */
	watch(control, EPOLL_CTL_DEL, client->fd, NULL);
	close(client->fd);
	json_decref(client->request);
	free(client->output);
	free(client);
	*slot = NULL;
}

void control_socket_drop_clients(struct control_socket *control)
{
	for (unsigned i = 0; i < CONTROL_CLIENTS_MAX; i++)
		drop_client(control, &control->clients[i]);
}

void control_socket_close(struct control_socket *control)
{
	control_socket_drop_clients(control);
	if (control->epoll_fd >= 0)
		close(control->epoll_fd);
	control_listener_close(&control->listener);
}

static void read_request(struct control_client *client)
{
	ssize_t length = recv(client->fd, client->text + client->received,
	                      sizeof(client->text) - client->received, 0);

	if (length < 0)
		return;
	client->received += length;
	if (!client->has_finished && client->received < sizeof(client->text) &&
	    memchr(client->text, '\n', client->received) == NULL)
		return;
	client->phase = WAITING;
	client->request = json_loadb(client->text, client->received, 0, NULL);
	client->call.command = json_string_value(json_object_get(client->request, "command"));
	client->call.arguments = json_object_get(client->request, "arguments");
}

static struct control_client **find_slot(struct control_socket *control, uint64_t now)
{
	struct control_client **stalled = NULL;

	for (unsigned i = 0; i < CONTROL_CLIENTS_MAX; i++) {
		const struct control_client *client = control->clients[i];

		if (client == NULL)
			return &control->clients[i];
		if (client->phase == ASKING && now - client->since > GRACE_PERIOD)
			stalled = &control->clients[i];
	}
	if (stalled != NULL)
		drop_client(control, stalled);
	return stalled;
}

static void add_client(struct control_socket *control, int fd, uint64_t now)
{
	static const char busy[] =
		"{\"error\": \"too many clients; try again in a few seconds\"}\n";
	struct control_client **slot = find_slot(control, now);
	struct control_client *client = slot != NULL ? calloc(1, sizeof(*client)) : NULL;

	if (client == NULL || watch(control, EPOLL_CTL_ADD, fd, client) != 0) {
		send(fd, busy, strlen(busy), MSG_NOSIGNAL);
		close(fd);
		free(client);
		return;
	}
	client->fd = fd;
	client->since = now;
	*slot = client;
	read_request(client);
}

static void accept_clients(struct control_socket *control, uint64_t now)
{
	for (unsigned count = 0; count < ACCEPTS_PER_TURN; count++) {
		int fd = accept4(control->listener.fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);

		if (fd < 0)
			return;
		add_client(control, fd, now);
	}
	/* Raise a new edge for the clients that are left. */
	watch(control, EPOLL_CTL_MOD, control->listener.fd, NULL);
}

void control_socket_receive(struct control_socket *control, uint64_t now)
{
	struct epoll_event events[CONTROL_CLIENTS_MAX + 1];
	int count = epoll_wait(control->epoll_fd, events, CONTROL_CLIENTS_MAX + 1, 0);
	bool has_arrivals = false;

	for (int i = 0; i < count; i++) {
		struct control_client *client = events[i].data.ptr;

		if (client == NULL) {
			has_arrivals = true;
			continue;
		}
		client->has_finished |= (events[i].events & EPOLLRDHUP) != 0;
		client->has_gone |= (events[i].events & (EPOLLHUP | EPOLLERR)) != 0;
		if (client->phase == ASKING)
			read_request(client);
	}
	if (has_arrivals)
		accept_clients(control, now);
}

json_t *control_text(const char *text)
{
	json_t *string = json_string(text);
	char *plain = string == NULL ? strdup(text) : NULL;

	if (plain == NULL)
		return string;
	for (char *at = plain; *at != '\0'; at++)
		*at = (unsigned char)*at < 0x80 ? *at : '?';
	string = json_string(plain);
	free(plain);
	return string;
}

/* Returns false if memory has run out. */
static bool set_reply(struct control_client *client, json_t *reply)
{
	char *text = json_dumps(reply, JSON_COMPACT);

	json_decref(reply);
	if (text == NULL)
		return false;
	client->length = strlen(text) + 1;
	text[client->length - 1] = '\n';
	client->output = text;
	if (client->call.stream == NULL || client->length >= STREAM_BYTES)
		return true;
	setsockopt(client->fd, SOL_SOCKET, SO_SNDBUFFORCE, &(int){STREAM_BYTES}, sizeof(int));
	text = realloc(text, STREAM_BYTES);
	if (text != NULL)
		client->output = text;
	return text != NULL;
}

static bool run_call(struct control_client *client, control_handler *handler, void *context)
{
	struct error error = {""};
	json_t *result = NULL;

	if (client->call.command != NULL)
		result = handler(context, &client->call, &error);
	else
		error_format(
			&error,
			"a request is one line such as {\"command\": \"stats\"}, of at most %u bytes",
			CONTROL_REQUEST_MAX);
	if (result == NULL && error.text[0] == '\0')
		return true;
	client->phase = READING;
	return set_reply(client, result != NULL
	                                 ? json_pack("{s:o}", "result", result)
	                                 : json_pack("{s:o}", "error", control_text(error.text)));
}

/* Returns whether there is, or may be, more to send. */
static bool send_output(struct control_client *client)
{
	struct control_stream *stream = client->call.stream;
	ssize_t length;

	if (stream != NULL && client->has_finished)
		stream->finish(stream);
	if (stream != NULL && client->sent == client->length) {
		length = stream->read(stream, client->output, STREAM_BYTES);
		if (length <= 0)
			return length == 0;
		client->sent = 0;
		client->length = length;
	}
	length = send(client->fd, client->output + client->sent, client->length - client->sent,
	              MSG_NOSIGNAL);
	if (length < 0)
		return errno == EAGAIN;
	client->sent += length;
	return stream != NULL || client->sent < client->length;
}

/* Returns whether the client stays. */
static bool serve(struct control_client *client, uint64_t now, control_handler *handler,
                  void *context)
{
	size_t sent = client->sent;

	if (client->phase == WAITING) {
		client->since = now;
		if (!run_call(client, handler, context))
			return false;
	}
	if (client->phase == READING && !send_output(client))
		return false;
	/* A stream's reader may pause, as a pager does, until it has asked for the end. */
	if (client->call.stream != NULL && (!client->has_finished || client->sent != sent))
		client->since = now;
	return !client->has_gone && now - client->since <= TIMEOUT;
}

bool control_socket_answer(struct control_socket *control, uint64_t now, control_handler *handler,
                           void *context)
{
	bool streaming = false;

	for (unsigned i = 0; i < CONTROL_CLIENTS_MAX; i++) {
		struct control_client *client = control->clients[i];

		if (client == NULL)
			continue;
		if (serve(client, now, handler, context))
			streaming |= client->call.stream != NULL;
		else
			drop_client(control, &control->clients[i]);
	}
	return streaming;
}

#include "control_socket.h"

#include <errno.h>
#include <libgen.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "fwd/clock.h"

/* For a client to send its request, and again to take the answer. */
#define PATIENCE (5 * NANOSECONDS_PER_SECOND)

static int new_socket(void)
{
	return socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
}

static int clear_path(const struct sockaddr_un *address, struct error *error)
{
	struct stat file;
	bool abandoned;
	int probe;

	if (lstat(address->sun_path, &file) != 0)
		return 0;
	if (!S_ISSOCK(file.st_mode))
		return error_set(
			error, EEXIST,
			"%s exists and is not a socket\n  set another path with `socket =` under [fwd]",
			address->sun_path);
	probe = new_socket();
	abandoned = connect(probe, (const struct sockaddr *)address, sizeof(*address)) != 0 &&
	            errno == ECONNREFUSED;
	close(probe);
	if (!abandoned)
		return error_set(
			error, EADDRINUSE,
			"the control socket %s is in use, or is not ours to use\n"
			"  stop the other fwd, or give each its own `socket =` under [fwd]",
			address->sun_path);
	unlink(address->sun_path);
	return 0;
}

/* Edge-triggered, so that a client whose answer is not ready does not keep us awake. */
static int watch(const struct control_socket *control, int fd)
{
	struct epoll_event event = {.events = EPOLLIN | EPOLLOUT | EPOLLET};

	return epoll_ctl(control->epoll_fd, EPOLL_CTL_ADD, fd, &event);
}

static int bind_listener(struct control_socket *control)
{
	struct sockaddr_un folder = control->address;
	int fd = new_socket(), result = 0;
	mode_t mask;

	if (fd < 0)
		return -errno;
	control->made_folder = mkdir(dirname(folder.sun_path), 0755) == 0;
	mask = umask(0177);
	if (bind(fd, (const struct sockaddr *)&control->address, sizeof(control->address)) != 0)
		result = -errno;
	umask(mask);
	if (result != 0) {
		close(fd);
		return result;
	}
	control->listener = fd;
	control->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
	return listen(fd, SOMAXCONN) == 0 && watch(control, fd) == 0 ? 0 : -errno;
}

int control_socket_open(struct control_socket *control, const char *path, struct error *error)
{
	int result;

	*control = (struct control_socket){
		.epoll_fd = -1, .listener = -1, .address.sun_family = AF_UNIX};
	for (unsigned i = 0; i < CONTROL_CLIENTS_MAX; i++)
		control->clients[i].fd = -1;
	snprintf(control->address.sun_path, sizeof(control->address.sun_path), "%s", path);
	result = clear_path(&control->address, error);
	if (result != 0)
		return result;
	result = bind_listener(control);
	if (result == 0)
		return 0;
	control_socket_close(control);
	return error_set(error, -result,
	                 "cannot create the control socket %s: %s\n"
	                 "  run fwd as root, or set another path with `socket =` under [fwd]",
	                 path, strerror(-result));
}

static void dismiss(struct control_client *client)
{
	if (client->fd >= 0)
		close(client->fd);
	free(client->reply);
	client->reply = NULL;
	client->fd = -1;
}

void control_socket_close(struct control_socket *control)
{
	for (unsigned i = 0; i < CONTROL_CLIENTS_MAX; i++)
		dismiss(&control->clients[i]);
	if (control->epoll_fd >= 0)
		close(control->epoll_fd);
	if (control->listener >= 0) {
		close(control->listener);
		unlink(control->address.sun_path);
	}
	if (control->made_folder)
		rmdir(dirname(control->address.sun_path));
}

static void admit(struct control_socket *control, int fd, uint64_t now)
{
	static const char busy[] =
		"{\"error\": \"too many clients; try again in a few seconds\"}\n";

	for (unsigned i = 0; i < CONTROL_CLIENTS_MAX; i++) {
		struct control_client *client = &control->clients[i];

		if (client->fd < 0 && watch(control, fd) == 0) {
			client->fd = fd;
			client->deadline = now + PATIENCE;
			client->received = client->sent = 0;
			return;
		}
	}
	send(fd, busy, strlen(busy), MSG_NOSIGNAL);
	close(fd);
}

static bool has_request(const struct control_client *client)
{
	return client->received == sizeof(client->request) ||
	       memchr(client->request, '\n', client->received) != NULL;
}

void control_socket_receive(struct control_socket *control, uint64_t now)
{
	struct epoll_event events[CONTROL_CLIENTS_MAX + 1];
	int fd;

	if (epoll_wait(control->epoll_fd, events, CONTROL_CLIENTS_MAX + 1, 0) <= 0)
		return;
	while ((fd = accept4(control->listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC)) >= 0)
		admit(control, fd, now);
	for (unsigned i = 0; i < CONTROL_CLIENTS_MAX; i++) {
		struct control_client *client = &control->clients[i];
		ssize_t length;

		if (client->fd < 0 || has_request(client))
			continue;
		length = recv(client->fd, client->request + client->received,
		              sizeof(client->request) - client->received, 0);
		if (length > 0)
			client->received += length;
		else if (length == 0 || errno != EAGAIN)
			dismiss(client);
	}
}

/* Leaves `reply` NULL if the answer has to wait. */
static void prepare_reply(struct control_client *client, control_handler *handler, void *context)
{
	json_t *request = json_loadb(client->request, client->received, 0, NULL), *result = NULL,
	       *reply;
	const char *command = json_string_value(json_object_get(request, "command"));
	struct error error = {""};
	char *text;

	if (command != NULL)
		result = handler(context, command, json_object_get(request, "arguments"), &error);
	else
		error_format(
			&error,
			"a request is one line such as {\"command\": \"stats\"}, of at most %u bytes",
			CONTROL_REQUEST_MAX);
	json_decref(request);
	if (result == NULL && error.text[0] == '\0')
		return;
	reply = result != NULL ? json_pack("{s:o}", "result", result)
	                       : json_pack("{s:s}", "error", error.text);
	text = json_dumps(reply, JSON_COMPACT);
	json_decref(reply);
	if (text == NULL || asprintf(&client->reply, "%s\n", text) < 0) {
		client->reply = NULL;
		dismiss(client);
	}
	free(text);
}

static void send_reply(struct control_client *client)
{
	size_t left = strlen(client->reply) - client->sent;
	ssize_t length = send(client->fd, client->reply + client->sent, left, MSG_NOSIGNAL);

	if (length > 0)
		client->sent += length;
	if (length == (ssize_t)left || (length < 0 && errno != EAGAIN))
		dismiss(client);
}

void control_socket_answer(struct control_socket *control, uint64_t now, control_handler *handler,
                           void *context)
{
	for (unsigned i = 0; i < CONTROL_CLIENTS_MAX; i++) {
		struct control_client *client = &control->clients[i];

		if (client->fd >= 0 && client->reply == NULL && has_request(client)) {
			client->deadline = now + PATIENCE;
			prepare_reply(client, handler, context);
		}
		if (client->reply != NULL)
			send_reply(client);
		if (client->fd >= 0 && now > client->deadline)
			dismiss(client);
	}
}

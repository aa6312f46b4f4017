#include "protocol/request.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

static const char *cure_for(int code)
{
	switch (code) {
	case EACCES:
		return "run fwdctl as root, or as a member of fwd's `socket_group`";
	case EAGAIN:
		return "fwd may be stopped, or still starting";
	default:
		return "start fwd, or name its socket with --socket PATH";
	}
}

static int connect_to(const char *path, int patience_seconds)
{
	struct sockaddr_un address = {.sun_family = AF_UNIX};
	struct timeval timeout = {.tv_sec = patience_seconds};
	int fd, code;

	if (strlen(path) >= sizeof(address.sun_path))
		return -ENAMETOOLONG;
	memcpy(address.sun_path, path, strlen(path));
	fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
	if (fd < 0)
		return -errno;
	setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof(timeout));
	setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof(timeout));
	if (connect(fd, (const struct sockaddr *)&address, sizeof(address)) == 0)
		return fd;
	code = errno;
	close(fd);
	return -code;
}

/* Ignores a failure to send: fwd's refusal may be waiting to be read. */
static void send_request(int fd, struct control_request request)
{
	json_t *object = json_pack("{s:s, s:O*}", "command", request.command, "arguments",
	                           request.arguments);
	char *text = json_dumps(object, JSON_COMPACT);

	if (text != NULL) {
		size_t length = strlen(text);

		text[length] = '\n';
		send(fd, text, length + 1, MSG_NOSIGNAL);
	}
	free(text);
	json_decref(object);
}

/* Takes nothing past the end of the line, where a stream may begin. */
static size_t receive_line(void *buffer, size_t size, void *context)
{
	int *fd = context;
	const char *end;
	ssize_t length;

	if (*fd < 0)
		return 0;
	do
		length = recv(*fd, buffer, size, MSG_PEEK);
	while (length < 0 && errno == EINTR);
	if (length <= 0)
		return length;
	end = memchr(buffer, '\n', length);
	length = recv(*fd, buffer, end != NULL ? end + 1 - (char *)buffer : length, 0);
	if (end != NULL)
		*fd = -1;
	return length;
}

static json_t *receive_result(int fd, const char *path, struct error *error)
{
	json_t *reply = json_load_callback(receive_line, &fd, 0, NULL);
	json_t *result = json_incref(json_object_get(reply, "result"));

	if (json_is_string(json_object_get(reply, "error")))
		error_format(error, "%s", json_string_value(json_object_get(reply, "error")));
	else if (result == NULL)
		error_format(error, "no answer from %s\n  %s", path, cure_for(EAGAIN));
	json_decref(reply);
	return result;
}

json_t *client_try(const char *path, struct control_request request, struct error *error)
{
	int fd = connect_to(path, request.timeout ?: TIMEOUT_USUAL);
	json_t *result = NULL;

	if (fd >= 0) {
		send_request(fd, request);
		result = receive_result(fd, path, error);
	} else {
		error_format(error, "cannot reach fwd at %s: %s\n  %s", path, strerror(-fd),
		             cure_for(-fd));
	}
	json_decref(request.arguments);
	if (result != NULL && request.stream != NULL)
		*request.stream = fd;
	else if (fd >= 0)
		close(fd);
	return result;
}

#include "client.h"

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
		return "run fwdctl as root";
	case EAGAIN:
		return "fwd may be stopped, or still starting";
	default:
		return "start fwd, or name its socket with --socket PATH";
	}
}

static int connect_to(const char *path, int patience_seconds)
{
	struct sockaddr_un address = {.sun_family = AF_UNIX};
	struct timeval patience = {.tv_sec = patience_seconds};
	int fd, code;

	if (strlen(path) >= sizeof(address.sun_path))
		return -ENAMETOOLONG;
	memcpy(address.sun_path, path, strlen(path));
	fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
	if (fd < 0)
		return -errno;
	setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof(patience));
	setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof(patience));
	if (connect(fd, (const struct sockaddr *)&address, sizeof(address)) == 0)
		return fd;
	code = errno;
	close(fd);
	return -code;
}

static size_t receive(void *buffer, size_t size, void *fd)
{
	return recv(*(int *)fd, buffer, size, 0);
}

json_t *client_ask(const char *path, const json_t *request, int patience_seconds)
{
	int fd = connect_to(path, patience_seconds);
	json_t *reply, *result;
	const char *refusal;

	if (fd < 0) {
		fprintf(stderr, "fwdctl: cannot reach fwd at %s: %s\n  %s\n", path, strerror(-fd),
		        cure_for(-fd));
		return NULL;
	}
	/* Even if this fails, a refusal may be waiting. */
	if (json_dumpfd(request, fd, JSON_COMPACT) == 0)
		send(fd, "\n", 1, 0);
	reply = json_load_callback(receive, &fd, JSON_DISABLE_EOF_CHECK, NULL);
	close(fd);
	result = json_incref(json_object_get(reply, "result"));
	refusal = json_string_value(json_object_get(reply, "error"));
	if (refusal != NULL)
		fprintf(stderr, "fwdctl: %s\n", refusal);
	else if (result == NULL)
		fprintf(stderr, "fwdctl: no answer from %s\n  %s\n", path, cure_for(EAGAIN));
	json_decref(reply);
	return result;
}

/*
 * Sends each client the file as it was when the client came, and then a FIN. If that version can no
 * longer be read, the client gets a reset instead, so that none takes a mixture or a part for the
 * whole.
 */
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "fwd/base/clock.h"
#include "service/file_cache.h"
#include "service/reader.h"

/*
 * A file changed this recently is not cached. File times advance in ticks, so a second write this
 * soon after the first may leave no trace.
 */
#define TIMESTAMP_GRAIN (20 * NANOSECONDS_PER_MILLISECOND)

/* Clients share one descriptor, so that no number of them can leave fwd without any. */
struct shared_version {
	struct file_version version;
	atomic_uint users;
};

struct file_service {
	pthread_mutex_t lock;
	struct shared_version *latest;
};

struct file_session {
	struct service_session session;
	struct shared_version *shared;
	off_t queued;
	bool has_sent_all, has_heard_all;
};

static int64_t nanoseconds(struct timespec time)
{
	return time.tv_sec * NANOSECONDS_PER_SECOND + time.tv_nsec;
}

static bool is_old_enough_to_cache(const struct stat *status)
{
	struct timespec now;

	clock_gettime(CLOCK_REALTIME, &now);
	return llabs(nanoseconds(now) - nanoseconds(status->st_ctim)) > (int64_t)TIMESTAMP_GRAIN;
}

static void release(struct shared_version *shared)
{
	if (shared == NULL || --shared->users > 0)
		return;
	close(shared->version.fd);
	free(shared);
}

static int open_file(const char *path, struct file_version *version)
{
	int result = 0;

	version->fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
	if (version->fd < 0)
		return -errno;
	if (fstat(version->fd, &version->status) != 0 || !S_ISREG(version->status.st_mode)) {
		close(version->fd);
		result = -EMEDIUMTYPE;
	}
	return result;
}

/* Replaces `*latest`, unless it fails. */
static int open_version(const struct service *service, struct shared_version **latest)
{
	struct shared_version *shared = calloc(1, sizeof(*shared));
	int result = shared != NULL ? open_file(service->settings.path, &shared->version) : -ENOMEM;

	if (result != 0) {
		free(shared);
		return result;
	}
	shared->users = 1;
	if (service->settings.send == SEND_REFERENCE &&
	    is_old_enough_to_cache(&shared->version.status))
		shared->version.serial = file_cache_serial(service->environment.file_cache);
	release(*latest);
	*latest = shared;
	return 0;
}

static bool is_current(const struct service *service, const struct file_version *version)
{
	const struct stat *then = &version->status;
	struct stat now;

	if (stat(service->settings.path, &now) != 0)
		return false;
	/* Reopen a file that was too fresh to cache, once it is old enough. */
	if (service->settings.send == SEND_REFERENCE && version->serial == 0 &&
	    is_old_enough_to_cache(&now))
		return false;
	return now.st_dev == then->st_dev && now.st_ino == then->st_ino &&
	       now.st_size == then->st_size &&
	       nanoseconds(now.st_ctim) == nanoseconds(then->st_ctim);
}

static const char *explain(int result)
{
	if (result == -ESTALE)
		return "it changed while it was being sent";
	return result == -EMEDIUMTYPE ? "it is not a regular file" : strerror(-result);
}

static int open_service(struct service *service, struct error *error)
{
	struct file_service *state = calloc(1, sizeof(*state));
	int result = state != NULL ? open_version(service, &state->latest) : -ENOMEM;

	if (result != 0) {
		free(state);
		return error_set(error, -result,
		                 "cannot read %.512s: %s\n  name a file that fwd may read",
		                 service->settings.path, explain(result));
	}
	pthread_mutex_init(&state->lock, NULL);
	service->state = state;
	return 0;
}

static void close_service(struct service *service)
{
	struct file_service *state = service->state;

	release(state->latest);
	pthread_mutex_destroy(&state->lock);
	free(state);
}

static void give_up(struct service_session *session, int result)
{
	struct error error;

	error_format(&error, "cannot send %.512s: %s", session->service->settings.path,
	             explain(result));
	session_fail(session, error.text);
}

static void begin(struct service_session *session)
{
	struct file_session *client = (struct file_session *)session;
	struct file_service *state = session->service->state;
	int result = 0;

	pthread_mutex_lock(&state->lock);
	if (!is_current(session->service, &state->latest->version))
		result = open_version(session->service, &state->latest);
	client->shared = state->latest;
	client->shared->users++;
	pthread_mutex_unlock(&state->lock);
	if (result != 0)
		give_up(session, result);
	else
		session_await(session, SOCKRX_READABLE | SOCKRX_WRITABLE);
}

static void end(struct service_session *session)
{
	release(((struct file_session *)session)->shared);
}

/* These return errors in reading the file. A connection's error comes as an event. */
static int send_by_reference(struct file_session *client)
{
	struct file_chunk chunk;
	int result = file_cache_borrow(client->session.service->environment.file_cache,
	                               &client->shared->version, client->queued, &chunk);

	if (result != 0)
		return result;
	if (sockrx_send_reference(client->session.socket, chunk.data, chunk.size, SOCKRX_DONTWAIT,
	                          file_cache_return, chunk.token) == 0)
		client->queued += chunk.size;
	else
		file_cache_return(chunk.token);
	return 0;
}

static int send_by_copy(struct file_session *client)
{
	const struct file_version *version = &client->shared->version;
	uint8_t *buffer = client->session.reader->buffer;
	size_t size = RTE_MIN(version->status.st_size - client->queued, READER_BUFFER_MIN);
	int result = file_version_read(version, buffer, size, client->queued);

	if (result == 0)
		client->queued += RTE_MAX(
			sockrx_send(client->session.socket, buffer, size, SOCKRX_DONTWAIT), 0);
	return result;
}

static int send_more(struct file_session *client)
{
	const struct file_version *version = &client->shared->version;
	int result;

	if (client->queued == version->status.st_size) {
		sockrx_shutdown(client->session.socket, SHUT_WR);
		client->has_sent_all = true;
		return 0;
	}
	result = version->serial != 0 ? send_by_reference(client) : -EBUSY;
	return result == -EBUSY ? send_by_copy(client) : result;
}

/* Also reads and discards what the client sends: closing on unread bytes would cause a reset. */
static void serve(struct service_session *session, uint32_t events)
{
	struct file_session *client = (struct file_session *)session;
	int result = events & SOCKRX_WRITABLE && !client->has_sent_all ? send_more(client) : 0;

	if (events & (SOCKRX_READABLE | SESSION_TIMER))
		client->has_heard_all |= session_discard(session, events) == 0;
	if (result != 0)
		give_up(session, result);
	else if (events & SOCKRX_FAILED || (client->has_sent_all && client->has_heard_all))
		session_close(session);
	else
		session_await(session, (client->has_heard_all ? 0 : SOCKRX_READABLE) |
		                               (client->has_sent_all ? 0 : SOCKRX_WRITABLE));
}

const struct service_ops file_ops = {
	.session_size = sizeof(struct file_session),
	.open = open_service,
	.close = close_service,
	.begin = begin,
	.end = end,
	.serve = serve,
};

/*
 * Sends each client the file as it was when the client came, and then a FIN. A client whose edition
 * can no longer be read gets a reset instead, so that none takes a mixture or a part for the whole.
 */
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "fwd/base/clock.h"
#include "service/file_cache.h"
#include "service/reader.h"

/* File times advance in ticks, so a second write this soon after the first may leave no trace. */
#define TIMESTAMP_GRAIN (20 * NANOSECONDS_PER_MILLISECOND)

/* Clients share one descriptor, so that no number of them can leave fwd without any. */
struct shared_edition {
	struct edition edition;
	atomic_uint users;
};

struct file_service {
	pthread_mutex_t lock;
	struct shared_edition *latest;
};

struct file_session {
	struct session session;
	struct shared_edition *shared;
	off_t queued;
	bool has_sent_all, has_heard_all;
};

static int64_t nanoseconds(struct timespec time)
{
	return time.tv_sec * NANOSECONDS_PER_SECOND + time.tv_nsec;
}

static bool has_settled(const struct stat *status)
{
	struct timespec now;

	clock_gettime(CLOCK_REALTIME, &now);
	return llabs(nanoseconds(now) - nanoseconds(status->st_ctim)) > (int64_t)TIMESTAMP_GRAIN;
}

static void release(struct shared_edition *shared)
{
	if (shared == NULL || --shared->users > 0)
		return;
	close(shared->edition.fd);
	free(shared);
}

static int open_file(const char *path, struct edition *edition)
{
	int result = 0;

	edition->fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
	if (edition->fd < 0)
		return -errno;
	if (fstat(edition->fd, &edition->status) != 0 || !S_ISREG(edition->status.st_mode)) {
		close(edition->fd);
		result = -EMEDIUMTYPE;
	}
	return result;
}

/* Replaces `*latest`, unless it fails. */
static int open_edition(const struct service *service, struct shared_edition **latest)
{
	struct shared_edition *shared = calloc(1, sizeof(*shared));
	int result = shared != NULL ? open_file(service->settings.path, &shared->edition) : -ENOMEM;

	if (result != 0) {
		free(shared);
		return result;
	}
	shared->users = 1;
	if (service->settings.send == SEND_REFERENCE && has_settled(&shared->edition.status))
		shared->edition.serial = file_cache_serial(service->site.file_cache);
	release(*latest);
	*latest = shared;
	return 0;
}

static bool is_current(const struct service *service, const struct edition *edition)
{
	const struct stat *then = &edition->status;
	struct stat now;

	if (stat(service->settings.path, &now) != 0)
		return false;
	/* One that was too fresh to cache is opened again once it can be. */
	if (service->settings.send == SEND_REFERENCE && edition->serial == 0 && has_settled(&now))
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
	int result = state != NULL ? open_edition(service, &state->latest) : -ENOMEM;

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

static void give_up(struct session *session, int result)
{
	struct error error;

	error_format(&error, "cannot send %.512s: %s", session->service->settings.path,
	             explain(result));
	session_fail(session, error.text);
}

static void begin(struct session *session)
{
	struct file_session *client = (struct file_session *)session;
	struct file_service *state = session->service->state;
	int result = 0;

	pthread_mutex_lock(&state->lock);
	if (!is_current(session->service, &state->latest->edition))
		result = open_edition(session->service, &state->latest);
	client->shared = state->latest;
	client->shared->users++;
	pthread_mutex_unlock(&state->lock);
	if (result != 0)
		give_up(session, result);
	else
		session_await(session, SOCKRX_READABLE | SOCKRX_WRITABLE);
}

static void end(struct session *session)
{
	release(((struct file_session *)session)->shared);
}

/* These return a failure to read the file. One of the connection comes as an event. */
static int send_by_reference(struct file_session *client)
{
	struct file_loan loan;
	int result = file_cache_borrow(client->session.service->site.file_cache,
	                               &client->shared->edition, client->queued, &loan);

	if (result != 0)
		return result;
	if (sockrx_send_reference(client->session.socket, loan.data, loan.size, SOCKRX_DONTWAIT,
	                          file_cache_return, loan.token) == 0)
		client->queued += loan.size;
	else
		file_cache_return(loan.token);
	return 0;
}

static int send_by_copy(struct file_session *client)
{
	const struct edition *edition = &client->shared->edition;
	uint8_t *buffer = client->session.reader->buffer;
	size_t size = RTE_MIN(edition->status.st_size - client->queued, READER_BUFFER_MIN);
	int result = edition_read(edition, buffer, size, client->queued);

	if (result == 0)
		client->queued += RTE_MAX(
			sockrx_send(client->session.socket, buffer, size, SOCKRX_DONTWAIT), 0);
	return result;
}

static int send_more(struct file_session *client)
{
	const struct edition *edition = &client->shared->edition;
	int result;

	if (client->queued == edition->status.st_size) {
		sockrx_shutdown(client->session.socket, SHUT_WR);
		client->has_sent_all = true;
		return 0;
	}
	result = edition->serial != 0 ? send_by_reference(client) : -EBUSY;
	return result == -EBUSY ? send_by_copy(client) : result;
}

/* What the client says is read to its end, since closing on unread bytes would cause a reset. */
static void serve(struct session *session, uint32_t events)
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

const struct behavior file_behavior = {
	.session_size = sizeof(struct file_session),
	.open = open_service,
	.close = close_service,
	.begin = begin,
	.end = end,
	.serve = serve,
};

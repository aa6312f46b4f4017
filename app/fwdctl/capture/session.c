#include "capture/session.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <unistd.h>

#include "answer.h"

/* For the signal handler. */
static volatile sig_atomic_t socket_to_shut;

/* Shuts our sending side. fwd then sends what it still has, and its last count of the lost. */
static void ask_for_the_end(int signal __attribute__((unused)))
{
	int saved = errno;

	shutdown(socket_to_shut, SHUT_WR);
	errno = saved;
}

/* A second signal is not handled, so it ends fwdctl even if fwd or the reader hangs. */
static void take_signals(const struct capture_session *session)
{
	struct sigaction action = {.sa_handler = ask_for_the_end,
	                           .sa_flags = SA_RESTART | SA_RESETHAND};
	uint64_t microseconds = session->seconds_max * 1e6;
	struct itimerval timer = {.it_value = {microseconds / 1000000, microseconds % 1000000}};

	socket_to_shut = session->socket;
	sigaction(SIGINT, &action, NULL);
	sigaction(SIGTERM, &action, NULL);
	sigaction(SIGALRM, &action, NULL);
	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
	setitimer(ITIMER_REAL, &timer, NULL);
}

static int take_packet(struct capture_session *session, struct captured_packet *packet)
{
	json_t *ports = json_object_get(session->legend, "ports");
	json_t *reason =
		json_array_get(json_object_get(session->legend, "reasons"), packet->record.reason);
	int added = 1;

	packet->port = json_string_value(json_array_get(ports, packet->record.port)) ?: "?";
	packet->reason = text(reason, "name");
	packet->meaning = text(reason, "meaning");
	if (packet->record.rule_length > 0) {
		json_decref(session->rule);
		session->rule = json_loadb((const char *)packet->bytes + packet->record.captured,
		                           packet->record.rule_length, 0, NULL);
	}
	packet->rule = packet->record.rule_slot != 0 ? session->rule : NULL;
	if (session->file != NULL)
		added = pcapng_add(session->file, packet);
	else if (session->json)
		packet_print_json(packet);
	else
		packet_print(packet);
	if (added <= 0)
		return added < 0 ? added : SESSION_FILLED;
	return ++session->packets == session->count_max ? SESSION_COUNTED : SESSION_GOES_ON;
}

/* Leaves in `buffer` the start of a record that is not yet whole. */
static int take_records(struct capture_session *session, uint8_t *buffer, size_t *used)
{
	int end = SESSION_GOES_ON;
	struct captured_packet packet;
	size_t at = 0;

	while (end == SESSION_GOES_ON && *used - at >= sizeof(packet.record)) {
		size_t size;

		memcpy(&packet.record, buffer + at, sizeof(packet.record));
		size = sizeof(packet.record) + packet.record.captured + packet.record.rule_length;
		if (packet.record.captured > CAPTURE_SNAPLEN_MAX ||
		    packet.record.point > CAPTURE_END)
			return SESSION_CUT_OFF;
		if (*used - at < size)
			break;
		packet.bytes = buffer + at + sizeof(packet.record);
		at += size;
		session->lost += packet.record.lost;
		end = packet.record.point == CAPTURE_END ? SESSION_STOPPED
		                                         : take_packet(session, &packet);
	}
	*used -= at;
	memmove(buffer, buffer + at, *used);
	return end;
}

static int flush(struct capture_session *session)
{
	int result;

	if (session->file != NULL)
		return pcapng_flush(session->file);
	result = fflush(stdout) == 0 && !ferror(stdout) ? 0 : -errno;
	clearerr(stdout);
	return result;
}

/* Also watches the output: a pipe's reader may go while no packet comes that would show it. */
static int await_records(const struct capture_session *session)
{
	struct pollfd waits[] = {
		{.fd = session->socket, .events = POLLIN},
		{.fd = session->file != NULL ? session->file->fd : STDOUT_FILENO},
	};

	while (poll(waits, 2, -1) < 0) {
		if (errno != EINTR)
			return -errno;
	}
	return waits[1].revents != 0 ? -EPIPE : 0;
}

int session_run(struct capture_session *session)
{
	uint8_t buffer[256 << 10];
	size_t used = 0;
	int end;

	take_signals(session);
	fputs("capturing; Ctrl-C ends it\n", stderr);
	while ((end = flush(session) ?: await_records(session)) == SESSION_GOES_ON) {
		ssize_t length = recv(session->socket, buffer + used, sizeof(buffer) - used, 0);

		used += length > 0 ? length : 0;
		end = length > 0 ? take_records(session, buffer, &used) : SESSION_CUT_OFF;
		if (end != SESSION_GOES_ON)
			break;
	}
	if (end >= 0)
		end = flush(session) ?: end;
	if (session->file != NULL)
		session->packets = session->file->packets;
	return end;
}

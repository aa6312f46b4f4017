/* An iperf3 server. Unlike the stock one, it runs many at once. */
#include "service/iperf3.h"

#include "fwd/base/clock.h"

enum {
	TESTS_MAX = 64 /* for each reader */
};

#define LAST_BYTES_PATIENCE NANOSECONDS_PER_SECOND
#define LAST_DATAGRAMS_PATIENCE (250 * NANOSECONDS_PER_MILLISECOND)

static const char too_large[] = "its datagrams need fragments, so lower --length to fit the MTU";

static struct service_session *control_of(const struct iperf3_test *test)
{
	return &test->control->session;
}

/* Gathers `size` bytes over any number of calls. If the client has gone, it ends the session. */
static bool gather(struct service_session *session, void *bytes, size_t size, size_t *done)
{
	ssize_t got;

	if (*done == size)
		return true;
	got = sockrx_recv(session->socket, (uint8_t *)bytes + *done, size - *done, SOCKRX_DONTWAIT);
	if (got <= 0 && got != -EAGAIN) {
		session_close(session);
		return false;
	}
	*done += RTE_MAX(got, 0);
	return *done == size;
}

/* Sends a few bytes, for which a socket always has room. The next read reports any failure. */
static void send_bytes(const struct service_session *session, const void *bytes, size_t size)
{
	sockrx_send(session->socket, bytes, size, SOCKRX_DONTWAIT);
}

static void send_state(const struct service_session *session, uint8_t state)
{
	send_bytes(session, &state, sizeof(state));
}

static void enter(struct iperf3_test *test, enum iperf3_phase phase)
{
	struct service_session *control = control_of(test);

	free(test->message);
	test->message = NULL;
	test->prefix_done = test->message_done = 0;
	test->phase = phase;
	session_set_timer(control, control->reader->now + IPERF3_PATIENCE);
}

/* Returns false until the message is whole, and if the test has had to end. */
static bool gather_message(struct iperf3_test *test)
{
	struct service_session *control = control_of(test);

	if (!gather(control, &test->prefix, sizeof(test->prefix), &test->prefix_done))
		return false;
	test->message_size = rte_be_to_cpu_32(test->prefix);
	if (test->message_size == 0 || test->message_size > IPERF3_MESSAGE_MAX) {
		session_fail(control, "this is no iperf3 client");
		return false;
	}
	test->message = test->message ?: malloc(test->message_size);
	if (test->message == NULL) {
		session_fail(control, "out of memory");
		return false;
	}
	return gather(control, test->message, test->message_size, &test->message_done);
}

/* Sends an error number and logs the cause, as the protocol carries no text. */
static void refuse(struct service_session *control, const char *cause)
{
	const rte_be32_t numbers[] = {RTE_BE32(IPERF3_NOT_IMPLEMENTED), 0};
	struct error error;

	error_format(&error, "refused a test: %s", cause);
	session_log_error(control, error.text);
	send_state(control, IPERF3_SERVER_ERROR);
	send_bytes(control, numbers, sizeof(numbers));
	session_close(control);
}

static void start(struct iperf3_test *test)
{
	struct service_session *control = control_of(test);

	enter(test, AWAITING_END);
	send_bytes(control, (uint8_t[]){IPERF3_TEST_START, IPERF3_TEST_RUNNING}, 2);
	iperf3_start(test, control->reader->now);
}

/* The workers take the hellos, and cannot tell a reader, so this looks every millisecond. */
static void await_hellos(struct iperf3_test *test)
{
	struct service_session *control = control_of(test);

	if (test->udp == NULL && iperf3_open_datagrams(test))
		send_state(control, IPERF3_CREATE_STREAMS);
	if (test->udp != NULL && iperf3_udp_has_all_streams(test->udp)) {
		if (test->udp->is_too_large)
			refuse(control, too_large);
		else
			start(test);
	} else if (control->reader->now < test->waits_until) {
		session_set_timer(control, control->reader->now + NANOSECONDS_PER_MILLISECOND);
	} else {
		session_fail(control, test->udp != NULL
		                              ? "no datagram came: let UDP through to this port too"
		                              : "refused a test: too many are running over UDP");
	}
}

static void take_parameters(struct iperf3_test *test)
{
	const char *refusal;

	if (!gather_message(test))
		return;
	refusal = iperf3_parse_request((char *)test->message, test->message_size, &test->request);
	if (refusal != NULL) {
		refuse(control_of(test), refusal);
		return;
	}
	if (test->request.is_udp) {
		test->transport = &iperf3_datagrams;
		test->waits_until = control_of(test)->reader->now + IPERF3_PATIENCE;
		enter(test, AWAITING_HELLOS);
		await_hellos(test);
	} else {
		test->transport = &iperf3_streams;
		enter(test, AWAITING_STREAMS);
		send_state(control_of(test), IPERF3_CREATE_STREAMS);
	}
}

static void take_stream(struct iperf3_test *test, struct iperf3_session *stream)
{
	const struct iperf3_request *request = &test->request;

	if (test->phase != AWAITING_STREAMS) {
		session_fail(&stream->session, "its test wants no more streams");
		return;
	}
	iperf3_add_stream(test, stream);
	if (test->stream_count <
	    request->parallel * (request->client_sends + request->server_sends))
		enter(test, AWAITING_STREAMS);
	else
		start(test);
}

static void take_state(struct iperf3_test *test)
{
	struct service_session *control = control_of(test);
	size_t done = 0;
	uint8_t state;

	if (!gather(control, &state, sizeof(state), &done))
		return;
	if (state == IPERF3_TEST_END && test->udp != NULL && test->udp->is_too_large) {
		refuse(control, too_large);
	} else if (state == IPERF3_TEST_END && test->phase == AWAITING_END) {
		test->transport->stop(test);
		test->ended_at = control->reader->now;
		enter(test, AWAITING_RESULTS);
		send_state(control, IPERF3_EXCHANGE_RESULTS);
	} else if (state == IPERF3_DONE || state == IPERF3_CLIENT_TERMINATE) {
		session_close(control);
	} else {
		session_fail(control, "the client spoke out of turn");
	}
}

static void send_results(struct iperf3_test *test)
{
	struct service_session *control = control_of(test);
	ssize_t sent = sockrx_send(control->socket, test->message + test->message_done,
	                           test->message_size - test->message_done, SOCKRX_DONTWAIT);

	if (sent < 0 && sent != -EAGAIN) {
		session_close(control);
		return;
	}
	test->message_done += RTE_MAX(sent, 0);
	if (test->message_done == test->message_size) {
		enter(test, AWAITING_DONE);
		session_await(control, SOCKRX_READABLE);
	}
}

/*
 * Waits for the bytes that were still in the client's buffers when it ended the test. They count,
 * and over TCP so does their time.
 */
static void await_last_bytes(struct iperf3_test *test)
{
	struct service_session *control = control_of(test);
	uint64_t now = control->reader->now;
	struct iperf3_results results;

	if (!test->transport->has_received_all(test) && now < test->waits_until) {
		session_await(control, 0);
		session_set_timer(control, now + NANOSECONDS_PER_MILLISECOND / 4);
		return;
	}
	iperf3_measure(test, test->udp != NULL ? test->ended_at : clock_now(), &results);
	enter(test, AWAITING_ROOM);
	test->message = iperf3_write_results(&test->request, &results, &test->message_size);
	if (test->message == NULL)
		session_fail(control, "out of memory");
	else
		session_await(control, SOCKRX_WRITABLE);
}

static void take_results(struct iperf3_test *test)
{
	if (!gather_message(test))
		return;
	if (!iperf3_parse_results((char *)test->message, test->message_size, &test->request,
	                          &test->sent)) {
		session_fail(control_of(test), "the client's results make no sense");
		return;
	}
	enter(test, AWAITING_LAST_BYTES);
	test->waits_until = control_of(test)->reader->now +
	                    (test->udp != NULL ? LAST_DATAGRAMS_PATIENCE : LAST_BYTES_PATIENCE);
	await_last_bytes(test);
}

static void serve_control(struct iperf3_test *test, uint32_t events)
{
	if (test->phase == AWAITING_LAST_BYTES) {
		await_last_bytes(test);
	} else if (events & SESSION_TIMER && test->phase == AWAITING_HELLOS) {
		await_hellos(test);
	} else if (events & SESSION_TIMER) {
		if (test->phase != AWAITING_END ||
		    !iperf3_on_timer(test, control_of(test)->reader->now))
			session_fail(control_of(test),
			             "the client fell silent in the middle of a test");
	} else if (test->phase == AWAITING_PARAMETERS) {
		take_parameters(test);
	} else if (test->phase == AWAITING_RESULTS) {
		take_results(test);
	} else if (test->phase == AWAITING_ROOM) {
		send_results(test);
	} else {
		take_state(test);
	}
}

/* A known cookie makes a connection a stream, and any other begins a test. */
static void take_cookie(struct iperf3_session *client)
{
	struct service_session *session = &client->session;
	struct iperf3_test *test;
	unsigned tests = 0;

	for (test = session->reader->state; test != NULL; test = test->next, tests++) {
		if (memcmp(test->control->cookie, client->cookie, IPERF3_COOKIE_BYTES) == 0) {
			take_stream(test, client);
			return;
		}
	}
	test = tests < TESTS_MAX ? calloc(1, sizeof(*test)) : NULL;
	if (test == NULL) {
		session_log_error(session, "refused a test: too many are running");
		send_state(session, IPERF3_ACCESS_DENIED);
		session_close(session);
		return;
	}
	test->control = client;
	test->next = session->reader->state;
	session->reader->state = client->test = test;
	enter(test, AWAITING_PARAMETERS);
	send_state(session, IPERF3_PARAM_EXCHANGE);
}

static void serve(struct service_session *session, uint32_t events)
{
	struct iperf3_session *client = (struct iperf3_session *)session;

	if (client->test != NULL && client->test->control == client)
		serve_control(client->test, events);
	else if (client->test != NULL)
		iperf3_serve_stream(client, events);
	else if (events & SESSION_TIMER)
		session_fail(session, "the client sent no iperf3 cookie");
	else if (gather(session, client->cookie, IPERF3_COOKIE_BYTES, &client->cookie_size))
		take_cookie(client);
}

static void begin(struct service_session *session)
{
	session_set_timer(session, session->reader->now + IPERF3_PATIENCE);
}

static void drop_session(struct iperf3_session *member, const struct service_session *leaving)
{
	member->test = NULL;
	if (&member->session != leaving)
		session_reset(&member->session);
}

/* A test ends with the first of its sessions to end. */
static void end(struct service_session *session)
{
	struct iperf3_test *test = ((struct iperf3_session *)session)->test;
	struct iperf3_test **link = (struct iperf3_test **)&session->reader->state;

	if (test == NULL)
		return;
	while (*link != test)
		link = &(*link)->next;
	*link = test->next;
	drop_session(test->control, session);
	for (unsigned i = 0; i < test->stream_count; i++)
		drop_session(test->streams[i], session);
	if (test->udp != NULL)
		iperf3_udp_close(session->service->iperf3, test->udp);
	free(test->message);
	free(test);
}

static int open_service(struct service *service, struct error *error)
{
	iperf3_filler();
	service->iperf3 = iperf3_udp_create(service->environment.rcu);
	return service->iperf3 != NULL ? 0 : error_set(error, ENOMEM, "out of memory");
}

static void close_service(struct service *service)
{
	iperf3_udp_destroy(service->iperf3);
}

const struct service_ops iperf3_ops = {
	.session_size = sizeof(struct iperf3_session),
	.groups_by_peer = true,
	.open = open_service,
	.close = close_service,
	.begin = begin,
	.end = end,
	.serve = serve,
};

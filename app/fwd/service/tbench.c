/* Stands in for dbench's tbench_srv. A request is read in place, and answered before the next. */
#include "service/reader.h"
#include "service/tbench_protocol.h"

struct tbench_session {
	struct service_session session;
	struct tbench_request request;
	uint32_t replied; /* bytes */
};

/* Returns as sockrx_recv does. */
static ssize_t read_request(struct tbench_session *client)
{
	struct iovec pieces[64];
	unsigned count = RTE_DIM(pieces);
	ssize_t lent = sockrx_borrow(client->session.socket, pieces, &count, SOCKRX_DONTWAIT);
	size_t used = 0;

	if (lent <= 0)
		return lent;
	for (unsigned i = 0; i < count; i++)
		used += tbench_feed(&client->request, pieces[i].iov_base, pieces[i].iov_len);
	sockrx_release(client->session.socket, used);
	return lent;
}

/* Sends the count and the filler in one call, or they would leave in two segments. */
static ssize_t send_reply(struct tbench_session *client)
{
	const struct service_session *session = &client->session;
	rte_be32_t count = rte_cpu_to_be_32(client->request.reply_size);
	size_t total = sizeof(count) + client->request.reply_size;
	size_t start = RTE_MIN(client->replied, sizeof(count));
	uint8_t *reply = session->reader->buffer; /* zero, but for the count at its start */
	ssize_t sent;

	memcpy(reply, &count, sizeof(count));
	sent = sockrx_send(session->socket, reply + start,
	                   RTE_MIN(total - client->replied, READER_BUFFER_MIN - start),
	                   SOCKRX_DONTWAIT);
	client->replied += RTE_MAX(sent, 0);
	if (client->replied == total) {
		client->request = (struct tbench_request){0};
		client->replied = 0;
	}
	return sent;
}

static void serve(struct service_session *session, uint32_t events __rte_unused)
{
	struct tbench_session *client = (struct tbench_session *)session;
	ssize_t result = tbench_is_whole(&client->request) ? -EAGAIN : read_request(client);

	if (tbench_is_whole(&client->request))
		result = send_reply(client);
	if (tbench_is_bad(&client->request))
		session_fail(session, "this is no tbench request");
	else if (result <= 0 && result != -EAGAIN)
		session_close(session);
	else
		session_await(session, tbench_is_whole(&client->request) ? SOCKRX_WRITABLE
		                                                         : SOCKRX_READABLE);
}

const struct service_ops tbench_ops = {.session_size = sizeof(struct tbench_session),
                                       .serve = serve};

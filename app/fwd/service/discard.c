/* RFC 863: reads all that comes, and closes when the client does. */
#include "service/session.h"

static void serve(struct service_session *session, uint32_t events)
{
	ssize_t size = session_discard(session, events);

	if (size <= 0 && size != -EAGAIN)
		session_close(session);
}

const struct service_ops discard_ops = {.session_size = sizeof(struct service_session),
                                        .serve = serve};
